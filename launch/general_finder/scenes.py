"""The general finder's training tiles, as varied in light, stain and crowding as we can draw."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from invented_grains import Taxon

from pollen_jax.data.composing.clutter import Rng, litter, log_uniform, noise, softened
from pollen_jax.data.composing.sprites import Sprite, backdrop, lay
from pollen_jax.ops.boxes import area, centres, sizes
from pollen_jax.structures import INDETERMINATE, Box, Floats, LabelledImage, Pixels, corners

SIDE = 160
DIAMETERS = (19, 76)  # of a tile's typical grain
WIDTHS = (13, 140)  # of any grain
LEAST_SHOWN = 0.4  # A grain with less of its box in the tile is neither learnt nor background.
STAINS = np.array(  # how much red, green and blue each absorbs
    [
        (0.25, 1.6, 0.7),  # fuchsin
        (0.45, 1.6, 0.5),  # fuchsin, towards violet
        (0.2, 1.3, 1.3),  # safranin
        (0.45, 0.8, 1.7),  # acetolysed or fresh
        (1.5, 1.2, 0.3),  # a blue stain
        (1.0, 1.0, 1.0),
    ],
    np.float32,
)
Tile = tuple[Pixels, list[Box]]
Drawer = Callable[[float], Sprite]  # from a width to a grain


@dataclass
class Material:
    grains: Sequence[Sequence[Sprite]]  # photographed ones, by taxon
    fields: Sequence[LabelledImage]  # real ones
    photographs: Sequence[Pixels]  # of anything but pollen

    def tile(self, rng: Rng) -> Tile:
        kinds = (self._slide, self._real_field, self._photograph, self._close_up)
        field, boxes = kinds[rng.choice(len(kinds), p=[0.78, 0.09, 0.09, 0.04])](rng)
        shown = boxes.clip(0, SIDE)
        labels = [
            Box(*box, INDETERMINATE, "grain" if share >= LEAST_SHOWN else "crowd")
            for box, share in zip(shown.tolist(), area(shown) / area(boxes), strict=True)
            if share > 0.02
        ]
        return _photographed(field, rng), labels

    def _slide(self, rng: Rng) -> tuple[Floats, Floats]:
        diameter, stain = log_uniform(*DIAMETERS, rng), _stain(rng)
        empty = backdrop((SIDE, SIDE), _light(stain, rng), rng)
        if rng.random() < 0.3:  # a grainy or streaked mounting medium
            grain = rng.uniform(0, 0.04) * noise(SIDE, log_uniform(2, 40, rng), rng)
            empty *= 1 + grain[..., None]
        field = empty.copy()
        litter(field, diameter, log_uniform(0.3, 6, rng), rng)

        mixed = rng.random() < 0.45
        taxa = [
            (self._taxon(stain, rng), diameter * math.exp(rng.normal(0, 0.4 * mixed)))
            for _ in range(4 if mixed else 1)
        ]
        crowding = log_uniform(0.06, 0.9, rng) * (rng.random() > 0.07)
        clustering, hides = rng.choice([0, 0.5, 0.9]), rng.random() < 0.6
        boxes = np.zeros((0, 4))
        for _ in range(min(40, rng.poisson(crowding * (SIDE / diameter) ** 2))):
            draw, width = taxa[rng.integers(len(taxa))]
            sprite = draw(np.clip(width * math.exp(rng.normal(0, 0.09)), *WIDTHS))
            if (middle := _place(sprite.box, boxes, clustering, rng)) is not None:
                corner = (middle - centres(sprite.box)).round()
                lay(field, sprite, corner, empty if hides else None)
                boxes = np.vstack([boxes, sprite.box + np.tile(corner, 2)])
        litter(field, diameter, 0.15, rng)
        if rng.random() < 0.08:  # dark field or fluorescence
            glow = np.abs(np.log(field.clip(min=1) / empty)).mean(axis=2, keepdims=True)
            field = rng.uniform(0, 60, 3) + np.tanh(1.5 * glow) * rng.uniform(60, 240, 3)
        if rng.random() < 0.12:
            boxes = _add_eyepiece_ring(field, boxes, rng)
        if rng.random() < 0.08:
            boxes = _add_scale_bar(field, boxes, rng)
        return field, boxes

    def _taxon(self, stain: Floats, rng: Rng) -> Drawer:
        invented = Taxon.invent(rng) if rng.random() < 0.45 else None
        photographed = self.grains[rng.integers(len(self.grains))]
        is_stained = invented or rng.random() < 0.7
        contrast = log_uniform(0.45, 1.4, rng)
        uptake = log_uniform(0.05, 1.0, rng) * (rng.random() < 0.7)
        relief = rng.uniform(0, 0.6)  # the share of the detail that is refraction, and so is grey

        def draw(width: float) -> Sprite:
            if invented:
                light, cover = invented.draw(width, rng)
            else:
                light, cover = _turned(photographed[rng.integers(len(photographed))], width, rng)
            density = -np.log(light.clip(min=0.02)) * contrast
            if is_stained:
                density = density.mean(axis=2, keepdims=True) * (relief + (1 - relief) * stain)
                density += uptake * rng.uniform(0.5, 1.3) * softened(cover, 0.6)[..., None] * stain
            if rng.random() < 0.2:
                density = softened(density, width * rng.uniform(0.01, 0.05))
            return Sprite(np.exp(-density), cover)

        return draw

    def _real_field(self, rng: Rng) -> tuple[Floats, Floats]:
        image = self.fields[rng.integers(len(self.fields))]
        boxes = corners(image.boxes)
        zoom = log_uniform(22, 60, rng) / np.median(sizes(boxes))
        aim = centres(boxes)[rng.integers(len(boxes))] + rng.uniform(-60, 60, 2) / zoom
        field, offset = _window(image.picture.read(), aim, zoom)
        if rng.random() < 0.4:
            field = field[..., rng.permutation(3)]
        return field, boxes * zoom - np.tile(offset, 2)

    def _photograph(self, rng: Rng) -> tuple[Floats, Floats]:
        pixels = self.photographs[rng.integers(len(self.photographs))]
        zoom = SIDE / min(pixels.shape[:2]) * log_uniform(1, 8, rng)
        field, _ = _window(pixels, rng.uniform(0, pixels.shape[1::-1]), zoom)
        return field[..., rng.permutation(3)] * rng.uniform(0.6, 1.2, 3), np.zeros((0, 4))

    def _close_up(self, rng: Rng) -> tuple[Floats, Floats]:
        """Part of a grain that is far too large, whose pores and meshes are no grains."""
        stain = _stain(rng)
        field = backdrop((SIDE, SIDE), _light(stain, rng), rng)
        sprite = self._taxon(stain, rng)(rng.uniform(280, 450))
        lay(field, sprite, SIDE / 2 - rng.uniform(sprite.box[:2], sprite.box[2:]))
        return field, np.zeros((0, 4))


def _stain(rng: Rng) -> Floats:
    return STAINS[rng.integers(len(STAINS))] * rng.uniform(0.75, 1.25, 3).astype(np.float32)


def _light(stain: Floats, rng: Rng) -> Floats:
    """The background's colour. The stain may have bled into the medium."""
    bled = rng.uniform(0, 0.7) * (rng.random() < 0.3)
    brightness = rng.uniform(170, 265) if rng.random() < 0.7 else rng.uniform(80, 170)
    return brightness * np.exp(rng.normal(0, 0.07, 3) - bled * (stain - stain.min()))


