"""An image file, small enough to be shown."""

import functools
import threading
from pathlib import Path

from pollen_jax.data.images.frames import ImageFiles, encode_jpeg
from pollen_jax.data.images.slides import open_slide, shrunk

SMALL, LARGE = 240, 1600  # pixels, of the longer side
_decoding = threading.Semaphore(2)  # A screen asks for many at once, and each is decoded whole.


def thumbnail(path: Path, is_large: bool) -> bytes:
    return overview(path, LARGE)[0] if is_large else _small(path, path.stat().st_mtime_ns)


@functools.lru_cache(2000)
def _small(path: Path, written: int) -> bytes:
    return overview(path, SMALL)[0]


def overview(path: Path, side: int) -> tuple[bytes, tuple[int, int]]:
    """A JPEG, and the size of the whole image."""
    with _decoding:
        slide = open_slide(ImageFiles((path,)))
        pixels = shrunk(slide, (0, 0, *slide.size), min(1, side / max(slide.size)))
    return encode_jpeg(pixels, 85), slide.size
