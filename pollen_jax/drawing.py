"""Pictures of images with their boxes."""

import colorsys
import functools
import io
import itertools
import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pollen_jax.detections import Detections
from pollen_jax.files import replacing
from pollen_jax.fonts import legible
from pollen_jax.structures import Floats, Pixels

DRAWN_BY_US = b"Drawn by pollen-jax"  # the comment that tells our drawings from slides
TILE = 128
MAX_PICTURE_SIDE = 2048
_GOLDEN_TURN = 0.618034  # steps round the colour wheel that keep neighbours apart
_LINE, _LABEL, _WIDEST_LABEL = 16, 13, 160


def save_jpeg(picture: Image.Image, path: Path, quality: int = 90, is_slide: bool = False) -> None:
    """Write it whole, or raise. Anything but a slide is marked as our drawing."""
    content = io.BytesIO()  # Given a file, Pillow overlooks a write that a full disk cuts short.
    picture.save(content, "JPEG", quality=quality, comment=b"" if is_slide else DRAWN_BY_US)
    with replacing(path) as draft:
        draft.write_bytes(content.getbuffer())


def colour_of(taxon: str, taxa: Sequence[str]) -> tuple[int, int, int]:
    """Dark enough for white text. Anything but a taxon is grey."""
    if taxon not in taxa:
        return 90, 90, 90
    index = taxa.index(taxon)
    rgb = colorsys.hsv_to_rgb((0.58 + index * _GOLDEN_TURN) % 1, 0.85, (0.75, 0.55)[index // 8 % 2])
    return round(255 * rgb[0]), round(255 * rgb[1]), round(255 * rgb[2])


def veiled(pixels: Pixels, rings: Sequence[Floats]) -> Pixels:
    """Greyed within these outlines [N, 2], of which one inside another is a hole."""
    if not rings:
        return pixels
    grey = cv2.fillPoly(pixels.copy(), [ring.round().astype(np.int32) for ring in rings], (90,) * 3)
    return np.asarray(cv2.addWeighted(pixels, 0.5, grey, 0.5, 0))


def with_boxes(pixels: Pixels, found: Detections, taxa: Sequence[str]) -> Image.Image:
    """Each box in its taxon's colour, with its name and score wherever those hide no grain."""
    scale = min(1, MAX_PICTURE_SIDE / max(pixels.shape))
    size = [max(1, round(side * scale)) for side in pixels.shape[1::-1]]
    picture = Image.fromarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))
    draw, taken = ImageDraw.Draw(picture), np.zeros(picture.size[::-1], bool)
    boxes = (found.boxes * picture.width / pixels.shape[1]).round().astype(int).clip(min=0).tolist()
    for (x1, y1, x2, y2), taxon in zip(boxes, found.labels, strict=True):
        draw.rectangle((x1, y1, x2, y2), outline=colour_of(taxon, taxa), width=2)
        taken[y1:y2, x1:x2] = True
    for (x1, y1, x2, y2), taxon, score in zip(boxes, found.labels, found.scores, strict=True):
        name = _fitted(taxon, 11, _WIDEST_LABEL)
        number = "" if math.isnan(score) else f" {score:.2f}"
        name_width = math.ceil(_width(name, 11))
        width = name_width + math.ceil(_width(number, 11)) + 4
        lefts = (max(0, min(x, picture.width - width)) for x in (x1, x2 - width))
        for x, y in itertools.product(lefts, (y1 - _LABEL, y2)):
            if 0 <= y <= picture.height - _LABEL and not taken[y : y + _LABEL, x : x + width].any():
                taken[y : y + _LABEL, x : x + width] = True
                draw.rectangle((x, y, x + width, y + _LABEL), fill=colour_of(taxon, taxa))
                _write(draw, (x + 2, y), name, 11, "white")
                _write(draw, (x + 2 + name_width, y), number, 11, "white")
                break
    return picture


def with_counts(picture: Image.Image, counts: dict[str, int], taxa: Sequence[str]) -> Image.Image:
    """The picture above its counts, which are also the key to its colours."""
    title = f"Grains: {sum(counts.values())}."
    x, y, entries = _width(title, 12) + 14, picture.height + 3, []
    for taxon, count in counts.items():
        text = _fitted(f"{taxon} {count}", 12, picture.width - 22)
        width = _width(text, 12) + 24
        x, y = (4, y + _LINE) if x + width > picture.width + 6 else (x, y)
        entries.append((x, y, text, colour_of(taxon, taxa)))
        x += width
    sheet = Image.new("RGB", (picture.width, y + _LINE + 3), "white")
    sheet.paste(picture)
    draw = ImageDraw.Draw(sheet)
    _write(draw, (4, picture.height + 3), title, 12)
    for x, y, text, colour in entries:
        draw.rectangle((x, y + 2, x + 10, y + 12), fill=colour)
        _write(draw, (x + 14, y), text, 12)
    return sheet


def cut_out(pixels: Pixels, box: Sequence[float]) -> Pixels:
    """A square tile around a box, which is drawn in."""
    x1, y1, x2, y2 = box
    side = math.ceil(1.4 * max(x2 - x1, y2 - y1, 8))
    left, top = round((x1 + x2 - side) / 2), round((y1 + y2 - side) / 2)
    tile = Image.new("RGB", (side, side), "white")
    part = pixels[max(top, 0) : top + side, max(left, 0) : left + side]
    tile.paste(Image.fromarray(part), (max(-left, 0), max(-top, 0)))
    tile = tile.resize((TILE, TILE))
    outline = (np.array(box) - (left, top, left, top)) * TILE / side
    ImageDraw.Draw(tile).rectangle(outline.tolist(), outline=(220, 50, 30))
    return np.asarray(tile)


def contact_sheet(
    tiles: Sequence[tuple[Pixels, str]], title: str, columns: int = 10
) -> Image.Image:
    """Equal tiles in rows, each above the end of its caption."""
    height, width = tiles[0][0].shape[:2]
    across, down, top = width + 4, height + _LINE + 4, 30
    size = max(across * min(columns, len(tiles)), math.ceil(_width(title, 14)) + 4) + 4
    sheet = Image.new("RGB", (size, top + down * math.ceil(len(tiles) / columns)), "white")
    draw = ImageDraw.Draw(sheet)
    _write(draw, (4, 6), title, 14)
    for index, (pixels, caption) in enumerate(tiles):
        x, y = 4 + across * (index % columns), top + down * (index // columns)
        sheet.paste(Image.fromarray(pixels), (x, y))
        _write(draw, (x, y + height + 1), _fitted(caption, 10, width), 10)
    return sheet


def _write(
    draw: ImageDraw.ImageDraw,
    place: tuple[float, float],
    text: str,
    size: int,
    colour: str = "black",
) -> None:
    shown, file = legible(text)
    draw.text(place, shown, colour, _font(file, size))


@functools.lru_cache(4096)
def _width(text: str, size: int) -> float:
    shown, file = legible(text)
    return _font(file, size).getlength(shown)


def _fitted(text: str, size: int, width: float) -> str:
    """Its end, if all of it is too wide."""
    text = text if len(text) <= width else f"…{text[-int(width) :]}"
    while len(text) > 2 and _width(text, size) > width:
        text = "…" + text[2:]
    return text


_font = functools.cache(ImageFont.truetype)