def _turned(sprite: Sprite, width: float, rng: Rng) -> Sprite:
    zoom = width / sizes(sprite.box).max()
    layers = np.dstack([sprite.light - 1, sprite.cover])
    layers = cv2.resize(layers, None, fx=zoom, fy=zoom, interpolation=_interpolation(zoom))
    side, middle = math.ceil(1.45 * width) + 4, np.array(layers.shape[1::-1]) / 2
    turn = cv2.getRotationMatrix2D(middle.tolist(), rng.uniform(0, 360), 1)
    turn[:, 2] += side / 2 - middle
    layers = cv2.warpAffine(layers, turn, (side, side))
    return Sprite(layers[..., :3] + 1, layers[..., 3].clip(0, 1))


def _place(box: Floats, taken: Floats, clustering: float, rng: Rng) -> Floats | None:
    """A middle for `box`, at which its grain may touch the others but hides little of any."""
    radius, radii = sizes(box).mean() / 2, sizes(taken).mean(axis=1) / 2
    for _ in range(12):
        middle = rng.uniform(-0.3 * radius, SIDE + 0.3 * radius, 2)
        if len(taken) and rng.random() < clustering:
            other, angle = rng.integers(len(taken)), rng.uniform(0, 2 * math.pi)
            step = (radius + radii[other]) * rng.uniform(0.7, 1.05)
            middle = centres(taken)[other] + step * np.array([math.cos(angle), math.sin(angle)])
        gaps = np.linalg.norm(centres(taken) - middle, axis=1)
        if (gaps >= np.maximum(0.7 * (radius + radii), np.maximum(radius, radii))).all():
            return middle
    return None


