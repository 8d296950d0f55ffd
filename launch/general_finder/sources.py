"""The real material that the general finder learns from, one laboratory at a time.

docs/finding.md says where each folder comes from, and under which licence.
"""

import csv
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import skimage.data
from PIL import Image

from pollen_jax.data.composing.clutter import softened
from pollen_jax.data.composing.sprites import Sprite, cut_out
from pollen_jax.data.images.frames import resized
from pollen_jax.data.opening import open_data
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.ops.boxes import area, intersection, sizes
from pollen_jax.structures import Floats, LabelledImage, Pixels, corners

HELD_OUT_SCAN = "vos_003"  # of `stained`, on which the finder is scored
UNLABELLED_RIM = 45  # pixels of a tile of `stained`, in which some grains have no box
UNBOXED_BOXES = Path(__file__).with_name("unboxed_boxes.csv")  # model-labelled
LONGEST_SIDE, LARGEST_SPRITE = 1600, 160
WALL_CONTRAST = 0.35  # as a share of a grain's strongest
DEBRIS_CONTRAST, LEAST_DEBRIS = 0.09, 14  # in log brightness, and in pixels
# Each is CC0 or in the public domain.
PHOTOGRAPHS = ("astronaut", "brick", "camera", "chelsea", "coffee", "grass", "gravel", "text")


class Field(NamedTuple):
    pixels: Pixels
    grains: Floats  # [N, 4]
    ignored: Floats = np.zeros((0, 4))  # neither grain nor background


@dataclass
class Source:
    taxa: list[list[Sprite]] = field(default_factory=list)  # each taxon's cut-out grains
    debris: list[Sprite] = field(default_factory=list)
    fields: list[Field] = field(default_factory=list)


def gather(data: Path) -> dict[str, Source]:
    """`data` holds the folders grains23, maize, stained, unboxed, atlas and dark_field."""
    maize = [_field(i) for i in _images(data / "maize") if i.split == "train" and i.grains]
    stained = [_inner(_field(i)) for i in _images(data / "stained") if HELD_OUT_SCAN not in i.name]
    return {
        "grains23": Source(_by_taxon(i for i in _images(data / "grains23") if i.split == "train")),
        "maize": Source(fields=maize[::3]),  # Each field is there three times.
        "stained": _from_fields(stained),
        "pypollen": _from_fields(list(_unboxed(data / "unboxed", "pypollen"))),
        "ifar": _from_fields(list(_unboxed(data / "unboxed", "ifar"))),
        "atlas": Source([[_pictured(_read(p))] for p in sorted(data.glob("atlas/*.png"))]),
        "dark_field": Source(
            [
                [_glowing(_read(path)) for path in sorted(folder.glob("*.png"))]
                for folder in sorted(data.glob("dark_field/*/"))
            ]
        ),
    }


def photographs() -> list[Pixels]:
    """Of anything but pollen."""
    images = (Image.fromarray(getattr(skimage.data, name)()) for name in PHOTOGRAPHS)
    return [np.asarray(image.convert("RGB")) for image in images]


def _images(folder: Path) -> tuple[LabelledImage, ...]:
    with open_data(folder, DataOptions(), Problems()) as data:
        return data.images


def _read(path: Path) -> Pixels:
    return np.asarray(Image.open(path).convert("RGB"))


def _field(image: LabelledImage) -> Field:
    return Field(image.picture.read(), corners(image.grains))


def _inner(whole: Field) -> Field:
    """Of a tile of `stained`. Its shrivelled grains are too like debris to learn from."""
    rim, boxes = UNLABELLED_RIM, whole.grains - UNLABELLED_RIM
    is_plump = sizes(boxes).min(axis=1) > 0.6 * np.median(sizes(boxes))
    return Field(whole.pixels[rim:-rim, rim:-rim], boxes[is_plump], boxes[~is_plump])


def _unboxed(folder: Path, laboratory: str) -> Iterator[Field]:
    rows = defaultdict(list)
    for row in csv.DictReader(UNBOXED_BOXES.read_text("utf-8").splitlines()):
        rows[row["image"], row["role"]].append([float(row[k]) for k in ("x1", "y1", "x2", "y2")])
    for path in sorted(folder.glob(f"{laboratory}/*.jpg")):
        whole, name = _read(path), f"{laboratory}/{path.name}"
        pixels, factors = resized(whole, min(1, LONGEST_SIDE / max(whole.shape)))
        grains, ignored = (np.reshape(rows[name, role], (-1, 4)) for role in ("grain", "ignored"))
        yield Field(pixels, grains * factors, ignored * factors)


