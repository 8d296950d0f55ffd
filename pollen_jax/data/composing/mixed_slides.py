"""Mixed slides from the grains of pure ones, on which a background no longer gives a taxon away."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from pollen_jax.console import tracked
from pollen_jax.data.composing.clutter import Rng, litter, log_uniform
from pollen_jax.data.composing.sprites import Sprite, backdrop, cut_out, lay
from pollen_jax.data.images.frames import ImageFiles, encode_png
from pollen_jax.drawing import save_jpeg
from pollen_jax.ops.boxes import centres, share_inside, sizes
from pollen_jax.ops.suppression import touches_edge
from pollen_jax.structures import Box, Floats, LabelledImage, LabelledSet, Picture, Pixels, corners
from pollen_jax.threads import in_threads

# For each split: how often a grain is laid, the least for one taxon, and the most for all.
PLACINGS = {"train": (2, 80, 6000), "val": (1, 15, 600)}
MOST_PIXELS = 500_000_000  # of one split's slides, which take about a minute
MOST_COVERED = 0.1  # of its box by others, for a grain to be cut out of its field
GRAINS_ACROSS, MOST_ON_SLIDE = 5, 16
TOUCHING_SHARE = 0.3
TIGHT = 0.1  # A picture is tight if it ends within this share of its grain's width.
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 98, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, 0x111111)


class _Patch(NamedTuple):
    """A grain with a rim of its background. It is kept encoded, to save memory."""

    jpeg: np.ndarray
    box: Floats  # [4] within it
    taxon: str

    def cut_out(self) -> tuple[Sprite, Floats]:
        return cut_out(np.asarray(cv2.imdecode(self.jpeg, cv2.IMREAD_COLOR)), self.box)


def mixed_slides(data: LabelledSet, folder: Path, seed: int) -> tuple[LabelledImage, ...]:
    """Each split's slides hold only its own grains. They are written into `folder`."""
    images = []
    sides = sizes(corners([box for i in data.part("train").images for box in i.grains])).max(axis=1)
    diameter = data.part("train").median_grain_size()
    side = math.ceil(max(GRAINS_ACROSS * diameter, 2 * float(np.quantile(sides, 0.99))))
    for number, split in enumerate(PLACINGS):
        rng = np.random.default_rng([seed, number])
        patches = _patches(data.part(split), PLACINGS[split][2] // len(data.taxa) + 1, seed)
        if not patches:
            continue
        plans = list(_planned(_queue(patches, PLACINGS[split], rng), side, rng))
        plans = plans[: max(20, MOST_PIXELS // side**2)]
        paths = [folder / f"mixed-{split}-{n:04d}.jpg" for n in range(len(plans))]
        jobs = [
            _Slide(path, plan, patches[rng.integers(len(patches))], side, diameter, own)
            for path, plan, own in zip(paths, plans, rng.spawn(len(plans)), strict=True)
        ]
        drawn = tracked(in_threads(_Slide.drawn, jobs), len(jobs), "Composing slides")
        images += [replace(image, split=split) for image in drawn]
    return tuple(images)


def _patches(part: LabelledSet, per_taxon: int, seed: int) -> list[_Patch]:
    def of_image(image: LabelledImage) -> list[_Patch]:
        pixels, patches = image.picture.read(), []
        for box, edges in zip(image.grains, corners(image.grains), strict=True):
            rim = 3 + 0.1 * sizes(edges).max()
            x1, y1, x2, y2 = (edges + rim * np.array([-1, -1, 1, 1])).clip(min=0).astype(int)
            jpeg = cv2.imencode(".jpg", pixels[y1:y2, x1:x2], _JPEG)[1]
            patches.append(_Patch(jpeg, edges - (x1, y1, x1, y1), box.taxon))
        return patches

    if part.labels_from != "pictures":
        part = replace(part, images=tuple(map(_with_free_grains, part.images)))
    images = part.sample_of_grains(per_taxon, seed)
    return [patch for patches in in_threads(of_image, images) for patch in patches]


def _with_free_grains(image: LabelledImage) -> LabelledImage:
    boxes = corners(image.boxes)
    covered = share_inside(boxes[:, None], boxes).sum(axis=1) - 1
    is_cut: np.ndarray = touches_edge(boxes, np.array([0, 0, *image.size]))
    is_free = (covered < MOST_COVERED) & ~is_cut
    return replace(image, boxes=tuple(b for b, ok in zip(image.boxes, is_free, strict=True) if ok))


def _queue(patches: list[_Patch], placings: tuple[int, int, int], rng: Rng) -> list[_Patch]:
    each, least, most = placings
    by_taxon: dict[str, list[int]] = {}
    for index, patch in enumerate(patches):
        by_taxon.setdefault(patch.taxon, []).append(index)
    fair = most // len(by_taxon) + 1
    indices = [np.resize(own, min(max(each * len(own), least), fair)) for own in by_taxon.values()]
    return [patches[index] for index in rng.permutation(np.concatenate(indices))]


_Plan = list[tuple[_Patch, Floats]]  # each grain of a slide, with its middle


def _planned(queue: list[_Patch], side: int, rng: Rng) -> Iterator[_Plan]:
    while queue:
        plan: _Plan = []
        for _ in range(min(len(queue), int(rng.integers(1, MOST_ON_SLIDE + 1)))):
            if (middle := _free_place(queue[-1], plan, side, rng)) is None:
                break
            plan.append((queue.pop(), middle))
        yield plan


def _free_place(patch: _Patch, plan: _Plan, side: int, rng: Rng) -> Floats | None:
    """A middle at which the grain hides little of another, and lies mostly on the slide."""
    radius = min(float(sizes(patch.box).mean()), side) / 2
    radii = np.array([sizes(other.box).mean() / 2 for other, _ in plan])
    middles = np.reshape([middle for _, middle in plan], (-1, 2))
    for _ in range(20):
        middle = rng.uniform(radius / 2, side - radius / 2, 2)
        if plan and rng.random() < TOUCHING_SHARE:
            other, angle = rng.integers(len(plan)), rng.uniform(0, 2 * math.pi)
            step = (radius + radii[other]) * rng.uniform(0.85, 1.05)
            middle = middles[other] + step * np.array([math.cos(angle), math.sin(angle)])
        is_apart = np.linalg.norm(middles - middle, axis=1) >= 0.85 * (radius + radii)
        if is_apart.all() and (np.abs(middle - side / 2) <= (side - radius) / 2).all():
            return middle
    return None


class _Slide(NamedTuple):
    path: Path
    plan: _Plan
    background_from: _Patch  # the grain whose own background gives the colour
    side: int
    diameter: float
    rng: Rng

    def drawn(self) -> LabelledImage:
        size, rng = (self.side, self.side), self.rng
        empty = backdrop(size, self.background_from.cut_out()[1], rng)
        field, boxes = empty.copy(), []
        litter(field, self.diameter, log_uniform(0.3, 4, rng), rng)
        for patch, middle in self.plan:
            sprite, _ = patch.cut_out()
            corner = (middle - centres(sprite.box)).round()
            lay(field, sprite, corner, empty)
            x1, y1, x2, y2 = (sprite.box + np.tile(corner, 2)).clip(0, self.side).tolist()
            boxes.append(Box(x1, y1, x2, y2, patch.taxon, origin=self.path.name))
        field += rng.uniform(0, 2.5) * rng.standard_normal((*size, 1), np.float32)
        pixels = field.clip(0, 255).astype(np.uint8)
        save_jpeg(Image.fromarray(pixels), self.path, 94, is_slide=True)
        return LabelledImage(self.path.name, ImageFiles((self.path,)), tuple(boxes), size=size)


def on_plain_background(images: Sequence[LabelledImage]) -> list[LabelledImage]:
    """Pictures of one grain, each tight one with plain background around it, as on a slide."""
    return [_composited(image) if _is_tight(image) else image for image in images]


def _is_tight(image: LabelledImage) -> bool:
    if len(image.boxes) != 1:
        return False
    (box,) = corners(image.boxes)
    return bool(min(*box[:2], *(image.size - box[2:])) < TIGHT * sizes(box).max())


def _composited(image: LabelledImage) -> LabelledImage:
    (box,) = corners(image.boxes).round()
    margin = math.ceil(sizes(box).max() / 2)
    width, height = (sizes(box) + 2 * margin).astype(int).tolist()
    moved = Box(margin, margin, width - margin, height - margin, *image.boxes[0][4:])
    picture = _Composite(image.picture, box, (width, height))
    return replace(image, picture=picture, boxes=(moved,), size=(width, height))


@dataclass(frozen=True, eq=False)
class _Composite:
    picture: Picture
    box: Floats
    size: tuple[int, int]

    @property
    def microns_per_pixel(self) -> float | None:
        return self.picture.microns_per_pixel

    def read(self) -> Pixels:
        sprite, colour = cut_out(self.picture.read(), self.box)
        field = np.tile(colour.astype(np.float32), (*self.size[::-1], 1))
        lay(field, sprite, np.subtract(self.size, sprite.cover.shape[::-1]) / 2)
        return field.round().clip(0, 255).astype(np.uint8)

    def encoded(self) -> bytes:
        return encode_png(self.read())
