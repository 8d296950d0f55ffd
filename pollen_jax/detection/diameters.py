"""Estimating how wide an image's grains are, by trying the general finder at several scales."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from pollen_jax.data.images.frames import scaled_size
from pollen_jax.data.images.recordings import Window
from pollen_jax.data.images.slides import WHOLE_PIXELS, Slide, WholeImage
from pollen_jax.detection.finder import Finder
from pollen_jax.detection.general_finder import SMALL_TILE, WORKING_DIAMETER
from pollen_jax.detection.slicer import Region
from pollen_jax.ops.boxes import area, centres
from pollen_jax.structures import Floats

TRIED = (22, 55, 138, 344, 860)  # diameters, in pixels
BAND = 1.75  # A trial is believed only about grains within this factor of its diameter.
MOST_FOR_WHOLE_SLIDES = 400  # A larger diameter would have a trial decode gigabytes.
WINDOWS, GRID = 2, 6  # Each trial searches the busiest few windows of a grid.
CLOSE_LOOKS, NEARER = 3, 2.2  # The surest few are searched again, enlarged by NEARER.
SURE = 0.6
ENOUGH = 3  # grains, for an image to have a diameter of its own
UNLIKE = 1.5  # An image keeps the usual diameter unless its own differs by this factor.


class SizeEstimate(NamedTuple):
    """The grains that the finder was sure of, in any of the trials on one image."""

    sizes: Floats  # [N] in pixels
    scores: Floats  # [N]
    middles: Floats  # [N, 2]

    @property
    def diameter(self) -> float | None:
        """A median that favours large grains, since specks and pores may pass for small ones."""
        if not len(self.sizes):
            return None
        weights = self.sizes * (self.scores - SURE)
        return float(np.quantile(self.sizes, 0.5, weights=weights, method="inverted_cdf"))

    def agrees_with(self, diameter: float) -> np.ndarray:
        return np.abs(np.log(self.sizes / diameter)) < np.log(UNLIKE)

    def diameter_beside(self, usual: float) -> float:
        """One diameter keeps counts comparable, so an image needs good cause to have another."""
        own = self.diameter
        if not own or 1 / UNLIKE < own / usual < UNLIKE:
            return usual
        return own if self.agrees_with(own).sum() >= ENOUGH or own > 2 * usual else usual


def usual_diameter(estimates: Sequence[SizeEstimate]) -> float | None:
    """The median over the images, each weighted by the root of its number of grains."""
    known = [estimate for estimate in estimates if estimate.diameter]
    if not known:
        return None
    diameters, weights = np.transpose([(s.diameter, len(s.sizes) ** 0.5) for s in known])
    return float(np.quantile(diameters, 0.5, weights=weights, method="inverted_cdf"))


def estimate_sizes(slide: Slide, finder: Finder) -> SizeEstimate:
    """From afar, a clump passes for one large grain. Nearer, only the clump falls apart."""
    first = _sure_grains(_trials(slide), finder, BAND)
    if not (diameter := first.diameter):
        return first
    surest = np.argsort(-first.scores * first.agrees_with(diameter))[:CLOSE_LOOKS]
    looks = (_around(slide, middle, diameter / NEARER) for middle in first.middles[surest])
    closer = _sure_grains(looks, finder, NEARER * BAND)
    return closer if (closer.diameter or diameter) < diameter / UNLIKE else first


def _sure_grains(trials: Iterable["_Trial"], finder: Finder, most: float) -> SizeEstimate:
    """The grains that are at most `most` times as wide as their trial expects."""
    parts = [SizeEstimate(np.zeros(0), np.zeros(0), np.zeros((0, 2)))]
    for region, found in finder.distinct_in(map(Region, trials), batched=False):
        trial = region.slide
        assert isinstance(trial, _Trial)
        relative = np.sqrt(area(found.boxes)) / WORKING_DIAMETER
        is_cut = found.is_cut & (area(found.boxes) < 0.5 * np.prod(trial.size))
        sure = (found.scores > SURE) & ~is_cut & (relative > 1 / BAND) & (relative < most)
        middles = trial.corner + centres(found.boxes[sure]) * trial.diameter / WORKING_DIAMETER
        parts.append(SizeEstimate(relative[sure] * trial.diameter, found.scores[sure], middles))
    return SizeEstimate(*map(np.concatenate, zip(*parts, strict=True)))


class _Trial(WholeImage):
    """A window of a slide, scaled as if its grains were `diameter` wide."""

    def __init__(self, slide: Slide, window: Window, diameter: float) -> None:
        size = (window[2] - window[0], window[3] - window[1])
        super().__init__(slide.read(window, scaled_size(size, WORKING_DIAMETER / diameter)))
        self.diameter, self.corner = diameter, np.array(window[:2])


def _side(diameter: float) -> int:
    """That of a window which fills one small tile."""
    return int(SMALL_TILE * diameter / WORKING_DIAMETER)


def _around(slide: Slide, middle: Floats, diameter: float) -> _Trial:
    size = np.minimum(_side(diameter), slide.size)
    x, y = (middle - size / 2).clip(0, slide.size - size).astype(int).tolist()
    return _Trial(slide, (x, y, x + int(size[0]), y + int(size[1])), diameter)


def _trials(slide: Slide) -> Iterator[_Trial]:
    is_whole_slide = np.prod(slide.size) > WHOLE_PIXELS and not isinstance(slide, WholeImage)
    largest = MOST_FOR_WHOLE_SLIDES if is_whole_slide else BAND * max(slide.size)
    for diameter in (diameter for diameter in TRIED if diameter <= largest):
        trials = [_Trial(slide, window, diameter) for window in _grid(slide.size, _side(diameter))]
        yield from sorted(trials, key=_busyness, reverse=True)[:WINDOWS]


def _grid(size: tuple[int, int], side: int) -> list[Window]:
    """Windows spread evenly, which seldom overlap. An edge of the image may be left out."""
    starts = []
    for length in size:
        count = int(np.clip(round(length / side), 1, GRID))
        middles = (np.arange(count) + 0.5) * length / count
        starts.append((middles - side / 2).clip(0, max(length - side, 0)).astype(int).tolist())
    width, height = size
    return [
        (x, y, min(x + side, width), min(y + side, height)) for y in starts[1] for x in starts[0]
    ]


def _busyness(trial: _Trial) -> float:
    """Contrast at the size of a grain. It is capped, so that a scale bar or a ring cannot win."""
    small = cv2.resize(trial.pixels, scaled_size(trial.size, 1 / 4), interpolation=cv2.INTER_AREA)
    grey = small.astype(np.float32)
    band = cv2.GaussianBlur(grey, (0, 0), 1) - cv2.GaussianBlur(grey, (0, 0), 4)
    return float(np.abs(band).max(axis=2).clip(2, 12).mean())
