"""Pictures of images with their boxes."""

import colorsys
import functools
import importlib.util
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pollen_jax.structures import Detections, Pixels

TILE = 128
MAX_PICTURE_SIDE = 2048
_GOLDEN_TURN = 0.618034  # steps round the colour wheel that keep neighbours apart
_LINE = 16


def colour_of(taxon: str, taxa: Sequence[str]) -> tuple[int, int, int]:
    """Dark enough for white text. Anything but a taxon is grey."""
    if taxon not in taxa:
        return 90, 90, 90
    index = taxa.index(taxon)
    rgb = colorsys.hsv_to_rgb((0.58 + index * _GOLDEN_TURN) % 1, 0.85, (0.75, 0.55)[index // 8 % 2])
    return round(255 * rgb[0]), round(255 * rgb[1]), round(255 * rgb[2])


def with_boxes(pixels: Pixels, found: Detections, taxa: Sequence[str]) -> Image.Image:
    """Each box under its taxon and, where it has one, its score."""
    picture = Image.fromarray(pixels)
    picture.thumbnail((MAX_PICTURE_SIDE, MAX_PICTURE_SIDE))
    draw = ImageDraw.Draw(picture)
    boxes = found.boxes * picture.width / pixels.shape[1]
    for box, taxon in zip(boxes.tolist(), found.labels, strict=True):
        draw.rectangle(box, outline=colour_of(taxon, taxa), width=2)
    for (x, y, *_), taxon, score in zip(boxes.tolist(), found.labels, found.scores, strict=True):
        text = taxon if math.isnan(score) else f"{taxon} {score:.2f}"
        width = _font(11).getlength(text) + 4
        x, y = max(0, min(x, picture.width - width)), max(0, y - 13)
        draw.rectangle((x, y, x + width, y + 13), fill=colour_of(taxon, taxa))
        draw.text((x + 2, y), text, fill="white", font=_font(11))
    return picture


def with_counts(picture: Image.Image, counts: dict[str, int]) -> Image.Image:
    """The picture above its counts."""
    lines = [f"Grains: {sum(counts.values())}."]
    for entry in (f"  {taxon} {count}" for taxon, count in counts.items()):
        if _font(12).getlength(lines[-1] + entry) > picture.width - 8:
            lines.append(entry.strip())
        else:
            lines[-1] += f" {entry}"
    sheet = Image.new("RGB", (picture.width, picture.height + _LINE * len(lines) + 6), "white")
    sheet.paste(picture)
    for row, line in enumerate(lines):
        ImageDraw.Draw(sheet).text((4, picture.height + 3 + _LINE * row), line, "black", _font(12))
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
    size = max(across * min(columns, len(tiles)), math.ceil(_font(14).getlength(title)) + 4) + 4
    sheet = Image.new("RGB", (size, top + down * math.ceil(len(tiles) / columns)), "white")
    draw = ImageDraw.Draw(sheet)
    draw.text((4, 6), title, "black", _font(14))
    for index, (pixels, caption) in enumerate(tiles):
        x, y = 4 + across * (index % columns), top + down * (index // columns)
        sheet.paste(Image.fromarray(pixels), (x, y))
        while _font(10).getlength(caption) > width:
            caption = "…" + caption[2:]
        draw.text((x, y + height + 1), caption, "black", _font(10))
    return sheet


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's, which has Greek and Cyrillic, found without the time that loading it takes."""
    package = importlib.util.find_spec("matplotlib")
    assert package is not None
    return ImageFont.truetype(
        Path(str(package.origin)).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size
    )
