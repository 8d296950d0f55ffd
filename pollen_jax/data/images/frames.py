"""The one way in which a file becomes pixels, for training, evaluation and prediction alike."""

import contextlib
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from pollen_jax.errors import InputError
from pollen_jax.structures import Floats, Pixels

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp"}
)
MAX_PIXELS = 160_000_000  # of one plane; Pillow's own guard stands just above
MAX_PLANES = 500
SHARPNESS_RADIUS = 4.0  # pixels over which a plane's sharpness is judged

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")  # whatever the file's name says
_DEPTHS = (8, 10, 12, 14, 16)


@dataclass(frozen=True)
class ImageFiles:
    """One field of view on disk: a file, or one file for each focal plane."""

    paths: tuple[Path, ...]

    def read(self) -> Pixels:
        return to_8_bits(fuse(self._planes()))

    def encoded(self) -> bytes:
        with _opened(self.paths[0]) as image:
            plain = (
                image.format in ("JPEG", "PNG")
                and image.mode == "RGB"
                and not _has_deep_colour(image)
                and _orientation(image) == 1
            )
        if plain and len(self.paths) == 1:
            return self.paths[0].read_bytes()
        return encode_png(self.read())

    def size(self) -> tuple[int, int]:
        """Width and height as shown, without decoding."""
        with _opened(self.paths[0]) as image:
            # Pillow reports a TIFF's size already turned.
            turned = _orientation(image) > 4 and image.format != "TIFF"
            return (image.height, image.width) if turned else image.size

    def plane_count(self) -> int:
        count = 0
        for path in self.paths:
            with _opened(path) as image:
                count += len(_focal_pages(image))
        return count

    def _planes(self) -> Iterator[np.ndarray]:
        shape = None
        for path in self.paths:
            with _opened(path) as image:
                for page in _focal_pages(image):
                    image.seek(page)
                    plane = _colours(image, path, page)
                    if (shape := shape or plane.shape) != plane.shape:
                        raise InputError(
                            f"{path} differs in size from {self.paths[0].name}, so they are not "
                            "planes of one focus stack. Check --stack-pattern."
                        )
                    yield plane


def is_image(path: PurePath) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def decode(encoded: bytes) -> Pixels:
    """The pixels of what `Picture.encoded` gave."""
    return np.asarray(Image.open(io.BytesIO(encoded), formats=_FORMATS))


def encode_png(pixels: Pixels) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def resized(pixels: Pixels, scale: float) -> tuple[Pixels, Floats]:
    """The scaled image, and the exact factors [4] that take a box along."""
    before = pixels.shape[1], pixels.shape[0]
    after = scaled_size(before, scale)
    return resized_to(pixels, after), np.tile(np.divide(after, before), 2)


def scaled_size(size: tuple[int, int], scale: float) -> tuple[int, int]:
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def resized_to(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    if size == pixels.shape[1::-1]:
        return pixels
    shrinks = size[0] * size[1] < pixels.shape[0] * pixels.shape[1]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def background_colour(pixels: Pixels) -> Floats:
    """The median colour [3]. Padding takes it, so that an image's edge looks like more slide."""
    step = max(1, min(pixels.shape[:2]) // 32)
    return np.median(pixels[::step, ::step].reshape(-1, 3), axis=0).round()


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    too_large = InputError(
        f"{path} has more than {MAX_PIXELS // 10**6} megapixels. Cut it into smaller images or, to "
        "predict, save it as a tiled TIFF."
    )
    try:
        with Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise too_large from error
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file.") from error
    except (OSError, ValueError, SyntaxError, EOFError, TypeError, cv2.error) as error:
        raise InputError(
            f"{path} cannot be read as an image ({error}). Copy it again, or remove it."
        ) from error


def _focal_pages(image: Image.Image) -> list[int]:
    """A TIFF's pages of full size. Smaller ones are thumbnails, as are a JPEG's further frames."""
    if image.format != "TIFF":
        return [0]
    sizes: list[tuple[int, int]] = []
    with contextlib.suppress(EOFError):
        while len(sizes) <= MAX_PLANES:
            image.seek(len(sizes))
            sizes.append(image.size)
    if len(sizes) > MAX_PLANES:
        raise ValueError(f"it has more than {MAX_PLANES} pages")
    full = max(sizes, key=lambda size: size[0] * size[1])
    if full[0] * full[1] > MAX_PIXELS:
        raise Image.DecompressionBombError
    if any(size != full and size[0] * size[1] > 0.3 * full[0] * full[1] for size in sizes):
        raise ValueError("its pages differ in size, so they are no focus stack")
    return [page for page, size in enumerate(sizes) if size == full]


def _orientation(image: Image.Image) -> int:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def _has_deep_colour(image: Any) -> bool:
    """Ask before anything loads the pixels, as reading a PNG's orientation does."""
    return (
        image.mode in ("RGB", "RGBA")
        and any(";16" in str(tile[3]) for tile in image.tile)
        and (image.format != "BMP")
    )


def _colours(image: Image.Image, path: Path, page: int) -> np.ndarray:
    """One plane as shown, [H, W, 3], at the depth that the file has."""
    if _has_deep_colour(image):
        # Pillow would keep only the high byte, which leaves 12-bit data black.
        content = np.fromfile(path, np.uint8)
        flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR
        read, planes = cv2.imdecodemulti(content, flags, range=(page, page + 1))
        if not read:
            raise ValueError("its pixel data is damaged")
        return planes[0][..., ::-1]
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        return np.repeat(np.nan_to_num(np.asarray(image))[..., None], 3, axis=-1)
    if image.has_transparency_data:
        image = image.convert("RGBA")
        if image.getchannel("A").getbbox():  # some cameras leave a fourth channel all zero
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return np.asarray(image.convert("RGB"))


def to_8_bits(pixels: np.ndarray, brightest: float | None = None) -> Pixels:
    """Scale by the camera's likely range rather than stretch, so that a blank slide stays blank.

    For a part of an image, give the `brightest` value of the whole.
    """
    if pixels.dtype == np.uint8:
        return pixels
    top = float(pixels.max()) if brightest is None else brightest
    if pixels.dtype.kind == "f" and top <= 1.5:
        white = 1.0
    else:
        white = next((2.0**bits - 1 for bits in _DEPTHS if top < 2**bits), top)
    return (pixels * np.float32(255 / white)).round().clip(0, 255).astype(np.uint8)


def fuse(planes: Iterable[np.ndarray]) -> np.ndarray:
    """Take each pixel from the plane that is sharpest around it, holding two planes at a time."""
    planes = iter(planes)
    fused, best = next(planes), None
    for plane in planes:
        best = _sharpness(fused) if best is None else best
        sharpness = _sharpness(plane)
        fused = np.where((sharpness > best)[..., None], plane, fused)
        best = np.maximum(best, sharpness)
    return fused


def _sharpness(plane: np.ndarray) -> np.ndarray:
    grey = cv2.GaussianBlur(plane.sum(axis=-1, dtype=np.float32), (0, 0), 1.0)  # less sensor noise
    return cv2.GaussianBlur(cv2.Laplacian(grey, cv2.CV_32F) ** 2, (0, 0), SHARPNESS_RADIUS)
