"""Searching a slide of any size in tiles of a few fixed sizes, which compile once each."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pollen_jax.config import Config
from pollen_jax.data.images.frames import background_colour, scaled_size
from pollen_jax.data.images.recordings import Window
from pollen_jax.data.images.slides import Slide
from pollen_jax.errors import InputError
from pollen_jax.ops.boxes import centres, sizes
from pollen_jax.ops.suppression import touches_edge
from pollen_jax.runs.folder import RunInfo
from pollen_jax.structures import Floats, Guesses, Pixels

TILE_SIDE = 640  # at least, in the network's pixels
# Both tiles keep a grain this close to their seam, in the network's pixels, so that rounding
# cannot drop it from both.
SLACK = 4
MAX_BATCH = 16
CROWDED = (
    "It may hold more grains than detect.max_detections lets through. Raise that in the run's "
    "config.yaml."
)


@dataclass(frozen=True, eq=False)
class Field:
    """A part of a slide to search. It owns the grains whose middles lie in its region."""

    slide: Slide
    scale: float = 1.0  # its grains' size over that in the training files
    region: Window | None = None  # by default, all
    warnings: set[str] = dataclasses.field(default_factory=set)  # filled in by `search`


class Tile(NamedTuple):
    canvas: tuple[int, int]  # width, height: what the network sees
    size: tuple[int, int]  # the part of the canvas that the window fills
    border: int  # the canvas's pixels above that part, and to its left
    window: Window  # of the slide
    core: Floats  # [4] of the slide: a grain with its middle here is whole in the window

    def read(self, slide: Slide) -> Pixels:
        part = slide.read(self.window, self.size)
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
        return np.all((middles >= self.core[:2]) & (middles <= self.core[2:]), axis=-1)


_Piece = tuple[Field, Tile, Pixels]


class Tiling:
    def __init__(self, config: Config, info: RunInfo) -> None:
        assert config.input.scale
        assert config.input.crop
        self.scale = config.input.scale
        # In training, a slide's edge shows as plain background, and only a crop's as the canvas's.
        # With a border, the network treats grains that the slide's edge cuts as the labels did.
        self.border = config.detect.border
        # Mirrored views need anchors that lie symmetrically on the canvas.
        self._cell = max(32, config.model.strides[-1] if config.detect.views > 1 else 0)
        self._margin = 0.6 * info.largest_grain * self.scale + 2 * SLACK
        side = max(TILE_SIDE, 6 * self._margin)
        self.large = self.canvas_for([max(side, crop) for crop in config.input.crop])
        usual = self.canvas_for(scaled_size(info.image_sizes[0], self.scale))
        self.usual = usual if math.prod(usual) <= 2 * math.prod(self.large) else self.large

    def canvas_for(self, size: "tuple[int, int] | list[float]") -> tuple[int, int]:
        cells = (math.ceil((side + 2 * self.border) / self._cell) for side in size)
        width, height = (self._cell * count for count in cells)
        return width, height

    def tiles(self, field: Field) -> Iterator[Tile]:
        scale = self.scale / field.scale
        region = np.array(field.region or (0, 0, *field.slide.size))
        margin = math.ceil(self._margin / scale)
        low = np.maximum(region[:2] - margin, 0)
        high = np.minimum(region[2:] + margin, field.slide.size)
        needed = self.canvas_for(scaled_size(tuple((high - low).tolist()), scale))
        canvas = self.usual if np.less_equal(needed, self.usual).all() else self.large
        reach = (np.array(canvas) - 2 * self.border + 0.49) / scale
        columns, rows = (
            _spans(low[axis], high[axis], reach[axis], margin, region[axis::2]) for axis in (0, 1)
        )
        slack = SLACK / scale * np.array([-1, -1, 1, 1])
        for top, bottom, core_top, core_bottom in rows:
            for left, right, core_left, core_right in columns:
                size = scaled_size((right - left, bottom - top), scale)
                core = np.array([core_left, core_top, core_right, core_bottom]) + slack
                yield Tile(canvas, size, self.border, (left, top, right, bottom), core)


def search(
    fields: Iterable[Field], tiling: Tiling, detect: Callable[[Pixels], Guesses], batch_pixels: int
) -> Iterator[tuple[Field, Guesses | InputError]]:
    """Each field in turn, with its tiles' guesses in its own pixels, or why it cannot be read.

    `detect` takes tiles [B, H, W, 3] and gives guesses [B, D], the highest score first.
    """
    errors: dict[Field, InputError] = {}

    def pieces() -> Iterator[_Piece]:
        for field in fields:
            for tile in tiling.tiles(field):
                try:
                    yield field, tile, tile.read(field.slide)
                except InputError as error:
                    errors[field] = error
                    yield field, tile, np.zeros((*tile.canvas[::-1], 3), np.uint8)
                    break

    results = _in_batches(pieces(), detect, batch_pixels)
    for field, own in itertools.groupby(results, lambda pair: pair[0]):
        joined = Guesses.joined([found for _, found in own])
        yield field, errors.pop(field, joined)


def _in_batches(
    pieces: Iterator[_Piece], detect: Callable[[Pixels], Guesses], batch_pixels: int
) -> Iterator[tuple[Field, Guesses]]:
    """The device works on one batch while the host reads the next and uses the last."""
    running = None
    for canvas, alike in itertools.groupby(pieces, lambda piece: piece[1].canvas):
        size = int(np.clip(batch_pixels // math.prod(canvas), 1, MAX_BATCH))
        while batch := list(itertools.islice(alike, size)):
            started = batch, detect(np.stack([batch[n % len(batch)][2] for n in range(size)]))
            yield from _owned(*running) if running else ()
            running = started
    yield from _owned(*running) if running else ()


def _owned(batch: list[_Piece], outputs: Guesses) -> Iterator[tuple[Field, Guesses]]:
    outputs = Guesses(*(None if array is None else np.asarray(array) for array in outputs))
    for row, (field, tile, _) in enumerate(batch):
        found = outputs.at(row)
        if found.class_scores[-1] > 0.5:
            field.warnings.add(CROWDED)
        found = found.at(found.class_scores > 0)
        boxes = tile.to_slide(found.boxes)
        found = found._replace(
            boxes=boxes, sigmas=found.sigmas * tile.factors, is_cut=touches_edge(boxes, tile.window)
        )
        yield field, found.at(tile.owns(boxes) & (sizes(boxes) > 0.5).all(axis=1))


def _spans(
    low: int, high: int, reach: float, margin: int, owned: np.ndarray
) -> list[tuple[int, int, float, float]]:
    """Along one axis, each window and its core. Windows overlap by two margins or more."""
    length = min(int(reach), int(high - low))
    count = 1 + math.ceil((high - low - length) / max(1, length - 2 * margin))
    starts = np.linspace(low, high - length, count).round().astype(int)
    seams = [owned[0], *((starts[1:] + starts[:-1] + length) / 2).clip(*owned), owned[1]]
    return [(s, s + length, seams[n], seams[n + 1]) for n, s in enumerate(starts.tolist())]
