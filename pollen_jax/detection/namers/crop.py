"""The namer of `quick`: a second network classifies each box from its own enlarged crop."""

import functools
from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from pollen_jax.data.images.crops import crops
from pollen_jax.detection import judging
from pollen_jax.detection.embedding import VIT_REACH, frozen_features, in_batches
from pollen_jax.detection.judging import PROTOTYPE_TAXA, VOTE, GrainEmbeddings
from pollen_jax.detection.namers.base import CropShape, Namer, NamerInputs, Naming
from pollen_jax.detection.slicer import Region
from pollen_jax.detection.strangeness import KNOWN, fit_known_sizes, fit_known_taxa
from pollen_jax.detections import Detections
from pollen_jax.models.convolution import PORTABLE
from pollen_jax.models.layers import Weights
from pollen_jax.models.namer import NAMER, NamerNet, name
from pollen_jax.models.vit import image_side, vit_features
from pollen_jax.ops.boxes import area
from pollen_jax.structures import Array, Floats, Ints


class CropNamer(Namer):
    """Its `statistics` describe the known taxa. With them, `judging` has the last word on a name,
    and measures how strange a grain is."""

    uses_frozen_features = True

    def __init__(self, inputs: NamerInputs) -> None:
        super().__init__(inputs)
        self.settings = inputs.config.namer
        assert self.settings.surroundings, "fit the config to the data first"
        self.crop = CropShape(self.settings.surroundings, self.settings.pixels)
        own = {path: weight for path, weight in inputs.weights.items() if path.startswith(NAMER)}
        # Taxa that were taught later follow those of training, and have no output of their own.
        self.model = NamerNet(inputs.config.model.architecture, len(own[f"{NAMER}output/bias"]))
        self.weights, self.vit = jax.device_put((own, inputs.vit), inputs.device)

    def name(self, region: Region, found: Detections, is_likely: np.ndarray) -> Naming[Floats]:
        """The embeddings are short ones, to group by. Only a likely box has them, or distances."""
        every = self._by_network(region, found.boxes)
        probabilities = self._for_all_taxa(every.probabilities)
        if not self.statistics:
            return Naming(probabilities, every.tuned[:, :0], every.tuned[:, :0])
        likely = self._with_frozen(every.at(is_likely), region, found.boxes[is_likely])
        probabilities[is_likely], distances, short = judging.classify(self.statistics, likely)
        return Naming(probabilities, _scattered(short, is_likely), _scattered(distances, is_likely))

    def classify(self, region: Region, boxes: Floats) -> Naming[Floats]:
        """The embeddings are the network's own."""
        grains = self._by_network(region, boxes)
        probabilities = grains.probabilities
        if self.statistics.keys() & {PROTOTYPE_TAXA, VOTE}:  # Nothing else changes a name.
            grains = self._with_frozen(grains, region, boxes)
            probabilities, _, _ = judging.classify(self.statistics, grains)
        return Naming(probabilities, grains.tuned, distances=grains.tuned[:, :0])

    def embeddings(self, region: Region, boxes: Floats) -> GrainEmbeddings:
        """All that both networks make of `boxes` [N, 4]."""
        return self._with_frozen(self._by_network(region, boxes), region, boxes)

    @property
    def fits_statistics(self) -> bool:
        return self.settings.false_alarms > 0

    def measure(self, region: Region, boxes: Floats) -> dict[str, Floats]:
        # What a frozen network makes of the grains never changes, so it is measured only once.
        is_known = f"{KNOWN}frozen/means" in self.statistics
        grains = self._by_network(region, boxes) if is_known else self.embeddings(region, boxes)
        return {"log_sizes": grains.log_sizes, **{str(s): f for s, f in grains.spaces().items()}}

    def fit(self, measures: Mapping[str, Floats], labels: Ints) -> Weights:
        statistics = fit_known_sizes(measures["log_sizes"], labels, len(self.taxa))
        for space in (space for space in judging.SPACE_WEIGHTS if space in measures):
            # A network that is diverging gives NaN. The loop stops that run with the cause.
            features = np.nan_to_num(measures[space])
            statistics |= fit_known_taxa(space, features, labels, len(self.taxa))
        if self.vit and self.settings.frozen_vote:
            statistics[VOTE] = np.array([self.settings.frozen_vote], np.float32)
        return statistics

    @property
    def crop_shapes(self) -> tuple[CropShape, ...]:
        if self.vit and self.statistics:
            return self.crop, CropShape(VIT_REACH, image_side(self.vit))
        return (self.crop,)

    def name_crops(
        self, boxes: jax.Array, finder_scores: jax.Array, crops: Sequence[jax.Array], scale: float
    ) -> Naming[jax.Array]:
        model, log_sizes = self.model.clone(precision=PORTABLE), self._log_sizes(boxes, scale)
        views = self.settings.views
        probabilities, tuned = averaged_views(model, views, self.weights, crops[0], log_sizes)
        if not self.statistics:
            return Naming(probabilities, tuned, distances=boxes[:, :0])
        frozen = vit_features(self.vit, crops[1]) if self.vit else None
        grains = GrainEmbeddings(probabilities, log_sizes, tuned, frozen)
        probabilities, distances, short = judging.classify(self.statistics, grains)
        return Naming(probabilities, short, distances)

    def _by_network(self, region: Region, boxes: Floats) -> GrainEmbeddings:
        def run(batch: Floats) -> tuple[jax.Array, jax.Array]:
            pixels = crops(region.slide, batch, *self.crop)
            log_sizes = self._log_sizes(batch, region.scale.factor).astype(np.float32)
            return averaged_views(self.model, self.settings.views, self.weights, pixels, log_sizes)

        probabilities, tuned = in_batches(run, boxes)
        return GrainEmbeddings(probabilities, self._log_sizes(boxes, region.scale.factor), tuned)

    def _with_frozen(
        self, grains: GrainEmbeddings, region: Region, boxes: Floats
    ) -> GrainEmbeddings:
        if not self.vit:
            return grains
        return grains._replace(frozen=frozen_features(self.vit, region.slide, boxes))

    def _for_all_taxa(self, probabilities: Floats) -> Floats:
        return np.pad(probabilities, ((0, 0), (0, len(self.taxa) - probabilities.shape[1])))

    def _log_sizes(self, boxes: Array, scale: float) -> Array:
        """[N] Of each box's size, over that of the median training grain."""
        typical_area = (scale * self.inputs.grain_size) ** 2
        return boxes.__array_namespace__().log(area(boxes) / typical_area) / 2


@functools.partial(jax.jit, static_argnums=(0, 1))
def averaged_views(
    model: NamerNet, views: int, weights: Weights, pixels: jax.Array, log_sizes: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Probabilities [N, K] and features [N, D], from the first `views` flips and turns."""
    flips = [jnp.flip(pixels, axes) for axes in ((), (1, 2), (1,), (2,))]
    shown = jnp.concatenate([*flips, *(flip.swapaxes(1, 2) for flip in flips)][:views])
    outputs = name(model, weights, shown.astype(jnp.float32), jnp.concatenate([log_sizes] * views))
    logits, features = (a.reshape(views, len(pixels), -1).mean(axis=0) for a in outputs)
    return jax.nn.softmax(logits), features


def _scattered(rows: Floats, mask: np.ndarray) -> Floats:
    """`rows` at the places of `mask`, and NaN at the others."""
    scattered = np.full((len(mask), rows.shape[1]), np.nan, np.float32)
    scattered[mask] = rows
    return scattered
