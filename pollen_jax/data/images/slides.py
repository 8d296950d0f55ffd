"""Images to detect in, which may be far larger than memory and are then read part by part."""

import functools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any, Protocol

import numpy as np
import tifffile
from PIL import Image

from pollen_jax.console import in_threads
from pollen_jax.data.images.frames import (
    MAX_PIXELS,
    ImageFiles,
    fuse,
    is_image,
    resized_to,
    to_8_bits,
)
from pollen_jax.errors import InputError, needs_extra
from pollen_jax.structures import LabelledImage, Pixels

Window = tuple[int, int, int, int]  # x1, y1, x2, y2 in whole pixels

OPENSLIDE_SUFFIXES = (".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".vmu", ".bif", ".svslide", ".czi")
TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8")
WHOLE_PIXELS = 25_000_000  # a TIFF of more is read in parts
MAX_SLIDE_SIDE = 1_000_000
CACHE_BYTES = 256 << 20
PLAUSIBLE_MICRONS = (0.01, 10.0)  # beyond them stands a printer's or a screen's resolution


class Slide(Protocol):
    size: tuple[int, int]  # width, height
    microns_per_pixel: float | None
    warnings: tuple[str, ...]  # reasons not to trust what is read

    def read(self, window: Window, size: tuple[int, int]) -> Pixels:
        """A window that lies within the slide, scaled to `size`."""


def is_slide(path: PurePath) -> bool:
    return is_image(path) or path.suffix.lower() in (*OPENSLIDE_SUFFIXES, *TIFF_SUFFIXES)


def as_slides(images: Sequence[LabelledImage]) -> Iterator[Slide]:
    """In order, read a few ahead."""
    return in_threads(lambda image: WholeImage(image.picture.read()), images)


def open_slide(files: ImageFiles) -> Slide:
    path, microns = files.paths[0], None
    if len(files.paths) > 1 and not is_image(path):
        raise InputError(f"{path}: whole slides cannot be stacked. Leave out --stack-pattern.")
    if path.suffix.lower() in OPENSLIDE_SUFFIXES:
        return ScannerSlide(path)
    if path.suffix.lower() in TIFF_SUFFIXES:
        try:
            with tifffile.TiffFile(path) as tiff:
                microns = _microns_per_pixel(tiff)
                if len(files.paths) == 1 and TiffSlide.suits(tiff.pages.first):
                    return TiffSlide(path, tiff, microns)
        except InputError:
            raise
        except Exception as error:  # a damaged header can trip tifffile in any way
            raise _unreadable(path, error) from error
    return WholeImage(files.read(), microns)


class WholeImage:
    warnings: tuple[str, ...] = ()

    def __init__(self, pixels: Pixels, microns_per_pixel: float | None = None) -> None:
        self.pixels = pixels
        self.size = (pixels.shape[1], pixels.shape[0])
        self.microns_per_pixel = microns_per_pixel

    def read(self, window: Window, size: tuple[int, int]) -> Pixels:
        x1, y1, x2, y2 = window
        return resized_to(self.pixels[y1:y2, x1:x2], size)


class TiffSlide:
    """Decodes only the tiles or strips that a window touches, and fuses focal planes."""

    warnings: tuple[str, ...] = ()

    @staticmethod
    def suits(page: Any) -> bool:
        kinds = tifffile.PHOTOMETRIC
        return bool(
            page.imagewidth * page.imagelength > WHOLE_PIXELS
            and page.photometric in (kinds.MINISBLACK, kinds.RGB, kinds.YCBCR)
            and page.shaped[:2] == (1, 1)  # colours interleaved, and no depth within a page
            and page.tags.valueof("Orientation", 1) == 1
        )

    def __init__(
        self, path: Path, tiff: tifffile.TiffFile, microns_per_pixel: float | None
    ) -> None:
        self._path, self.microns_per_pixel = path, microns_per_pixel
        first = tiff.pages.first
        self.size = (first.imagewidth, first.imagelength)
        segment_pixels = math.prod(first.chunks[:2])
        if max(self.size) > MAX_SLIDE_SIDE or (segment_pixels > MAX_PIXELS and not first.is_final):
            raise InputError(
                f"{path} is too large: a slide may be {MAX_SLIDE_SIDE:,} pixels a side, in tiles "
                f"of {MAX_PIXELS // 10**6} megapixels at most. Save it as a tiled TIFF."
            )
        by_shape: dict[tuple[int, ...], list[Any]] = {}
        for page in _pages(tiff):
            by_shape.setdefault(page.shaped, []).append(page)
        # A pyramid's levels have the slide's proportions and planes; its label photograph has not.
        self._levels = [
            planes
            for (_, _, height, width, _), planes in by_shape.items()
            if len(planes) == len(by_shape[first.shaped])
            and (planes[0] is first or planes[0].is_tiled)
            and abs(width * self.size[1] / self.size[0] - height) < 2
        ]
        segments = CACHE_BYTES // (
            segment_pixels * first.samplesperpixel * first.bitspersample // 8
        )
        self._segment = functools.lru_cache(max(1, segments))(self._decode)
        self._brightest = None if first.dtype == np.uint8 else self._sampled_maximum(first)

    def read(self, window: Window, size: tuple[int, int]) -> Pixels:
        wanted = self.size[0] * min(1, size[0] / (window[2] - window[0]))
        enough = [planes for planes in self._levels if planes[0].imagewidth >= wanted - 1]
        planes = min(enough, key=lambda planes: planes[0].imagewidth)
        factors = np.tile(np.divide((planes[0].imagewidth, planes[0].imagelength), self.size), 2)
        x1, y1, x2, y2 = np.multiply(window, factors).round().astype(int).tolist()
        window = (min(x1, x2 - 1), min(y1, y2 - 1), x2, y2)
        try:
            fused = fuse(self._window(page, window) for page in planes)
        except Exception as error:  # each codec raises its own
            raise _unreadable(self._path, error) from error
        return resized_to(to_8_bits(fused, self._brightest), size)

    def _window(self, page: Any, window: Window) -> np.ndarray:
        x1, y1, x2, y2 = window
        if page.is_final:  # stored as it is, perhaps as one enormous strip
            dtype = page.dtype.newbyteorder(page.parent.byteorder)
            whole = np.memmap(self._path, dtype, "r", page.dataoffsets[0], page.shaped[2:])
            part = whole[y1:y2, x1:x2].astype(page.dtype)
        else:
            height, width = page.chunks[:2]
            part = np.empty((y2 - y1, x2 - x1, page.samplesperpixel), page.dtype)
            for top in range(y1 - y1 % height, y2, height):
                for left in range(x1 - x1 % width, x2, width):
                    index = top // height * math.ceil(page.imagewidth / width) + left // width
                    y, x = max(top, y1), max(left, x1)
                    piece = self._segment(page, index)[y - top : y2 - top, x - left : x2 - left]
                    part[
                        y - y1 : y - y1 + height - (y - top), x - x1 : x - x1 + width - (x - left)
                    ] = piece
        return part[..., :3] if part.shape[-1] >= 3 else part[..., :1].repeat(3, axis=-1)

    def _decode(self, page: Any, index: int) -> np.ndarray:
        if not page.databytecounts[index]:  # scanners leave out the tiles of empty glass
            return np.full((*page.chunks[:2], page.samplesperpixel), 255, page.dtype)
        with self._path.open("rb") as file:
            file.seek(page.dataoffsets[index])
            content = file.read(page.databytecounts[index])
        return page.decode(content, index, jpegtables=page.jpegtables)[0][0]

    def _sampled_maximum(self, page: Any) -> float:
        xs, ys = (np.linspace(0, side - 1, 8).astype(int) for side in self.size)
        windows = [
            (x, y, min(x + 256, self.size[0]), min(y + 256, self.size[1])) for y in ys for x in xs
        ]
        return max(float(self._window(page, window).max()) for window in windows)


