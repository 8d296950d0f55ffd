"""The RetinaNet under jit: each view of an image, decoding, and non-maximum suppression."""

import functools
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from pollen_jax.config import Config
from pollen_jax.losses.objective import class_loss_for
from pollen_jax.models.layers import Weights
from pollen_jax.models.retinanet import RetinaNet, forward
from pollen_jax.ops.anchors import anchors_by_level, neighbouring_anchors
from pollen_jax.ops.boxes import OFFSET_UNIT, decode, sizes
from pollen_jax.ops.suppression import suppress_within_taxa, voted
from pollen_jax.structures import Floats, Guesses, Ints

_MIRRORS = ((0, 0), (1, 1), (1, 0), (0, 1))  # in x, in y
_ACROSS = np.array([1, 0, 3, 2])  # a box's edges when x and y change places


def build_model(config: Config, taxa: int, precision: str = "float32") -> RetinaNet:
    classes = config.finder_classes(taxa)
    bias = class_loss_for(config.loss, classes).initial_bias(classes)
    return RetinaNet(config.model, tuple(bias), precision)


@dataclass(frozen=True)
class Finder:
    """Equal finders share their compiled programs, whatever their weights."""

    config: Config
    taxa: int
    precision: str = "float32"

    @functools.partial(jax.jit, static_argnums=0)
    def guess(self, weights: Weights, images: jax.Array) -> Guesses:
        """Every anchor's guess for `images` [B, H, W, 3], averaged over `detect.views`."""
        views = self._mirrored_views(weights, images)
        height, width = images.shape[1:3]
        if self.config.detect.views == 8:
            order = _order(self.anchors(width, height)[:, _ACROSS], self.anchors(height, width))
            for view in self._mirrored_views(weights, images.swapaxes(1, 2)):
                view = view._replace(
                    boxes=view.boxes[..., _ACROSS], sigmas=view.sigmas[..., _ACROSS]
                )
                views.append(view.at(np.s_[:, order]))
        mean = jax.tree.map(lambda *arrays: sum(arrays) / len(arrays), *views)
        if not self.config.detect.box_voting:
            return mean
        neighbours = neighbouring_anchors(self.config.model, height, width)
        vote = jax.vmap(functools.partial(voted, neighbours=neighbours))
        return mean._replace(boxes=vote(mean.boxes, mean.scores.max(axis=-1)))

    @functools.partial(jax.jit, static_argnums=0)
    def detect(self, weights: Weights, images: jax.Array) -> Guesses:
        """The survivors of suppression within each class, [B, D]. Unused places score 0."""

        def one(guesses: Guesses) -> Guesses:
            anchors, classes, scores = suppress_within_taxa(
                guesses.boxes, guesses.scores, self.config.detect
            )
            kept = guesses.at(anchors)
            return kept._replace(scores=kept.scores * (scores > 0)[:, None], classes=classes)

        return jax.vmap(one)(self.guess(weights, images))

    def anchors(self, height: int, width: int) -> Floats:
        return np.concatenate(anchors_by_level(self.config.model, height, width))

    def _mirrored_views(self, weights: Weights, images: jax.Array) -> list[Guesses]:
        batch, height, width, _ = images.shape
        anchors, mirrors = self.anchors(height, width), _MIRRORS[: self.config.detect.views]
        shown = jnp.concatenate([jnp.flip(images, (1,) * y + (2,) * x) for x, y in mirrors])
        model = build_model(self.config, self.taxa, self.precision)
        outputs = forward(model, weights, shown.astype(jnp.float32))
        guesses = Guesses(
            boxes=decode(outputs.offsets, jnp.asarray(anchors)),
            scores=class_loss_for(self.config.loss, self.taxa).scores(outputs.logits),
            sigmas=jnp.exp(outputs.edge_log_var / 2) * np.tile(sizes(anchors), 2) * OFFSET_UNIT,
            features=outputs.features.repeat(self.config.model.anchors_per_cell, axis=1),
        )
        views = [guesses.at(np.s_[:batch])]
        for number, (x, y) in enumerate(mirrors[1:], start=1):
            view = guesses.at(np.s_[number * batch : (number + 1) * batch])
            # In a mirror, a box's left edge becomes its right one, or its top its bottom.
            edges = np.array([2 * x, 1 + 2 * y, 2 - 2 * x, 3 - 2 * y])
            sign, start = np.tile([1 - 2 * x, 1 - 2 * y], 2), np.tile([x * width, y * height], 2)
            view = view._replace(
                boxes=start + sign * view.boxes[..., edges], sigmas=view.sigmas[..., edges]
            )
            views.append(view.at(np.s_[:, _order(start + sign * anchors[:, edges], anchors)]))
        return views


def _order(moved: Floats, anchors: Floats) -> Ints:
    """For each anchor, the one of a view that lands on it when the view is turned back."""
    from scipy.spatial import KDTree  # slow to load, and a single view has no need of it

    return KDTree(moved).query(anchors)[1]
