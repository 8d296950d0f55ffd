"""Finding images whose labelled grains lie in one pattern, however it is shifted, turned or scaled.

The picture as a whole may differ: a camera that is held to an eyepiece moves the black ring, and
changes the light, from one shot to the next.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.spatial import KDTree

from pollen_jax.ops.boxes import centres, sizes
from pollen_jax.structures import Floats, LabelledImage, corners

LEAST_GRAINS = 6  # Fewer fall into the same pattern by chance.
NEIGHBOURS = 3  # A grain is described by where these lie, seen from it.
DESCRIBED_GRAINS = 50  # of one image
LOOK_ALIKES = 6
LEAST_VOTES = 2
SLACK = 0.3  # of a grain's width, by which two people's boxes may differ
LEAST_SHARED = 0.6  # of the grains of the emptier image


def same_patterns(
    images: Sequence[LabelledImage], leading: int
) -> Iterator[tuple[int, int, Floats]]:
    """Indices of two images, and the affine map [2, 3] from the first's pixels to the second's.

    The first is among the `leading` images.
    """
    crowded = [n for n, image in enumerate(images) if len(image.boxes) >= LEAST_GRAINS]
    if len(crowded) < 2:
        return
    own = [_constellations(images[n]) for n in crowded]
    owners, constellations = np.repeat(crowded, list(map(len, own))).tolist(), np.concatenate(own)
    shapes = _shapes(constellations)

    votes: dict[tuple[int, int], list[Floats]] = defaultdict(list)
    for grain, alike in enumerate(KDTree(shapes).query(shapes, 1 + LOOK_ALIKES)[1].tolist()):
        for other in (other for other in alike if owners[grain] < owners[other]):
            votes[owners[grain], owners[other]].append(constellations[[grain, other]])
    for (first, second), pairs in votes.items():
        if first < leading and len(pairs) >= LEAST_VOTES:
            matrix = _commonest_map(np.array(pairs), images[second])
            if matrix is not None and _coincide(images[first], images[second], matrix):
                yield first, second, matrix


def _constellations(image: LabelledImage) -> Floats:
    """[N, 1 + NEIGHBOURS, 2]: each grain near the middle, and its neighbours by distance."""
    middles = centres(corners(image.boxes))
    from_middle = np.linalg.norm(middles / image.size - 0.5, axis=1)
    central = middles[np.argsort(from_middle)[:DESCRIBED_GRAINS]]
    return middles[KDTree(middles).query(central, 1 + NEIGHBOURS)[1]]


def _shapes(constellations: Floats) -> Floats:
    """[N, D]: what a turn, a mirror and a change of scale leave of each."""
    places = (constellations[:, 1:] - constellations[:, :1]) @ np.array([1, 1j])
    relative = places[:, :-1] / (places[:, -1:] + 1e-9)
    sides = np.where(relative.imag.sum(axis=1, keepdims=True) < 0, -1, 1)
    return np.hstack([relative.real, sides * relative.imag])


def _commonest_map(pairs: Floats, second: LabelledImage) -> Floats | None:
    """The map that most of `pairs` [N, 2, 1 + NEIGHBOURS, 2] agree on, if enough do."""
    starts, ends = (pairs[:, side] @ np.array([1, 1j]) for side in (0, 1))
    slack = SLACK * np.median(sizes(corners(second.boxes)))
    best = np.zeros(len(pairs), bool)
    for points in (starts, starts.conj()):
        own, other = (each - each.mean(axis=1, keepdims=True) for each in (points, ends))
        turns = (other * own.conj()).sum(axis=1) / ((abs(own) ** 2).sum(axis=1) + 1e-9)
        # [map, pair, grain]. A map from one constellation is rough, the more so far from it.
        reach = turns[:, None, None] * (points - points.mean(axis=1)[:, None, None])
        misses = abs(reach + ends.mean(axis=1)[:, None, None] - ends)
        agree = (misses < slack + 0.03 * abs(reach)).all(axis=2)
        best = max(best, agree[agree.sum(axis=1).argmax()], key=np.sum)
    if best.sum() < LEAST_VOTES:
        return None
    before, after = (pairs[best, side].reshape(-1, 2) for side in (0, 1))
    return np.linalg.lstsq(np.column_stack([before, np.ones(len(before))]), after)[0].T


def _coincide(first: LabelledImage, second: LabelledImage, matrix: Floats) -> bool:
    boxes = corners(second.boxes)
    moved = centres(corners(first.boxes)) @ matrix[:, :2].T + matrix[:, 2]
    gaps, partners = KDTree(centres(boxes)).query(moved)
    is_near = gaps < SLACK * sizes(boxes[partners]).mean(axis=1)
    shared = {
        partners[n]
        for n in np.flatnonzero(is_near)
        if first.boxes[n].taxon == second.boxes[partners[n]].taxon
    }
    least = max(LEAST_GRAINS, LEAST_SHARED * min(len(first.boxes), len(second.boxes)))
    return len(shared) >= least
