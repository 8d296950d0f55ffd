"""Searching a slide of any size in tiles of a few sizes, which compile once each."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from pollen_jax.config import Config
from pollen_jax.data.images.contrast import is_blank
from pollen_jax.data.images.frames import background_colour, scaled_size
from pollen_jax.data.images.recordings import Window
from pollen_jax.data.images.slides import Slide
from pollen_jax.detection.finder_network import RawPredictions
from pollen_jax.detection.scale import Scale
from pollen_jax.detections import Detections
from pollen_jax.errors import InputError
from pollen_jax.ops.boxes import centres, sizes
from pollen_jax.ops.suppression import touches_edge
from pollen_jax.structures import Floats, Ints, Pixels

TILE_SIDE = 640  # at least, in the network's pixels
# Both tiles keep a grain this close to their seam, in the network's pixels, so that rounding
# cannot drop it from both.
SLACK = 4
MAX_BATCH = 16
# A camera's frame is searched in one piece if that spares enough of the tiles' overlap to be worth
# a program of its own. Its sides are rounded up, so that similar frames share that program.
FRAME_PIXELS, FRAME_STEP, FRAME_SHARE = 2_000_000, 128, 0.8
# Grains beyond the network's reach are sought in the image reduced by this, as often as it takes.
REDUCTION = 4
SHARED_REACH = 0.8  # A reduced level also keeps grains of this share of the finer one's reach.
CROWDED = (
    "It may hold more grains than detect.max_detections lets through. Raise that in the run's "
    "config.yaml."
)


# From tiles [B, H, W, 3] to predictions [B, D] and their classes, the highest score first.
Detect = Callable[[Pixels], tuple[RawPredictions, Any]]


@dataclass(frozen=True, eq=False)
class Region:
    """A part of a slide to search. It owns the grains whose middles lie in it."""

    slide: Slide
    scale: Scale = Scale()  # noqa: RUF009 (a tuple)
    window: Window | None = None  # by default, the whole slide

    @property
    def bounds(self) -> Window:
        return self.window or (0, 0, *self.slide.size)


class Tile(NamedTuple):
    canvas: tuple[int, int]  # width, height: what the network sees
    size: tuple[int, int]  # the part of the canvas that the window fills
    border: int  # the canvas's pixels above that part, and to its left
    window: Window  # of the slide
    core: Floats  # [4] of the slide: a grain with its middle here is whole in the window
    least_grain: float = 0  # in the slide's pixels. A finer level finds the narrower ones.

    def read(self, slide: Slide) -> Pixels:
        return self.on_canvas(slide.read(self.window, self.size))

    def on_canvas(self, part: Pixels) -> Pixels:
        pixels = np.empty((*self.canvas[::-1], 3), np.uint8)
        pixels[:] = background_colour(part)
        pixels[self.border :, self.border :][: self.size[1], : self.size[0]] = part
        return pixels

    @property
    def factors(self) -> Floats:
        """[4] The slide's pixels for one of the network's."""
        return np.tile(np.subtract(self.window[2:], self.window[:2]) / self.size, 2)

    def to_slide(self, boxes: Floats) -> Floats:
        low, high = np.tile(self.window[:2], 2), np.tile(self.window[2:], 2)
        return ((boxes - self.border) * self.factors + low).clip(low, high)

    def owns(self, boxes: Floats) -> np.ndarray:
        middles = centres(boxes)
        is_inside = np.all((middles >= self.core[:2]) & (middles <= self.core[2:]), axis=-1)
        return is_inside & (sizes(boxes).max(axis=-1) >= self.least_grain)


_Piece = tuple[Region, Tile, Pixels]


@dataclass(frozen=True)
class Tiling:
    """Lengths are in the network's pixels, but for `largest_grain`."""

    scale: float  # the network's pixels for one of a training image's
    # In training, a slide's edge shows as plain background, and only a crop's as the canvas's.
    # With a border, the network treats grains that the slide's edge cuts as the labels did.
    border: int
    cell: int  # A canvas is a whole number of these.
    largest_grain: float  # in a training image's pixels
    reach: float = math.inf  # the widest grain that the network boxes
    usual: tuple[int, int] = (0, 0)  # the canvas for an image that fits into it
    large: tuple[int, int] = (0, 0)  # the canvas for the tiles of any other

    @classmethod
    def of(cls, config: Config, largest_grain: float, usual_size: tuple[int, int]) -> Self:
        """`largest_grain` and `usual_size` are in the training images' pixels."""
        scale, crop = config.input.scale, config.input.crop
        assert scale, "fit the config to the data first"
        assert crop
        # Mirrored views need anchors that lie symmetrically on the canvas.
        cell = max(32, config.model.strides[-1] if config.detect.views > 1 else 0)
        if reach := config.detect.reach:
            largest_grain = max(largest_grain, REDUCTION * reach / scale)
        tiling = cls(scale, config.detect.border, cell, largest_grain, reach or math.inf)
        large = tiling.canvas_for([max(TILE_SIDE, 6 * tiling.margin, side) for side in crop])
        usual = tiling.canvas_for(scaled_size(usual_size, scale))
        is_affordable = math.prod(usual) <= 2 * math.prod(large)
        return replace(tiling, usual=usual if is_affordable else large, large=large)

    @property
    def levels(self) -> int:
        """Of the image pyramid that is searched."""
        excess = round(self.largest_grain * self.scale / self.reach, 2)
        return 1 + math.ceil(math.log(max(1, excess), REDUCTION))

    def at_one_level(self) -> Self:
        return replace(self, largest_grain=min(self.largest_grain, self.reach / self.scale))

    @property
    def margin(self) -> float:
        """Around a tile's core, so that the tile holds the largest grain whole."""
        return 0.6 * min(self.largest_grain * self.scale, self.reach) + 2 * SLACK

    def canvas_for(self, size: Sequence[float]) -> tuple[int, int]:
        cells = (math.ceil((side + 2 * self.border) / self.cell) for side in size)
        width, height = (self.cell * count for count in cells)
        return width, height

    def tiles(self, region: Region) -> Iterator[Tile]:
        scale, least_grain = self.scale / region.scale.factor, 0.0
        for _ in range(self.levels):
            if least_grain < max(region.slide.size):
                yield from self._level(region, scale, least_grain)
            scale, least_grain = scale / REDUCTION, SHARED_REACH * self.reach / scale

    def _cheapest_canvas(self, size: tuple[int, int]) -> tuple[int, int]:
        needed = self.canvas_for(size)
        if np.less_equal(needed, self.usual).all():
            return self.usual
        step = math.lcm(FRAME_STEP, self.cell)
        width, height = (step * math.ceil(side / step) for side in needed)
        overlap = 2 * (self.margin + self.border)
        count = np.ceil(np.subtract(needed, overlap) / np.subtract(self.large, overlap)).clip(min=1)
        worthwhile = min(FRAME_PIXELS, FRAME_SHARE * np.prod(count * self.large))
        return (width, height) if count.prod() > 1 and width * height <= worthwhile else self.large

    def tiles_in(self, canvas: Sequence[int]) -> int:
        """How many ordinary tiles it stands for."""
        return math.ceil(math.prod(canvas) / max(map(math.prod, (self.usual, self.large))))

    def _level(self, region: Region, scale: float, least_grain: float) -> Iterator[Tile]:
        bounds = np.array(region.bounds)
        margin = math.ceil(self.margin / scale)
        low = np.maximum(bounds[:2] - margin, 0)
        high = np.minimum(bounds[2:] + margin, region.slide.size)
        canvas = self._cheapest_canvas(scaled_size(tuple((high - low).tolist()), scale))
        extent = (np.array(canvas) - 2 * self.border + 0.49) / scale
        columns, rows = (
            _spans(low[axis], high[axis], extent[axis], margin, bounds[axis::2]) for axis in (0, 1)
        )
        slack = SLACK / scale * np.array([-1, -1, 1, 1])
        for top, bottom, core_top, core_bottom in rows:
            for left, right, core_left, core_right in columns:
                size = scaled_size((right - left, bottom - top), scale)
                core = np.array([core_left, core_top, core_right, core_bottom]) + slack
                window = (left, top, right, bottom)
                yield Tile(canvas, size, self.border, window, core, least_grain)


