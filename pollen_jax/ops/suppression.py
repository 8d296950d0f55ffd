"""Greedy suppression of overlapping detections."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pollen_jax.config import DetectConfig
from pollen_jax.ops.boxes import iou
from pollen_jax.structures import Floats, Ints

# A grain fires dozens of anchors, so a crowded image needs far more candidates than detections.
CANDIDATES_PER_DETECTION = 12
MIN_CANDIDATES = 12_000


class Survivors(NamedTuple):
    """Highest score first; unused places have a score of 0."""

    anchors: jax.Array  # [D] indices
    taxa: jax.Array  # [D]
    scores: jax.Array  # [D]


def suppress_within_taxa(boxes: jax.Array, scores: jax.Array, detect: DetectConfig) -> Survivors:
    """Suppress among one image's `boxes` [A, 4] and `scores` [A, K], under jit."""
    limit = detect.max_detections
    count = min(scores.size, max(MIN_CANDIDATES, CANDIDATES_PER_DETECTION * limit))
    ranked, index = jax.lax.top_k(scores.reshape(-1), count)
    anchors, taxa = jnp.divmod(index, scores.shape[1])
    candidates = boxes[anchors]

    Loop = tuple[jax.Array, jax.Array, jax.Array]

    def keep_best(loop: Loop) -> Loop:
        alive, kept, found = loop
        best = alive.argmax()
        same = (taxa == taxa[best]) & (iou(candidates, candidates[best]) > detect.suppression_iou)
        return alive & ~same & (jnp.arange(count) != best), kept.at[found].set(best), found + 1

    start = (ranked > detect.min_score, jnp.zeros(limit, jnp.int32), jnp.int32(0))
    _, kept, found = jax.lax.while_loop(lambda s: s[0].any() & (s[2] < limit), keep_best, start)
    return Survivors(
        anchors[kept], taxa[kept], jnp.where(jnp.arange(limit) < found, ranked[kept], 0)
    )


def suppress(boxes: Floats, scores: Floats, max_iou: float, taxa: Ints | None = None) -> Ints:
    """Indices of the survivors among any number of `boxes` [N, 4], highest score first.

    With `taxa` [N], only a box of the same taxon suppresses another.
    """
    by_left = np.argsort(boxes[:, 0])
    lefts = boxes[by_left, 0]
    widest = (boxes[:, 2] - boxes[:, 0]).max(initial=0)
    alive = np.ones(len(boxes), bool)
    kept = []
    for best in np.argsort(-scores, kind="stable"):
        if alive[best]:
            kept.append(best)
            # Only a strip of a large slide can overlap this box.
            first, last = np.searchsorted(lefts, (boxes[best, 0] - widest, boxes[best, 2]))
            near = by_left[first:last]
            same = iou(boxes[near], boxes[best]) > max_iou
            alive[near[same if taxa is None else same & (taxa[near] == taxa[best])]] = False
    return np.array(kept, dtype=np.int64)
