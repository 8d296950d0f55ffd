"""Images to detect in, which may be far larger than memory and are then read part by part."""

import math
from collections.abc import Iterator, Sequence
from typing import Protocol

import cv2
import numpy as np

from pollen_jax.data.images.frames import ImageFiles, fuse, reading, resized_to, scaled_size
from pollen_jax.data.images.recordings import Window
from pollen_jax.structures import LabelledImage, Pixels
from pollen_jax.threads import in_threads

WHOLE_PIXELS = 25_000_000  # An image of more is read in parts, where its format allows.


class Slide(Protocol):
    size: tuple[int, int]  # width, height
    microns_per_pixel: float | None
    warnings: tuple[str, ...]  # reasons not to trust what is read

    def read(self, window: Window, size: tuple[int, int]) -> Pixels:
        """A window that lies within the slide, scaled to `size`."""


def as_slides(images: Sequence[LabelledImage]) -> Iterator[Slide]:
    """In order, read a few ahead."""
    return in_threads(
        lambda image: WholeImage(image.picture.read(), image.microns_per_pixel), images
    )


def open_slide(files: ImageFiles, plane: int | None = None) -> Slide:
    """One focal plane, or all of them fused."""
    recording = files.recording()
    series = recording.series
    can_be_parted = series.in_parts and series.orientation == 1 and len(files.paths) == 1
    if can_be_parted and math.prod(series.size) > WHOLE_PIXELS:
        return LargeSlide(files, plane)
    return WholeImage(files.read(plane), series.microns_per_pixel, recording.warnings)


def shrunk(slide: Slide, window: Window, scale: float) -> Pixels:
    """To look at. Down to a half, interpolating looks as good as averaging, and is far faster."""
    whole = window[2] - window[0], window[3] - window[1]
    size = scaled_size(whole, scale)
    if scale <= 0.5:
        return slide.read(window, size)
    return np.asarray(cv2.resize(slide.read(window, whole), size), np.uint8)


class WholeImage:
    def __init__(
        self, pixels: Pixels, microns_per_pixel: float | None = None, warnings: tuple[str, ...] = ()
    ) -> None:
        self.pixels, self.size = pixels, (pixels.shape[1], pixels.shape[0])
        self.microns_per_pixel, self.warnings = microns_per_pixel, warnings

    def read(self, window: Window, size: tuple[int, int]) -> Pixels:
        x1, y1, x2, y2 = window
        return resized_to(self.pixels[y1:y2, x1:x2], size)


class LargeSlide:
    """Decodes only what a window touches, and fuses its focal planes."""

    def __init__(self, files: ImageFiles, plane: int | None = None) -> None:
        self._path, self._recording, self._tones = files.paths[0], files.recording(), files.tones()
        series, self.warnings = self._recording.series, self._recording.warnings
        self.size, self.microns_per_pixel = series.size, series.microns_per_pixel
        self._planes = files.planes_in() if plane is None else [files.planes_in()[plane]]

    def read(self, window: Window, size: tuple[int, int]) -> Pixels:
        shrink = max(1, (window[2] - window[0]) / size[0])
        with reading(self._path):
            fused = fuse(self._recording.read(plane, window, shrink) for plane in self._planes)
        return resized_to(self._tones.to_8_bits(fused), size)
