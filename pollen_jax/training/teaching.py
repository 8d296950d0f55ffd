"""Adding examples to a detector, with no gradient step: see `detection.taught`."""

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pollen_jax.data.images.slides import WholeImage
from pollen_jax.detection.detector import Detector, as_found
from pollen_jax.detection.examples import within_limit
from pollen_jax.detection.slicer import Region
from pollen_jax.detection.taught import TYPICAL_GRAINS, Examples, Taught
from pollen_jax.ops.boxes import centres, sizes
from pollen_jax.structures import NO_GRAIN, Floats

LEAST_EXAMPLES = 3  # of a new taxon
MOST_KEPT = 3000  # rows, shared evenly among the classes. The latest stay.
# A taxon with few examples is also shown flipped and turned, until it has this many rows.
ENOUGH_ROWS, MOST_VIEWS = 50, 5
BOX_JITTER = 0.03  # of a side, as between a person's box and the finder's
FOLDS = 5
LOOK_ALIKES, LEAST_SHARE = 3, 0.15


class Example(NamedTuple):
    box: Floats  # [4]
    name: str  # a taxon, or NO_GRAIN
    objectness: float
    source: str  # tells its image from every other
    stored: tuple[Floats, Floats] | None = None  # the namer's embedding and probabilities for it


class Lesson(NamedTuple):
    taxon: str
    is_new: bool
    examples: int
    recognised: int  # of those, when they were held out
    look_alikes: list[str]  # the taxa that its grains get then, or that they had before


def described(
    detector: Detector,
    region: Region | None,
    own: Sequence[Example],
    taxa: Sequence[str],
    totals: Counter,
) -> Examples:
    """As the detector's namer sees them in `region`, or else as it saw them when they were stored.

    `totals` has the number of examples of each name.
    """
    boxes, parts = np.array([example.box for example in own]), []
    classes = np.array([(NO_GRAIN, *taxa).index(example.name) for example in own])
    scores = np.array([example.objectness for example in own])
    keys = np.array([zlib.crc32(f"{e.source} {e.box.round()}".encode()) for e in own], np.uint32)

    if not region:
        embeddings, probabilities = map(np.array, zip(*(e.stored or () for e in own), strict=True))
        return Examples(embeddings, boxes, scores, probabilities, classes, keys)

    def add(view: Region, shown: Floats, rows: Sequence[int]) -> None:
        naming = detector.namer.name(view, as_found(shown), np.ones(len(shown), bool))
        facts = scores[rows], naming.probabilities, classes[rows], keys[rows]
        parts.append(Examples(naming.embeddings, shown, *facts))

    add(region, boxes, range(len(own)))
    for row, example in enumerate(own):
        for number in range(1, min(MOST_VIEWS, ENOUGH_ROWS // totals[example.name])):
            add(
                *_view(region, example.box, number, np.random.default_rng([keys[row], number])),
                [row],
            )
    return Examples.concatenated(parts)


def _view(
    region: Region, box: Floats, number: int, rng: np.random.Generator
) -> tuple[Region, Floats]:
    """The grain's surroundings after one of a square's eight symmetries, and its box [1, 4]."""
    reach = 4 * sizes(box).max() * np.array([-1, -1, 1, 1])
    window = (np.tile(centres(box), 2) + reach).clip(0, region.slide.size * 2).astype(int).tolist()
    size = window[2] - window[0], window[3] - window[1]
    pixels, box = region.slide.read(tuple(window), size), box - np.tile(window[:2], 2)
    for axis in (axis for axis, bit in enumerate((1, 4)) if number & bit):
        pixels, box[[axis, axis + 2]] = (
            np.flip(pixels, 1 - axis),
            size[axis] - box[[axis + 2, axis]],
        )
    if number & 2:
        pixels, box = pixels.swapaxes(0, 1), box[[1, 0, 3, 2]]
    box += BOX_JITTER * rng.normal(size=4).clip(-2, 2) * np.tile(sizes(box), 2)
    return replace(region, slide=WholeImage(np.ascontiguousarray(pixels)), window=None), box[None]


def with_examples(
    detector: Detector, taxa: Sequence[str], new: Examples
) -> tuple[Taught, list[Lesson]]:
    """A grain that is taught again takes the place of its earlier self."""
    every = new
    if earlier := detector.taught and detector.taught.examples:
        every = Examples.concatenated([new, earlier.at(~np.isin(earlier.keys, new.keys))])
    every = every.at(within_limit(every.classes, MOST_KEPT))
    typical = every.at(slice(0))
    if drawn := detector.namer.typical_grains(TYPICAL_GRAINS):
        typical = Examples.typical(*drawn[:2], classes=1 + drawn[2])

    grains = new.at(np.unique(new.keys, return_index=True)[1])
    grains = grains.at(np.argsort(grains.classes, kind="stable"))
    folds, held_out = np.arange(len(grains.keys)) % FOLDS, np.zeros(len(grains.keys), int)
    for fold in np.unique(folds):
        held = grains.at(folds == fold)
        others = every.at(~np.isin(every.keys, held.keys))
        if len(others.keys) + len(typical.keys):
            held_out[folds == fold] = _classes(Taught.fitted(taxa, others, typical), held)

    lessons = []
    for index in np.unique(grains.classes[grains.classes > 0]):
        own, taxon = grains.classes == index, taxa[index - 1]
        rivals = Counter(taxa[n - 1] for n in held_out[own] if n)
        if (is_new := taxon not in detector.taxa) and detector.namer.taxa:
            rivals |= Counter(taxa[n] for n in grains.probabilities[own].argmax(axis=1))
        common = [t for t, n in rivals.most_common() if t != taxon and n >= LEAST_SHARE * own.sum()]
        right = int((held_out[own] == index).sum())
        lessons.append(Lesson(taxon, is_new, int(own.sum()), right, common[:LOOK_ALIKES]))
    return Taught.fitted(taxa, every, typical), lessons


def _classes(taught: Taught, grains: Examples) -> np.ndarray:
    is_grain, probabilities, _ = taught.apply(
        grains.boxes, grains.objectness, grains.probabilities, grains.embeddings
    )
    return np.where(is_grain >= 0.5, 1 + probabilities.argmax(axis=1), 0)


def kept_examples(taught: Taught) -> Counter[str]:
    """By taxon, or under NO_GRAIN."""
    classes = taught.examples.classes[np.unique(taught.examples.keys, return_index=True)[1]]
    return Counter((NO_GRAIN, *taught.taxa)[index] for index in np.sort(classes))