def _add_eyepiece_ring(field: Floats, boxes: Floats, rng: Rng) -> Floats:
    """Returns the boxes that still show."""
    radius, angle = log_uniform(70, 1500, rng), rng.uniform(0, 2 * math.pi)
    away = max(0, radius - rng.uniform(-40, 80))
    middle = SIDE / 2 + away * np.array([math.cos(angle), math.sin(angle)])
    y, x = np.indices((SIDE, SIDE))
    inside = radius - np.hypot(x - middle[0], y - middle[1])
    fringe = log_uniform(1, 12, rng) * rng.uniform(0.6, 1.4, 3)
    light = (0.5 + inside[..., None] / fringe).clip(0, 1)
    field[:] = field * light + rng.uniform(0, 25) * (1 - light)
    return boxes[np.linalg.norm(centres(boxes) - middle, axis=1) < radius]


def _add_scale_bar(field: Floats, boxes: Floats, rng: Rng) -> Floats:
    """Returns the boxes that still show."""
    (x, y), length = rng.integers(0, SIDE - 40, 2).tolist(), int(log_uniform(20, 150, rng))
    ink, paper = rng.permutation([0, 255]).tolist()
    overlay = field.clip(0, 255).astype(np.uint8)
    if rng.random() < 0.5:
        low, high = (x - 3, y - 3), (x + length + 3, y + length // 3 + 3)
        cv2.rectangle(overlay, low, high, (paper,) * 3, cv2.FILLED)
        boxes = boxes[~((centres(boxes) > low) & (centres(boxes) < high)).all(axis=1)]
    cv2.rectangle(overlay, (x, y), (x + length, y + length // 30), (ink,) * 3, cv2.FILLED)
    text, place = f"{rng.choice([10, 20, 50, 80, 100])} um", (x, y + length // 3)
    cv2.putText(overlay, text, place, 0, length / 110, (ink,) * 3, 1 + length // 70, cv2.LINE_AA)
    field[:] = overlay
    return boxes


def _window(pixels: Pixels, aim: Floats, zoom: float) -> tuple[Floats, Floats]:
    """A tile of the zoomed image near `aim`, and its top left there."""
    zoomed = cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=_interpolation(zoom))
    room = np.maximum(np.subtract(zoomed.shape[1::-1], SIDE), 0)
    x, y = corner = (aim * zoom - SIDE / 2).clip(0, room).astype(int)
    part = zoomed[y : y + SIDE, x : x + SIDE]
    lacking = ((0, SIDE - part.shape[0]), (0, SIDE - part.shape[1]), (0, 0))
    return np.pad(part, lacking, "edge").astype(np.float32), corner


def _interpolation(zoom: float) -> int:
    return cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR


def _photographed(field: Floats, rng: Rng) -> Pixels:
    field = softened(field, log_uniform(0.2, 1.0, rng))
    if rng.random() < 0.2:  # the camera's sharpening
        field += rng.uniform(0, 1.2) * (field - softened(field, 1.2))
    field += log_uniform(0.3, 5, rng) * rng.standard_normal(field.shape, np.float32)
    if rng.random() < 0.08:
        field[:] = field.mean(axis=2, keepdims=True)
    return field.clip(0, 255).astype(np.uint8)