def search(
    regions: Iterable[Region],
    tiling: Tiling,
    detect: Detect,
    classes: tuple[str, ...],
    batch_pixels: int,
) -> Iterator[tuple[Region, Detections | InputError]]:
    """Each region in turn, with its tiles' boxes in its own pixels, or why it cannot be read."""
    errors: dict[Region, InputError] = {}

    def pieces() -> Iterator[_Piece]:
        for region in regions:
            for number, tile in enumerate(tiling.tiles(region)):
                try:
                    part = region.slide.read(tile.window, tile.size)
                except InputError as error:
                    errors[region] = error
                    yield region, tile, np.zeros((*tile.canvas[::-1], 3), np.uint8)
                    break
                # The first is always searched, so that every region gets a result.
                if not number or not is_blank(part):
                    yield region, tile, tile.on_canvas(part)

    def by_tile() -> Iterator[tuple[Region, Detections]]:
        for batch, (predictions, indices) in _in_batches(pieces(), detect, batch_pixels):
            raw, indices = jax.tree.map(np.asarray, (predictions, indices))
            for row, (region, tile, _) in enumerate(batch):
                yield region, _owned_by(tile, raw.at(row), indices[row], classes)

    for region, own in itertools.groupby(by_tile(), lambda pair: pair[0]):
        found = Detections.concatenated([found for _, found in own])
        yield region, errors.pop(region, found)


