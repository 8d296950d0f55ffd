"""The RetinaNet under jit: each view of an image, decoding, and non-maximum suppression."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from pollen_jax.config import Config
from pollen_jax.losses.objective import box_loss_for, class_loss_for
from pollen_jax.models.backbones import backbone_for
from pollen_jax.models.layers import Extras, Weights
from pollen_jax.models.retinanet import RetinaNet, forward
from pollen_jax.ops.anchors import anchors_by_level, neighbouring_anchors
from pollen_jax.ops.boxes import OFFSET_UNIT, decode, sizes
from pollen_jax.ops.suppression import suppress_within_taxa, voted
from pollen_jax.structures import Array, Floats, Ints

_MIRRORS = ((0, 0), (1, 1), (1, 0), (0, 1))  # in x, in y
_ACROSS = np.array([1, 0, 3, 2])  # a box's edges when x and y change places


class RawPredictions(NamedTuple, Generic[Array]):
    """The network's output for some anchors, as a pytree. The arrays share their leading axes."""

    boxes: Array  # [..., 4]
    scores: Array  # [..., C] of being a grain of each class
    sigmas: Array  # [..., 4] of each edge, in pixels
    embeddings: Array  # [..., D]: what the class head decides from
    extras: Extras  # each [...]

    def at(self, index: Any) -> "RawPredictions[Array]":
        return jax.tree.map(lambda array: array[index], self)


def build_model(config: Config, taxa: Sequence[str], precision: str = "float32") -> RetinaNet:
    classes = len(config.finder_classes(taxa))
    class_loss, box_loss = class_loss_for(config.loss, classes), box_loss_for(config.loss)
    return RetinaNet(
        config.model.architecture,
        backbone_for(config.model),
        tuple(class_loss.initial_bias(classes)),
        class_loss.extras,
        box_loss.extras,
        precision,
    )


@dataclass(frozen=True)
class FinderNetwork:
    """It holds only what shapes the program, so runs that differ otherwise compile it once."""

    model: RetinaNet
    to_scores: Callable[[jax.Array], jax.Array]  # from the logits, as the class loss reads them
    views: int
    box_voting: bool
    min_score: float
    suppression_iou: float
    max_detections: int

    @classmethod
    def of(cls, config: Config, taxa: Sequence[str], precision: str = "float32") -> Self:
        detect = config.detect
        return cls(
            model=build_model(config, taxa, precision),
            to_scores=class_loss_for(config.loss, len(config.finder_classes(taxa))).scores,
            views=detect.views,
            box_voting=detect.box_voting,
            min_score=detect.min_score,
            suppression_iou=detect.suppression_iou,
            max_detections=detect.max_detections,
        )

    @functools.partial(jax.jit, static_argnums=0)
    def predict(self, weights: Weights, images: jax.Array) -> RawPredictions[jax.Array]:
        """Every anchor's [B, A] for `images` [B, H, W, 3], averaged over the views."""
        views = self._mirrored_views(weights, images)
        height, width = images.shape[1:3]
        if self.views == 8:
            order = _order(self.anchors(width, height)[:, _ACROSS], self.anchors(height, width))
            for view in self._mirrored_views(weights, images.swapaxes(1, 2)):
                view = view._replace(
                    boxes=view.boxes[..., _ACROSS], sigmas=view.sigmas[..., _ACROSS]
                )
                views.append(view.at(np.s_[:, order]))
        mean = jax.tree.map(lambda *arrays: sum(arrays) / len(arrays), *views)
        if not self.box_voting:
            return mean
        neighbours = neighbouring_anchors(self.model.config, height, width)
        vote = jax.vmap(functools.partial(voted, neighbours=neighbours))
        return mean._replace(boxes=vote(mean.boxes, mean.scores.max(axis=-1)))

    @functools.partial(jax.jit, static_argnums=0)
    def detect(
        self, weights: Weights, images: jax.Array
    ) -> tuple[RawPredictions[jax.Array], jax.Array]:
        """The survivors of suppression within each class [B, D], and the class of each.

        The highest score comes first, and unused places score 0.
        """

        def one(raw: RawPredictions[jax.Array]) -> tuple[RawPredictions[jax.Array], jax.Array]:
            anchors, classes, scores = suppress_within_taxa(
                raw.boxes, raw.scores, self.min_score, self.suppression_iou, self.max_detections
            )
            kept = raw.at(anchors)
            return kept._replace(scores=kept.scores * (scores > 0)[:, None]), classes

        return jax.vmap(one)(self.predict(weights, images))

    def anchors(self, height: int, width: int) -> Floats:
        return np.concatenate(anchors_by_level(self.model.config, height, width))

    def _mirrored_views(
        self, weights: Weights, images: jax.Array
    ) -> list[RawPredictions[jax.Array]]:
        batch, height, width, _ = images.shape
        anchors, mirrors = self.anchors(height, width), _MIRRORS[: self.views]
        shown = jnp.concatenate([jnp.flip(images, (1,) * y + (2,) * x) for x, y in mirrors])
        outputs = forward(self.model, weights, shown.astype(jnp.float32))
        raw = RawPredictions(
            boxes=decode(outputs.offsets, jnp.asarray(anchors)),
            scores=self.to_scores(outputs.logits),
            sigmas=jnp.exp(outputs.edge_log_var / 2) * np.tile(sizes(anchors), 2) * OFFSET_UNIT,
            embeddings=outputs.features.repeat(self.model.config.anchors_per_cell, axis=1),
            extras=outputs.extras,
        )
        views = [raw.at(np.s_[:batch])]
        for number, (x, y) in enumerate(mirrors[1:], start=1):
            view = raw.at(np.s_[number * batch : (number + 1) * batch])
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
