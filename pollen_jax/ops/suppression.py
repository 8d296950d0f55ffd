"""Greedy suppression of overlapping detections."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pollen_jax.ops.boxes import Boxes, area, centres, iou, is_same_grain, share_inside, sizes
from pollen_jax.structures import Floats, Ints

# A grain fires dozens of anchors, so a crowded image needs far more candidates than detections.
CANDIDATES_PER_DETECTION = 12
MIN_CANDIDATES = 12_000
CUT_GAP = 0.1  # A box this near to an edge, as a share of its longer side, may be cut by it.
FRAGMENT_SHARE = 0.7
VOTING_IOU = 0.5
# A part of a box lies inside it by this share, and has at most this share of its area.
PART_INSIDE, PART_AREA = 0.8, 0.5


def voted(boxes: jax.Array, scores: jax.Array, neighbours: Ints) -> jax.Array:
    """Box voting (Gidaris and Komodakis, 2015), for `boxes` [A, 4] with `scores` [A].

    Each becomes the mean, weighted by score, of those of its `neighbours` [A, M] that overlap it.
    """
    near = boxes[neighbours]
    votes = jnp.where(iou(near, boxes[:, None]) > VOTING_IOU, scores[neighbours], 0)[..., None]
    return boxes + (votes * (near - boxes[:, None])).sum(axis=1) / (votes.sum(axis=1) + 1e-12)


def suppress_within_taxa(
    boxes: jax.Array, scores: jax.Array, min_score: float, max_iou: float, limit: int
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Suppress among one image's `boxes` [A, 4] and `scores` [A, K], under jit.

    Returns the survivors' anchors, taxa and scores, each [limit], highest score first. Unused
    places have a score of 0.
    """
    count = min(scores.size, max(MIN_CANDIDATES, CANDIDATES_PER_DETECTION * limit))
    ranked, index = jax.lax.top_k(scores.reshape(-1), count)
    anchors, taxa = jnp.divmod(index, scores.shape[1])
    candidates = boxes[anchors]

    Loop = tuple[jax.Array, jax.Array, jax.Array]

    def keep_best(loop: Loop) -> Loop:
        alive, kept, found = loop
        best = alive.argmax()
        same = (taxa == taxa[best]) & (iou(candidates, candidates[best]) > max_iou)
        return alive & ~same & (jnp.arange(count) != best), kept.at[found].set(best), found + 1

    start = (ranked > min_score, jnp.zeros(limit, jnp.int32), jnp.int32(0))
    _, kept, found = jax.lax.while_loop(lambda s: s[0].any() & (s[2] < limit), keep_best, start)
    return anchors[kept], taxa[kept], jnp.where(jnp.arange(limit) < found, ranked[kept], 0)


def suppress(boxes: Floats, scores: Floats, max_iou: float, taxa: Ints | None = None) -> Ints:
    """Indices of the survivors among any number of `boxes` [N, 4], highest score first.

    With `taxa` [N], only a box of the same taxon suppresses another.
    """
    near_to = _neighbours(boxes)
    alive = np.ones(len(boxes), bool)
    kept = []
    for best in np.argsort(-scores, kind="stable"):
        if alive[best]:
            kept.append(best)
            near = near_to(best)
            same = iou(boxes[near], boxes[best]) > max_iou
            alive[near[same if taxa is None else same & (taxa[near] == taxa[best])]] = False
    return np.array(kept, dtype=np.int64)


def touches_edge(boxes: Boxes, window: Any) -> Boxes:
    """[N, 4] → [N]: whether the edge of `window` [4] may have cut each box's grain."""
    gaps = (boxes - window) * np.array([1, 1, -1, -1], np.float32)
    return gaps.min(axis=-1) <= CUT_GAP * sizes(boxes).max(axis=-1)


def is_fragment(boxes: Boxes, is_cut: Boxes, others: Boxes) -> Boxes:
    """Whether each box is a cut-off piece of the other's grain. The arguments are broadcast.

    The pieces of one grain differ in size, so their IoU is too low to suppress them.
    """
    return is_cut & (area(others) >= area(boxes)) & (share_inside(boxes, others) >= FRAGMENT_SHARE)


def without_fragments(boxes: Floats, scores: Floats, is_cut: np.ndarray) -> np.ndarray:
    """[N] mask: of a grain's box and a fragment of it, only the higher score stays."""
    ranks = np.argsort(np.argsort(-scores, kind="stable"))
    near_to, kept = _neighbours(boxes), np.ones(len(boxes), bool)
    for index in np.flatnonzero(is_cut):
        near = near_to(index)
        wholes = near[is_fragment(boxes[index], is_cut[index], boxes[near]) & (near != index)]
        kept[np.where(ranks[wholes] > ranks[index], wholes, index)] = False
    return kept


def with_nesting_resolved(boxes: Floats, probabilities: Floats) -> Floats:
    """[N] A grain and its air sac, or a clump and one of its grains, are not both grains.

    Of a box and a part of it, the less likely one is a grain only if the other is none.
    """
    near_to, resolved = _neighbours(boxes), probabilities.copy()
    for index in np.argsort(-probabilities, kind="stable"):
        near = near_to(index)
        is_nested = _is_part(boxes[near], boxes[index]) | _is_part(boxes[index], boxes[near])
        weaker = near[is_nested & (probabilities[near] <= probabilities[index])]
        resolved[weaker] = resolved[weaker].clip(max=1 - resolved[index])
    return resolved


def _is_part(boxes: Floats, wholes: Floats) -> np.ndarray:
    """A small grain in the corner of a round one's box is no part of it."""
    offsets = 2 * (centres(boxes) - centres(wholes)) / sizes(wholes)
    is_small = area(boxes) <= PART_AREA * area(wholes)
    is_inside = share_inside(boxes, wholes) >= PART_INSIDE
    return is_small & is_inside & (np.linalg.norm(offsets, axis=-1) < 0.9)


def further_grains(boxes: Floats, settled: int) -> np.ndarray:
    """[N − settled] mask of the later boxes that are about no grain that an earlier one has."""
    near_to, kept = _neighbours(boxes), np.arange(len(boxes)) < settled
    for index in range(settled, len(boxes)):
        near = near_to(index)
        kept[index] = not is_same_grain(boxes[index], boxes[near[kept[near]]]).any()
    return kept[settled:]


def _neighbours(boxes: Floats) -> Callable[[Any], Ints]:
    """From a box's index to those in its strip of the slide, since no others can overlap it."""
    by_left = np.argsort(boxes[:, 0])
    lefts = boxes[by_left, 0]
    widest = (boxes[:, 2] - boxes[:, 0]).max(initial=0)

    def near_to(index: Any) -> Ints:
        first, last = np.searchsorted(lefts, (boxes[index, 0] - widest, boxes[index, 2]))
        return by_left[first:last]

    return near_to
