"""The namer of `quick`: a second network classifies each box from its own enlarged crop."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pollen_jax.config import Config
from pollen_jax.data.images.crops import crops
from pollen_jax.detection import probe, strangeness
from pollen_jax.detection.calibration import or_else
from pollen_jax.detection.embedding import VIT_REACH, frozen_features, in_batches
from pollen_jax.detection.grouping import look_alike_groups
from pollen_jax.detection.namers.base import CropShape, Namer, NamerInputs, Naming
from pollen_jax.detection.second_look import SecondLook
from pollen_jax.detection.slicer import Region
from pollen_jax.detection.strangeness import KNOWN, Space
from pollen_jax.detections import Detections
from pollen_jax.losses.objective import class_loss_for
from pollen_jax.models.backbones import backbone_for
from pollen_jax.models.convolution import PORTABLE
from pollen_jax.models.layers import Extras, Weights
from pollen_jax.models.namer import NAMER, NamerNet, NamerOutputs, name
from pollen_jax.models.vit import image_side, vit_features
from pollen_jax.ops.boxes import area
from pollen_jax.structures import Array, Floats, Ints

# Each network's share of an embedding's variance, chosen on grains23's validation slides.
SHARES: dict[Space, float] = {"tuned": 0.7, "frozen": 0.3}
DOUBT_RAMP = 0.1  # A second view gains its weight over this much probability, so no score jumps.
TYPICAL_SURENESS = 0.9  # of the network, about a grain of a trained taxon


class _Outputs(NamedTuple):
    """What the networks make of N grains."""

    probabilities: Any  # [N, K]
    log_sizes: Any  # [N]
    features: dict[Space, Any]  # each [N, D]
    extras: Extras  # each [N]


def build_namer(config: Config, taxa: Sequence[str], precision: str = "float32") -> NamerNet:
    model, extras = config.model, class_loss_for(config.loss, 1).extras
    return NamerNet(model.architecture, backbone_for(model), len(taxa), extras, precision)


class CropNamer(Namer):
    """Its `statistics` describe the known taxa, and measure how strange a grain is."""

    uses_frozen_features = True

    def __init__(self, inputs: NamerInputs) -> None:
        super().__init__(inputs)
        self.settings = inputs.config.namer
        assert self.settings.surroundings, "fit the config to the data first"
        self.crop = CropShape(self.settings.surroundings, self.settings.pixels)
        # The last four views are transposed, which would squeeze a grain along the wrong axis.
        self.views = min(self.settings.views, 8 if self.settings.aspect == 1 else 4)
        own = {path: weight for path, weight in inputs.weights.items() if path.startswith(NAMER)}
        self.model = build_namer(inputs.config, self.taxa)
        self.weights, self.vit = jax.device_put((own, inputs.vit), inputs.device)
        self.spaces: list[Space] = ["tuned", "frozen"] if self.vit else ["tuned"]

    def name(self, region: Region, found: Detections, is_likely: np.ndarray) -> Naming[Floats]:
        """Only a likely box has an embedding, or distances."""
        every = self._by_network(region, found.boxes)
        likely = jax.tree.map(lambda column: column[is_likely], every)
        naming = self._naming(self._with_frozen(likely, region, found.boxes[is_likely]))
        embeddings, distances = (_scattered(rows, is_likely) for rows in naming[1:3])
        probabilities = every.probabilities.copy()
        probabilities[is_likely] = naming.probabilities
        return Naming(probabilities, embeddings, distances, every.extras)

    def classify(self, region: Region, boxes: Floats) -> Naming[Floats]:
        """The embeddings are the network's own features."""
        grains = self._by_network(region, boxes)
        if probe.SHARE in self.statistics:
            grains = self._with_frozen(grains, region, boxes)
        probabilities = self._probabilities(grains)
        return Naming(probabilities, grains.features["tuned"], probabilities[:, :0], grains.extras)

    def second_look(self, objectness: Array, embeddings: Array) -> Array:
        if not (look := SecondLook.stored(self.statistics)):
            return objectness
        centre = self.statistics[f"{KNOWN}frozen/centre"]
        features = embeddings[:, -1 - len(centre) : -1] / self._weight("frozen") + centre
        return or_else(look(objectness, features), objectness)

    def _probabilities(self, grains: _Outputs) -> Any:
        if probe.SHARE not in self.statistics:
            return grains.probabilities
        logits = probe.probe_logits(self.statistics, grains.features["frozen"])
        return probe.mixed(grains.probabilities, logits, self.statistics[probe.SHARE].item())

    def _naming(self, grains: _Outputs) -> Naming:
        xp, known = grains.probabilities.__array_namespace__(), self.statistics
        parts = [
            self._weight(space) * strangeness.centred(known, space, grains.features[space])
            for space in self.spaces
        ]
        embeddings = xp.concatenate([*parts, grains.log_sizes[:, None].astype(np.float32)], axis=1)
        if not known:
            return Naming(grains.probabilities, embeddings, embeddings[:, :0], grains.extras)
        probabilities = self._probabilities(grains)
        likeliest = probabilities.argmax(axis=1)[:, None] == np.arange(len(self.taxa))
        distances = strangeness.distances(
            known, grains.features, grains.log_sizes, likeliest.astype(np.float32)
        )
        return Naming(probabilities, embeddings, distances, grains.extras)

    def _weight(self, space: Space) -> float:
        share = SHARES[space] / sum(SHARES[each] for each in self.spaces)
        return share**0.5 / strangeness.spread(self.statistics, space)

    def groups(self, embeddings: Floats) -> Ints:
        """By the frozen features, if there are any, in which all training grains vary alike."""
        if not self.statistics:
            return np.zeros(len(embeddings), int)
        axes = strangeness.grouping_axes(self.statistics, self.spaces[-1])
        return look_alike_groups(embeddings[:, -1 - len(axes) : -1] @ axes)

    def typical_grains(self, each: int) -> tuple[Floats, Floats, Ints] | None:
        """Drawn from the Gaussians in `statistics`."""
        if not (known := self.statistics):
            return None
        rng, (usual, spreads) = np.random.default_rng(0), known[f"{KNOWN}sizes"].T
        taxa = np.repeat(np.arange(len(usual)), each)
        parts = [
            self._weight(space) * strangeness.drawn(known, space, taxa, rng)
            for space in self.spaces
        ]
        embeddings = np.column_stack([*parts, rng.normal(usual[taxa], spreads[taxa])])
        named = TYPICAL_SURENESS * np.eye(len(usual))[taxa] + (1 - TYPICAL_SURENESS) / len(usual)
        return embeddings.astype(np.float32), named, taxa

    @property
    def fits_statistics(self) -> bool:
        return self.settings.false_alarms > 0 or bool(self.vit)

    def measure(self, region: Region, boxes: Floats) -> dict[str, Floats]:
        grains = self._with_frozen(self._by_network(region, boxes), region, boxes)
        features = {str(space): each for space, each in grains.features.items()}
        return {"log_sizes": grains.log_sizes, "probabilities": grains.probabilities, **features}

    def fit(self, measures: Mapping[str, Floats], labels: Ints) -> Weights:
        statistics = strangeness.fit_known_sizes(measures["log_sizes"], labels, len(self.taxa))
        for space in self.spaces:
            # A network that is diverging gives NaN. The loop stops that run with the cause.
            features = np.nan_to_num(measures[space])
            statistics |= strangeness.fit_known_taxa(space, features, labels, len(self.taxa))
        if self.settings.second_look:
            statistics |= SecondLook.shipped().adapted(measures["frozen"], labels).arrays()
        return statistics

    def fit_held_out(self, measures: Mapping[str, Floats], labels: Ints) -> Weights:
        if not self.vit:
            return {}
        logits = probe.probe_logits(self.statistics, measures["frozen"])
        share = probe.fit_share(np.nan_to_num(measures["probabilities"]), logits, labels)
        return {probe.SHARE: np.array([share], np.float32)}

    @property
    def crop_shapes(self) -> tuple[CropShape, ...]:
        return (self.crop, CropShape(VIT_REACH, image_side(self.vit))) if self.vit else (self.crop,)

    def name_crops(
        self, boxes: jax.Array, finder_scores: jax.Array, crops: Sequence[jax.Array], scale: float
    ) -> Naming[jax.Array]:
        model, log_sizes = self.model.clone(precision=PORTABLE), self._log_sizes(boxes, scale)
        probabilities, extras, tuned = averaged_views(
            model, self.views, self.weights, crops[0], log_sizes
        )
        if self._second_view_below:
            turned = jnp.flip(crops[0], (1, 2))
            second = averaged_views(model, 1, self.weights, turned, log_sizes)[0]
            probabilities = self._with_second_view(probabilities, second)
        features: dict[Space, jax.Array] = {"tuned": tuned}
        if self.vit:
            features["frozen"] = vit_features(self.vit, crops[1])
        return self._naming(_Outputs(probabilities, log_sizes, features, extras))

    def _by_network(self, region: Region, boxes: Floats) -> _Outputs:
        def run(batch: Floats, flipped: tuple[int, ...] = ()) -> NamerOutputs:
            pixels = np.flip(crops(region.slide, batch, *self.crop), flipped)
            log_sizes = self._log_sizes(batch, region.scale.factor).astype(np.float32)
            return averaged_views(self.model, self.views, self.weights, pixels, log_sizes)

        probabilities, extras, tuned = in_batches(run, boxes)
        if (is_doubtful := probabilities.max(axis=1, initial=0) < self._second_view_below).any():
            second = in_batches(functools.partial(run, flipped=(1, 2)), boxes[is_doubtful])[0]
            probabilities[is_doubtful] = self._with_second_view(probabilities[is_doubtful], second)
        log_sizes = self._log_sizes(boxes, region.scale.factor)
        return _Outputs(probabilities, log_sizes, {"tuned": tuned}, extras)

    @property
    def _second_view_below(self) -> float:
        """Several views hold that one already."""
        return self.settings.second_view_below if self.views == 1 else 0

    def _with_second_view(self, first: Array, second: Array) -> Array:
        """Probabilities [N, K]. Features stay the first view's, so that all grains' are alike."""
        doubt = (self._second_view_below - first.max(axis=1, keepdims=True)) / DOUBT_RAMP
        return first + doubt.clip(0, 1) / 2 * (second - first)

    def _with_frozen(self, grains: _Outputs, region: Region, boxes: Floats) -> _Outputs:
        if not self.vit:
            return grains
        frozen = frozen_features(self.vit, region.slide, boxes)
        return grains._replace(features=grains.features | {"frozen": frozen})

    def _log_sizes(self, boxes: Array, scale: float) -> Array:
        """[N] Of each box's size, over that of the median training grain."""
        typical_area = (scale * self.inputs.grain_size) ** 2
        return boxes.__array_namespace__().log(area(boxes) / typical_area) / 2


@functools.partial(jax.jit, static_argnums=(0, 1))
def averaged_views(
    model: NamerNet, views: int, weights: Weights, pixels: jax.Array, log_sizes: jax.Array
) -> NamerOutputs:
    """With probabilities in place of the logits, from the first `views` flips and turns."""
    flips = [jnp.flip(pixels, axes) for axes in ((), (1, 2), (1,), (2,))]
    shown = jnp.concatenate([*flips, *(flip.swapaxes(1, 2) for flip in flips)][:views])
    outputs = name(model, weights, shown.astype(jnp.float32), jnp.concatenate([log_sizes] * views))
    logits, extras, features = jax.tree.map(
        lambda array: array.reshape(views, len(pixels), *array.shape[1:]).mean(axis=0), outputs
    )
    return jax.nn.softmax(logits), extras, features


def _scattered(rows: Floats, mask: np.ndarray) -> Floats:
    """`rows` at the places of `mask`, and NaN at the others."""
    scattered = np.full((len(mask), rows.shape[1]), np.nan, np.float32)
    scattered[mask] = rows
    return scattered