class ScannerSlide:
    """A slide scanner's own format, through OpenSlide."""

    warnings: tuple[str, ...] = (
        "If this scan has several focal planes, OpenSlide shows only one of them. To use all, "
        "export them as the pages of a tiled TIFF.",
    )

    def __init__(self, path: Path) -> None:
        with needs_extra("slides"):
            import openslide
        self._path = path
        try:
            self._slide = openslide.OpenSlide(path)
        except openslide.OpenSlideError as error:
            raise _unreadable(path, error) from error
        self.size = self._slide.dimensions
        self.microns_per_pixel = _plausible(self._slide.properties.get("openslide.mpp-x"))

    def read(self, window: Window, size: tuple[int, int]) -> Pixels:
        x1, y1, x2, y2 = window
        level = self._slide.get_best_level_for_downsample((x2 - x1) / size[0])
        shrink = self._slide.level_downsamples[level]
        extent = max(1, round((x2 - x1) / shrink)), max(1, round((y2 - y1) / shrink))
        try:
            part = self._slide.read_region((x1, y1), level, extent)
        except Exception as error:
            raise _unreadable(self._path, error) from error
        shown = Image.alpha_composite(Image.new("RGBA", part.size, "white"), part).convert("RGB")
        return resized_to(np.asarray(shown), size)


def _pages(tiff: tifffile.TiffFile) -> Iterator[Any]:
    """With their decoders made, which needs the file to be open still."""
    for page in tiff.pages:
        for each in (page, *(page.pages or ())):
            each = tiff.pages.first if each.offset == tiff.pages.first.offset else each.aspage()
            _ = each.decode, each.jpegtables
            yield each


def _microns_per_pixel(tiff: tifffile.TiffFile) -> float | None:
    """As OME, Aperio, ImageJ or plain TIFF state it."""
    page = tiff.pages.first
    text = page.description
    if stated := re.search(r'(?:PhysicalSizeX="|\|MPP = )([0-9.]+)', text):
        unit = re.search(r'PhysicalSizeXUnit="([^"]*)"', text)
        return _plausible(
            float(stated[1]) * {"nm": 1e-3, "mm": 1e3}.get(unit[1] if unit else "", 1)
        )
    if re.search(r"(?m)^unit=(um|µm|micron|\\u00B5m)", text):
        return _plausible(1 / page.resolution[0])
    microns = {2: 25_400, 3: 10_000, 4: 1_000, 5: 1}.get(page.resolutionunit)  # inch, cm, mm, µm
    return _plausible(microns / page.resolution[0]) if microns and page.resolution[0] else None


def _plausible(microns: float | str | None) -> float | None:
    low, high = PLAUSIBLE_MICRONS
    return float(microns) if microns and low <= float(microns) <= high else None


def _unreadable(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} cannot be read as an image ({error}). Copy it again, or remove it.")
