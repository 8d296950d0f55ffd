"""The second stage: each grain's taxon from its own crop, and how strange the grain is."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pollen_jax.config import Config
from pollen_jax.data.images.crops import crops
from pollen_jax.data.images.slides import Slide
from pollen_jax.detection.judging import TAUGHT, VOTE, Seen, judged
from pollen_jax.detection.strangeness import KNOWN
from pollen_jax.models.layers import Weights
from pollen_jax.models.namer import NAMER, NamerNet, name
from pollen_jax.models.vit import image_side, vit_features
from pollen_jax.ops.boxes import area
from pollen_jax.runs.folder import RunInfo
from pollen_jax.structures import Floats, Guesses

VIT_REACH = 1.05  # The frozen features are of the grain alone, so neighbours cannot sway them.
BATCH_GRAINS = {"cpu": 4, "gpu": 64}  # Small on a CPU, where padding a batch wastes the most.


class Namer:
    def __init__(
        self,
        config: Config,
        info: RunInfo,
        weights: Weights,
        vit: Weights | None,
        device: jax.Device,
    ) -> None:
        """Without a frozen `vit`, strangeness is judged by the namer's own features alone."""
        assert config.namer.surroundings
        self.settings, self.reach = config.namer, config.namer.surroundings
        self.grain_size, self.taxa = info.grain_size, len(info.taxa)
        # Taxa that were taught later follow those of training, and have no output of their own.
        self.model = NamerNet(config.model, len(weights[f"{NAMER}output/bias"]))
        self.known = {path: np.asarray(w) for path, w in weights.items() if path.startswith(KNOWN)}
        own = {path: w for path, w in weights.items() if path.startswith(NAMER)}
        self.weights, self.vit = jax.device_put((own, vit), device)

    def named(self, slide: Slide, found: Guesses, scale: float, least: float) -> Guesses:
        """The finder's guesses [N], with a score for each taxon.

        Only those that score `least` or more, and so may count, are checked for strangeness.
        """
        trained, tuned = self.name(slide, found.boxes, scale)
        probabilities = np.pad(trained, ((0, 0), (0, self.taxa - trained.shape[1])))
        named = found._replace(features=tuned[:, :0])
        if self.known:
            checked = found.scores[:, 0] >= least
            frozen = self.frozen(slide, found.boxes[checked])
            log_sizes = self.log_sizes(found.boxes[checked], scale)
            seen = Seen(trained[checked], log_sizes, tuned[checked], frozen)
            probabilities[checked], far, vectors = judged(self.known, seen)
            named = found._replace(
                distances=_spread(far, checked), features=_spread(vectors, checked)
            )
        return named._replace(
            scores=found.scores * probabilities, classes=probabilities.argmax(axis=1)
        )

    def seen(self, slide: Slide, boxes: Floats, scale: float) -> Seen:
        probabilities, tuned = self.name(slide, boxes, scale)
        return Seen(probabilities, self.log_sizes(boxes, scale), tuned, self.frozen(slide, boxes))

    def opinions(self, slide: Slide, boxes: Floats, scale: float) -> tuple[Floats, Floats]:
        """As `name`, and with the frozen features' vote and what was taught."""
        if not self.known.keys() & {TAUGHT, VOTE}:
            return self.name(slide, boxes, scale)
        seen = self.seen(slide, boxes, scale)
        return judged(self.known, seen)[0], seen.tuned

    def name(self, slide: Slide, boxes: Floats, scale: float) -> tuple[Floats, Floats]:
        """For `boxes` [N, 4], each trained taxon's probability [N, K], and the features [N, D]."""

        def run(boxes: Floats) -> Any:
            pixels = crops(slide, boxes, self.reach, self.settings.pixels)
            log_sizes = self.log_sizes(boxes, scale).astype(np.float32)
            return averaged_views(self.model, self.settings.views, self.weights, pixels, log_sizes)

        return _in_batches(run, boxes)

    def frozen(self, slide: Slide, boxes: Floats) -> Floats | None:
        """The frozen ViT's features [N, D], if there is one."""
        return frozen_features(self.vit, slide, boxes) if self.vit else None

    def log_sizes(self, boxes: Any, scale: float) -> Any:
        return boxes.__array_namespace__().log(area(boxes) / (scale * self.grain_size) ** 2) / 2


def frozen_features(vit: Weights, slide: Slide, boxes: Floats) -> Floats:
    """[N, D] for `boxes` [N, 4]."""
    side = image_side(vit)
    return _in_batches(lambda batch: _vit(vit, crops(slide, batch, VIT_REACH, side)), boxes)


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


@jax.jit
def _vit(weights: Weights, pixels: jax.Array) -> jax.Array:
    return vit_features(weights, pixels.astype(jnp.float32))


def _in_batches(function: Callable[[Floats], Any], boxes: Floats) -> Any:
    """`function` of any number of boxes, called on batches of one size so that it compiles once."""
    size = BATCH_GRAINS.get(jax.default_backend(), BATCH_GRAINS["gpu"])
    # Even with no box, one batch is run, to learn the shapes of the results.
    padding = np.tile([0.0, 0, 1, 1], (-len(boxes) % size if len(boxes) else size, 1))
    parts = [function(batch) for batch in np.vstack([boxes, padding]).reshape(-1, size, 4)]
    return jax.tree.map(lambda *arrays: np.concatenate(arrays)[: len(boxes)], *parts)


def _spread(rows: Floats, where: np.ndarray) -> Floats:
    """`rows` at the places of the mask `where`, and NaN at the others."""
    spread = np.full((len(where), rows.shape[1]), np.nan, np.float32)
    spread[where] = rows
    return spread
