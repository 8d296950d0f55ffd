"""Which images are related: by their slide, or as near-duplicates.

A score on a relative of a training image flatters the model, and relatives do not vary on their
own, so an interval must take them together.
"""

import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from pollen_jax.data.splits.near_duplicates import near_duplicate_pairs
from pollen_jax.structures import Ints, LabelledImage, LabelledSet

Item = TypeVar("Item")


def slide_key(name: str) -> str:
    """The same for the ways in which people type one name. Joining two slides leaks nothing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def families(images: Sequence[LabelledImage], pairs: Sequence[tuple[int, int]]) -> Ints:
    """[N] One number for all images that a group, equal pixels or a chain of `pairs` connects.

    The numbers count up from 0, in the order of the images.
    """
    sets = DisjointSet(range(len(images)))
    first: dict[tuple[str, str], int] = {}
    for index, image in enumerate(images):
        for key in (("group", slide_key(image.group)), ("digest", image.digest)):
            if key[1]:
                sets.merge(first.setdefault(key, index), index)
    for pair in pairs:
        sets.merge(*pair)
    numbers: dict[int, int] = {}
    return np.array([numbers.setdefault(sets[n], len(numbers)) for n in range(len(images))], int)


@dataclass(frozen=True)
class HeldOut:
    """The images of a split, as its protocol has them."""

    data: LabelledSet
    families: Ints  # [N] The manual calls each a slide.
    is_unseen: np.ndarray  # [N] False for a relative of an image that the model has learnt from

    @classmethod
    def of(cls, data: LabelledSet, seen: Sequence[LabelledImage] = ()) -> Self:
        count, images = len(data.images), (*data.images, *seen)
        numbers = families(images, near_duplicate_pairs(images, count))
        return cls(data, numbers[:count], ~np.isin(numbers[:count], numbers[count:]))

    @property
    def leaks(self) -> list[str]:
        """The names of the images that are not unseen."""
        return [self.data.images[n].name for n in np.flatnonzero(~self.is_unseen)]

    def without(self, names: Collection[str]) -> Self:
        kept = [n for n, image in enumerate(self.data.images) if image.name not in names]
        data = replace(self.data, images=tuple(self.data.images[n] for n in kept))
        return type(self)(data, self.families[kept], self.is_unseen[kept])

    def unseen(self) -> Self:
        return self.without(set(self.leaks))

    def of_unseen(self, results: Sequence[Item]) -> list[Item]:
        """From a result for each image."""
        return [each for each, is_unseen in zip(results, self.is_unseen, strict=True) if is_unseen]