def _in_batches(
    pieces: Iterator[_Piece], detect: Detect, batch_pixels: int
) -> Iterator[tuple[list[_Piece], tuple[RawPredictions, Any]]]:
    """The device works on one batch while the host reads the next and uses the last."""
    running = None
    for canvas, alike in itertools.groupby(pieces, lambda piece: piece[1].canvas):
        size = int(np.clip(batch_pixels // math.prod(canvas), 1, MAX_BATCH))
        while batch := list(itertools.islice(alike, size)):
            started = batch, detect(np.stack([batch[n % len(batch)][2] for n in range(size)]))
            if running:
                yield running
            running = started
    if running:
        yield running


def _owned_by(
    tile: Tile, raw: RawPredictions[Floats], indices: Ints, classes: tuple[str, ...]
) -> Detections:
    """From a tile's predictions [D], and the index of the class under which each survived."""
    scores, boxes = raw.scores[np.arange(len(indices)), indices], tile.to_slide(raw.boxes)
    is_crowded = scores[-1] > 0.5  # Even its last place went to a likely grain.
    kept = (scores > 0) & tile.owns(boxes) & (sizes(boxes) > 0.5).all(axis=1)
    raw, boxes = raw.at(kept), boxes[kept]
    objectness = raw.scores.sum(axis=1, dtype=float)
    return Detections.of(
        boxes,
        scores[kept],
        np.array(classes, object)[indices[kept]],
        taxa=classes,
        grain_probabilities=objectness,
        objectness=objectness,
        probabilities=raw.scores / objectness[:, None],
        box_sigmas=raw.sigmas * tile.factors,
        is_cut=touches_edge(boxes, tile.window),
        extras=raw.extras,
        warnings=(CROWDED,) if is_crowded else (),
    )


def _spans(
    low: int, high: int, extent: float, margin: int, owned: np.ndarray
) -> list[tuple[int, int, float, float]]:
    """Along one axis, each window and its core. Windows overlap by two margins or more."""
    length = min(int(extent), int(high - low))
    count = 1 + math.ceil((high - low - length) / max(1, length - 2 * margin))
    starts = np.linspace(low, high - length, count).round().astype(int)
    seams = [owned[0], *((starts[1:] + starts[:-1] + length) / 2).clip(*owned), owned[1]]
    return [(s, s + length, seams[n], seams[n + 1]) for n, s in enumerate(starts.tolist())]
