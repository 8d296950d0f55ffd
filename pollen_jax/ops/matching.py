"""Deciding what each anchor of one image should learn."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp

from pollen_jax.config import LossConfig
from pollen_jax.ops.boxes import centres, iou, share_inside, sizes
from pollen_jax.structures import BACKGROUND, IGNORED, Floats

POSITIVE_IOU = 0.5
NEGATIVE_IOU = 0.4
ATSS_CELLS = 9


class Targets(NamedTuple):
    labels: jax.Array  # [A]: a taxon, BACKGROUND or IGNORED
    boxes: jax.Array  # [A, 4]: the grain's box, or the anchor itself where there is none


def match(
    levels: Sequence[Floats], boxes: jax.Array, labels: jax.Array, loss: LossConfig, shapes: int
) -> Targets:
    """Match anchors (`shapes` of them a cell) to padded `boxes` [G, 4] with `labels` [G]."""
    anchors = jnp.concatenate(list(levels))
    is_grain, is_ignored = (labels >= 0)[:, None], (labels == IGNORED)[:, None]
    overlap = jnp.where(is_grain | is_ignored, iou(boxes[:, None], anchors), 0)  # [G, A]
    offset = jnp.abs(centres(boxes)[:, None] - centres(anchors))  # [G, A, 2]
    distance = offset[..., 0] ** 2 + offset[..., 1] ** 2

    ignored = is_ignored & (share_inside(anchors, boxes[:, None]) >= NEGATIVE_IOU)
    if loss.matcher == "atss":
        inside = jnp.all(offset < sizes(boxes)[:, None] / 2, axis=-1)
        positive = inside & _above_own_threshold(overlap, distance, levels, ATSS_CELLS * shapes)
    else:
        positive = overlap >= POSITIVE_IOU
        ignored |= overlap >= NEGATIVE_IOU

    # Every grain also gets its best anchor. All anchors around a small grain overlap it equally,
    # so of those that tie, take the nearest.
    ties = overlap >= 0.999 * overlap.max(axis=1, keepdims=True)
    best = jnp.where(ties, distance, jnp.inf).argmin(axis=1)
    is_best = jnp.arange(len(anchors)) == best[:, None]

    # An ignored grain may be too small to hold much of any anchor.
    ignored |= is_ignored & (positive | is_best)
    claim = jnp.where(is_grain & (positive | is_best), overlap + is_best, -1)
    owner, has_owner = claim.argmax(axis=0), claim.max(axis=0) >= 0
    return Targets(
        labels=jnp.where(has_owner, labels[owner], jnp.where(ignored.any(0), IGNORED, BACKGROUND)),
        boxes=jnp.where(has_owner[:, None], boxes[owner], anchors),
    )


def _above_own_threshold(
    overlap: jax.Array, distance: jax.Array, levels: Sequence[Floats], count: int
) -> jax.Array:
    """ATSS (Zhang et al., 2020): among each level's nearest anchors, those above mean + sd."""
    nearest, start = [], 0
    for level in levels:
        end = start + len(level)
        nearest.append(start + jax.lax.top_k(-distance[:, start:end], min(count, len(level)))[1])
        start = end
    candidates = jnp.concatenate(nearest, axis=1)  # [G, levels × count]
    values = jnp.take_along_axis(overlap, candidates, axis=1)
    chosen = values >= values.mean(axis=1, keepdims=True) + values.std(axis=1, keepdims=True)
    rows = jnp.arange(len(overlap))[:, None]
    return jnp.zeros(overlap.shape, bool).at[rows, candidates].set(chosen)
