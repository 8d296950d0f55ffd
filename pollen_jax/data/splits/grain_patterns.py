"""Finding images whose labelled grains lie in the same pattern, however far it has shifted.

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
LOOK_ALIKES = 4
LEAST_VOTES = 2
SLACK = 0.3  # of a grain's width, by which two people's boxes may differ
LEAST_SHARED = 0.6  # of the grains of the emptier image


def same_patterns(images: Sequence[LabelledImage]) -> Iterator[tuple[int, int, Floats]]:
    """Indices of two images, and the shift [2] from the first to the second, as a share of each
    side."""
    crowded = [n for n, image in enumerate(images) if len(image.boxes) >= LEAST_GRAINS]
    if len(crowded) < 2:
        return
    described = [_described(images[n]) for n in crowded]
    owners = np.repeat(crowded, [len(places) for places, _ in described]).tolist()
    places, patterns = map(np.concatenate, zip(*described, strict=True))

    votes: dict[tuple[int, int], list[Floats]] = defaultdict(list)
    for grain, alike in enumerate(KDTree(patterns).query(patterns, 1 + LOOK_ALIKES)[1].tolist()):
        for other in (other for other in alike if owners[grain] < owners[other]):
            votes[owners[grain], owners[other]].append(places[other] - places[grain])
    for (first, second), shifts in votes.items():
        if len(shifts) >= LEAST_VOTES:
            shift = _commonest(np.array(shifts))
            if _coincide(images[first], images[second], shift):
                yield first, second, shift


def _boxes(image: LabelledImage) -> Floats:
    return corners(image.boxes) / np.tile(image.size, 2)


def _described(image: LabelledImage) -> tuple[Floats, Floats]:
    """The places [N, 2] of the grains nearest to the middle, and their patterns [N, D]."""
    middles = centres(_boxes(image))
    central = middles[np.argsort(np.linalg.norm(middles - 0.5, axis=1))[:DESCRIBED_GRAINS]]
    near = KDTree(middles).query(central, 1 + NEIGHBOURS)[1][:, 1:]
    return central, (middles[near] - central[:, None]).reshape(len(central), -1)


def _commonest(shifts: Floats) -> Floats:
    """[N, 2] → [2]: the mean of the largest cluster."""
    agree = np.abs(shifts[:, None] - shifts).max(axis=2) < 0.02
    return shifts[agree[agree.sum(axis=1).argmax()]].mean(axis=0)


def _coincide(first: LabelledImage, second: LabelledImage, shift: Floats) -> bool:
    first_boxes = _boxes(first)
    gaps, partners = KDTree(centres(_boxes(second))).query(centres(first_boxes) + shift)
    is_near = gaps < SLACK * sizes(first_boxes).mean(axis=1)
    shared = sum(
        first.boxes[n].taxon == second.boxes[partners[n]].taxon for n in np.flatnonzero(is_near)
    )
    return shared >= max(LEAST_GRAINS, LEAST_SHARED * min(len(first.boxes), len(second.boxes)))
