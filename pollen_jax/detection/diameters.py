"""Estimating how wide an image's grains are.

The general finder searches a few windows at each of several scales, and its second look says
which boxes are grains. That sees each box at one size, so it judges all scales alike.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from pollen_jax.data.images.frames import scaled_size
from pollen_jax.data.images.recordings import Window
from pollen_jax.data.images.slides import WHOLE_PIXELS, Slide, WholeImage
from pollen_jax.detection.detector import Detector
from pollen_jax.detection.general_finder import SMALL_TILE, THRESHOLD, WORKING_DIAMETER
from pollen_jax.detection.slicer import REDUCTION, Region
from pollen_jax.detections import Detections
from pollen_jax.ops.boxes import area
from pollen_jax.structures import Floats

TRIED = (22, 77, 270, 945)  # diameters, in pixels
MOST_FOR_WHOLE_SLIDES = 400  # A larger diameter would have a trial decode gigabytes.
WINDOWS, GRID = 2, 6  # Each trial searches the busiest few windows of a grid.
LOOKED_AT = 8  # boxes of each window
CLEAR = 0.8  # Without one box that scores this much, nothing shows that there are grains.
# An image has a smaller diameter than its folder if this many grains are this much smaller.
ENOUGH, UNLIKE = 3, 1.5


class SizeEstimate(NamedTuple):
    """The grains that were found in any of the trials on one image."""

    sizes: Floats  # [N] in pixels
    probabilities: Floats  # [N] of being a grain

    @property
    def diameter(self) -> float | None:
        return usual_diameter([self])

    def diameter_beside(self, usual: float) -> float:
        """One diameter keeps counts comparable, and finds much larger grains too. So an image
        needs good cause to have another."""
        own = self.diameter or usual
        has_smaller = own < usual / UNLIKE and (self.sizes < usual / UNLIKE).sum() >= ENOUGH
        return own if has_smaller or own > REDUCTION * usual else usual


def usual_diameter(estimates: Sequence[SizeEstimate]) -> float | None:
    """The median width, in which a grain counts by how far it is past the threshold."""
    sizes, probabilities = map(np.concatenate, zip(*estimates, ([], []), strict=True))
    if probabilities.max(initial=0) < CLEAR:
        return None
    weights = probabilities - THRESHOLD
    return float(np.quantile(sizes, 0.5, weights=weights, method="inverted_cdf"))


def estimate_sizes(slide: Slide, detector: Detector) -> SizeEstimate:
    finder, parts = replace(detector.finder, tiling=detector.finder.tiling.at_one_level()), []
    for region, found in finder.distinct_in(map(Region, _trials(slide)), batched=False):
        trial = region.slide
        assert isinstance(trial, _Trial)
        # A grain that an edge cuts has no known size, unless it is what the whole image shows.
        is_whole = ~found.is_cut | (area(found.boxes) > 0.5 * np.prod(trial.size))
        found = found.select(np.flatnonzero(is_whole & detector.is_likely(found))[:LOOKED_AT])
        parts.append(replace(found, boxes=trial.to_slide(found.boxes)))
    named = detector.named(Region(slide), finder.distinct(Detections.concatenated(parts)))
    grains = named.select(named.objectness > THRESHOLD)
    return SizeEstimate(np.sqrt(area(grains.boxes)), grains.objectness)


class _Trial(WholeImage):
    """A window of a slide, scaled as if its grains were `diameter` wide."""

    def __init__(self, slide: Slide, window: Window, diameter: float) -> None:
        size = (window[2] - window[0], window[3] - window[1])
        super().__init__(slide.read(window, scaled_size(size, WORKING_DIAMETER / diameter)))
        self.corner, self.factors = np.array(window[:2]), np.divide(size, self.size)

    def to_slide(self, boxes: Floats) -> Floats:
        return boxes * np.tile(self.factors, 2) + np.tile(self.corner, 2)


def _trials(slide: Slide) -> Iterator[_Trial]:
    is_whole_slide = np.prod(slide.size) > WHOLE_PIXELS and not isinstance(slide, WholeImage)
    largest = MOST_FOR_WHOLE_SLIDES if is_whole_slide else max(2 * min(slide.size), TRIED[0])
    for diameter in (diameter for diameter in TRIED if diameter <= largest):
        side = int(SMALL_TILE * diameter / WORKING_DIAMETER)  # It fills one small tile.
        if len(windows := _grid(slide.size, side)) > WINDOWS:
            windows.sort(key=functools.partial(_busyness, slide, diameter), reverse=True)
        yield from (_Trial(slide, window, diameter) for window in windows[:WINDOWS])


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


def _busyness(slide: Slide, diameter: float, window: Window) -> float:
    """Contrast at the size of a grain. It is capped, so that a scale bar or a ring cannot win."""
    grey = _Trial(slide, window, 4 * diameter).pixels.astype(np.float32)
    band = cv2.GaussianBlur(grey, (0, 0), 1) - cv2.GaussianBlur(grey, (0, 0), 4)
    return float(functools.reduce(np.maximum, cv2.split(np.abs(band))).clip(2, 12).mean())