def _from_fields(fields: list[Field]) -> Source:
    grains = [[sprite for _, sprite in _whole_grains(each)] for each in fields]
    debris = [sprite for each in fields for sprite in _debris(each)]
    return Source([own for own in grains if own], debris, fields)


def _by_taxon(images: Iterable[LabelledImage]) -> list[list[Sprite]]:
    taxa = defaultdict(list)
    for image in images:
        for index, sprite in _whole_grains(_field(image)):
            taxa[image.grains[index].taxon].append(sprite)
    return list(taxa.values())


def _whole_grains(source: Field) -> Iterator[tuple[int, Sprite]]:
    """Those that touch neither another nor the image's edge, with their boxes' indices."""
    others = np.vstack([source.grains, source.ignored])
    for index, box in enumerate(source.grains):
        is_inside = box.min() > 1 and (box[2:] < np.subtract(source.pixels.shape[1::-1], 1)).all()
        if is_inside and np.count_nonzero(intersection(others, box)) == 1:
            pixels, factors = resized(source.pixels, min(1, LARGEST_SPRITE / sizes(box).max()))
            yield index, _tightened(cut_out(pixels, box * factors)[0])


def _pictured(pixels: Pixels) -> Sprite:
    box = np.tile(pixels.shape[1::-1], 2) * [0.03, 0.03, 0.97, 0.97]
    return _tightened(cut_out(pixels, box)[0])


def _tightened(grain: Sprite) -> Sprite:
    """`cut_out` keeps at least a disc, whose box is far too wide for a triangle that is turned."""
    contrast = softened(np.abs(np.log(grain.light)).max(axis=2), 0.6) * grain.cover
    is_wall = contrast > WALL_CONTRAST * np.quantile(contrast[grain.cover > 0], 0.95)
    hull = np.zeros_like(grain.cover)
    cv2.fillConvexPoly(hull, cv2.convexHull(cv2.findNonZero(np.uint8(is_wall))), (1,))
    tight = Sprite(grain.light, cv2.dilate(hull, np.ones((3, 3))) * grain.cover)
    # A wall that does not span the labelled box is faint on one side.
    return tight if (sizes(tight.box) > 0.8 * sizes(grain.box)).all() else grain


def _glowing(pixels: Pixels) -> Sprite:
    """A grain on black, as if it absorbed the light that it scatters."""
    cover = np.zeros(pixels.shape[:2], np.float32)
    lit = cv2.findNonZero((pixels.max(axis=2) > 12).astype(np.uint8))
    cv2.fillConvexPoly(cover, cv2.convexHull(lit), (1,))
    return Sprite(np.exp(-pixels.astype(np.float32) / 160), cover)


def _debris(source: Field) -> Iterator[Sprite]:
    """Whatever stands out from the background, and touches no box."""
    small = cv2.resize(source.pixels, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA)
    background = cv2.resize(cv2.medianBlur(small, 31), source.pixels.shape[1::-1])
    light = (source.pixels + np.float32(8)) / (background + np.float32(8))
    contrast = softened(np.abs(np.log(light)).max(axis=2), 1.5)
    _, parts, facts, _ = cv2.connectedComponentsWithStats(np.uint8(contrast > DEBRIS_CONTRAST))
    taken, rim = np.vstack([source.grains, source.ignored]), 6
    for number, (x, y, width, height, filled) in enumerate(facts[1:], start=1):
        box = np.array([x - rim, y - rim, x + width + rim, y + height + rim])
        is_inside = box.min() >= 0 and (box[2:] <= light.shape[1::-1]).all()
        if not is_inside or min(width, height) < LEAST_DEBRIS or intersection(taken, box).any():
            continue
        # A grain that the labels lack is as large as the others, and fills its box as a disc does.
        is_like_grain = (np.abs(np.log(width * height / area(source.grains))) < 0.7).any()
        if is_like_grain and filled > 0.68 * width * height:
            continue
        window = np.s_[box[1] : box[3], box[0] : box[2]]
        cover = (parts[window] == number).astype(np.float32)
        if (contrast[window] * cover).max() < 2 * DEBRIS_CONTRAST:
            continue
        fading = (3 * softened(cover, 2)).clip(max=1)
        yield Sprite(1 + (light[window] - 1) * fading[..., None], cover)
