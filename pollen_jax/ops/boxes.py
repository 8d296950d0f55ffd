"""Box geometry. Functions without `jnp` in them take NumPy and JAX arrays alike."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp

Boxes = TypeVar("Boxes", bound=Any)

OFFSET_UNIT = 0.2  # box targets are corner offsets in fifths of the anchor's size
SAME_GRAIN_IOU, SAME_GRAIN_SHARE = 0.3, 0.7
_TINY = 1e-9


def area(boxes: Boxes) -> Boxes:
    """[..., 4] → [...]"""
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def centres(boxes: Boxes) -> Boxes:
    """[..., 4] → [..., 2]"""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def sizes(boxes: Boxes) -> Boxes:
    """[..., 4] → [..., 2], width and height"""
    return boxes[..., 2:] - boxes[..., :2]


def intersection(a: Boxes, b: Boxes) -> Boxes:
    """[..., 4] and [..., 4], broadcast → [...]"""
    xp = a.__array_namespace__()
    width = xp.minimum(a[..., 2], b[..., 2]) - xp.maximum(a[..., 0], b[..., 0])
    height = xp.minimum(a[..., 3], b[..., 3]) - xp.maximum(a[..., 1], b[..., 1])
    return xp.maximum(width, 0) * xp.maximum(height, 0)


def iou(a: Boxes, b: Boxes) -> Boxes:
    """Intersection over union: [..., 4] and [..., 4], broadcast → [...]"""
    shared = intersection(a, b)
    return shared / (area(a) + area(b) - shared).clip(min=_TINY)


def share_inside(a: Boxes, b: Boxes) -> Boxes:
    """The share of `a` that lies in `b`: [..., 4] and [..., 4], broadcast → [...]"""
    return intersection(a, b) / area(a).clip(min=_TINY)


def is_same_grain(a: Boxes, b: Boxes) -> Boxes:
    """Whether two boxes, of which a hand may have drawn one with a margin, are about one grain:
    [..., 4] and [..., 4], broadcast → [...]. review/page/boxes.js has the same rule."""
    is_inside = (share_inside(a, b) >= SAME_GRAIN_SHARE) | (share_inside(b, a) >= SAME_GRAIN_SHARE)
    return (iou(a, b) >= SAME_GRAIN_IOU) | is_inside


def generalized_iou(a: jax.Array, b: jax.Array) -> jax.Array:
    """IoU less the empty share of the box around both, so that parted boxes have a gradient."""
    a = jnp.concatenate([a[..., :2], jnp.maximum(a[..., :2], a[..., 2:])], axis=-1)
    shared = intersection(a, b)
    union = (area(a) + area(b) - shared).clip(min=_TINY)
    hull = jnp.maximum(a[..., 2:], b[..., 2:]) - jnp.minimum(a[..., :2], b[..., :2])
    return shared / union - 1 + union / (hull[..., 0] * hull[..., 1]).clip(min=_TINY)


def encode(boxes: jax.Array, anchors: jax.Array) -> jax.Array:
    """The offsets [..., 4] that move `anchors` onto `boxes`."""
    return (boxes - anchors) / (jnp.tile(sizes(anchors), 2) * OFFSET_UNIT)


def decode(offsets: jax.Array, anchors: jax.Array) -> jax.Array:
    """The inverse of `encode`."""
    return anchors + offsets * jnp.tile(sizes(anchors), 2) * OFFSET_UNIT
