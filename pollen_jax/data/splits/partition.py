"""Assigning groups of images to splits. Each group gets the index of its split; 0 is training."""

import hashlib
from collections import Counter

import numpy as np

from pollen_jax.structures import Floats, LabelledImage

Group = list[LabelledImage]

# A split is topped up if it falls under this much of its share. Each image that is moved for that
# may move back as the set grows, so the floors are ones that chance seldom breaks in a large set.
IMAGE_FLOORS = {"train": 0.9, "test": 0.8, "val": 0.5}
TAXON_FLOORS = {"train": 0.8, "test": 0.5, "val": 0.3}
TRAINING_WEIGHT = 10  # Of a rare taxon, training gets its part first.
ROUNDS = 3


def random_partition(groups: list[Group], shares: dict[str, float], seed: int) -> list[int]:
    """The paper's split: shuffle and cut. One more image changes all of it."""
    order = np.random.default_rng(seed).permutation(len(groups))
    ends = np.cumsum([len(groups[index]) for index in order])
    # Held-out splits are cut first, so that rounding never takes from the test quarter.
    cuts = np.cumsum([round(share * ends[-1]) for share in list(shares.values())[1:]])
    parts = np.empty(len(groups), int)
    parts[order] = (1 + np.searchsorted(cuts, ends)) % len(shares)
    return parts.tolist()


def hashed_partition(groups: list[Group], shares: dict[str, float], seed: int) -> list[int]:
    """A group's split follows from a hash of its content, so adding images does not move it."""
    hashes = np.array([_hash_of(group, seed) for group in groups])
    portions = np.array(list(shares.values()))
    ends = np.cumsum(portions)
    parts = np.searchsorted(ends, hashes).clip(max=len(shares) - 1)

    amounts = _amounts(groups)
    taxa = amounts.shape[1] - 1
    floors = np.array([[IMAGE_FLOORS[s], *[TAXON_FLOORS[s]] * taxa] for s in shares])
    floors *= portions[:, None]
    held = np.array([amounts[parts == part].sum(axis=0) for part in range(len(shares))])

    def shortfall(held: Floats) -> float:
        lacking = (1 - held / floors).clip(min=0).sum(axis=1)
        return float(lacking.sum() + (TRAINING_WEIGHT - 1) * lacking[0])

    for _ in range(ROUNDS):
        for part, column in np.argwhere(held < floors).tolist():
            holders = np.flatnonzero((amounts[:, column] > 0) & (parts != part))
            # Those whose hashes lie nearest to this split's range move first.
            middle = ends[part] - portions[part] / 2
            for index in holders[np.argsort(np.abs(hashes[holders] - middle))]:
                if held[part, column] >= floors[part, column]:
                    break
                moved = held.copy()
                moved[parts[index]] -= amounts[index]
                moved[part] += amounts[index]
                if shortfall(moved) < shortfall(held) - 1e-6:
                    held, parts[index] = moved, part
    return parts.tolist()


def _hash_of(group: Group, seed: int) -> float:
    """From 0 to 1."""
    first = min(group, key=lambda image: image.name)
    key = f"{seed} {first.group or first.digest or first.name}"
    return int.from_bytes(hashlib.sha256(key.encode(errors="replace")).digest()[:6]) / 2**48


def _amounts(groups: list[Group]) -> Floats:
    """[groups, 1 + taxa]: each group's share of all images, and of each taxon's grains."""
    counts = [Counter(box.taxon for image in group for box in image.grains) for group in groups]
    columns = {taxon: n for n, taxon in enumerate(sorted(set().union(*counts)), start=1)}
    amounts = np.zeros((len(groups), 1 + len(columns)), np.float32)
    for row, group, own in zip(amounts, groups, counts, strict=True):
        row[[0, *(columns[taxon] for taxon in own)]] = len(group), *own.values()
    return amounts / amounts.sum(axis=0)
