"""The general finder's training tiles, as varied in light, stain and crowding as we can draw."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import cv2
import debris
import numpy as np
from camera import add_eyepiece_ring, add_scale_bar, in_dark_field, photographed
from invented_grains import Taxon
from optics import refracted
from sources import Source

from pollen_jax.data.composing.clutter import Rng, litter, log_uniform, noise, softened
from pollen_jax.data.composing.sprites import Sprite, backdrop, lay
from pollen_jax.data.images.frames import background_colour
from pollen_jax.ops.boxes import area, centres, intersection, sizes
from pollen_jax.structures import Floats, Pixels

SIDE = 160  # This and the next two are in the finder's pixels.
DIAMETERS = (19, 76)  # of a tile's typical grain
WIDTHS = (14, 140)  # of any grain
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
NO_BOXES = np.zeros((0, 4))
AROUND = np.array([-4, -4, 4, 4])  # from a point to a small box
Drawer = Callable[[float], Sprite]  # from a width to a grain
Item = TypeVar("Item")


class Tile(NamedTuple):
    pixels: np.ndarray
    grains: Floats = NO_BOXES
    ignored: Floats = NO_BOXES


@dataclass
class Material:
    sources: Sequence[Source]
    photographs: Sequence[Pixels]  # of anything but pollen
    detail: int = 1  # a tile's pixels for one of the finder's

    @property
    def side(self) -> int:
        return SIDE * self.detail

    def tile(self, rng: Rng) -> Tile:
        kinds = (self._slide, self._real_field, self._picture, self._photograph, self._close_up)
        odds = np.array([74, 15 * any(source.fields for source in self.sources), 5, 3, 3])
        field, grains, ignored = kinds[rng.choice(len(kinds), p=odds / odds.sum())](rng)
        is_shown = area(grains.clip(0, self.side)) >= LEAST_SHOWN * area(grains)
        ignored = np.vstack([ignored, grains[~is_shown]]).clip(0, self.side)
        return Tile(
            photographed(field, self.detail, rng),
            grains[is_shown].clip(0, self.side),
            ignored[(sizes(ignored) >= 2).all(axis=1)],
        )

    def _slide(self, rng: Rng) -> Tile:
        diameter, stain = self.detail * log_uniform(*DIAMETERS, rng), _stain(rng)
        empty = self._glass(stain, rng)
        field = empty.copy()
        litter(field, diameter, log_uniform(0.3, 4, rng), rng)
        room = (self.side / diameter) ** 2
        for _ in range(min(14, rng.poisson(log_uniform(0.04, 0.4, rng) * room + 0.5))):
            width = np.clip(diameter * math.exp(rng.normal(-0.3, 0.5)), 7, self.side)
            sprite = self._debris(width, stain, rng)
            lay(field, sprite, rng.uniform(0, self.side, 2) - len(sprite.cover) / 2)

        mixed = rng.random() < 0.45
        taxa = [
            (self._taxon(stain, rng), diameter * math.exp(rng.normal(0, 0.45 * mixed)))
            for _ in range(4 if mixed else 1)
        ]
        crowding = log_uniform(0.04, 0.8, rng) * (rng.random() > 0.1)
        clustering, hides = rng.choice([0, 0.5, 0.9]), rng.random() < 0.6
        boxes = NO_BOXES
        for _ in range(min(40, rng.poisson(crowding * room))):
            draw, width = _one_of(taxa, rng)
            width = np.clip(
                width * math.exp(rng.normal(0, 0.09)), *np.multiply(WIDTHS, self.detail)
            )
            sprite = draw(width)
            if (middle := _place(sprite.box, boxes, clustering, self.side, rng)) is not None:
                corner = (middle - centres(sprite.box)).round()
                lay(field, sprite, corner, empty if hides else None)
                boxes = np.vstack([boxes, sprite.box + np.tile(corner, 2)])
                if rng.random() < 0.12:  # Something sticks to it.
                    speck = self._debris(max(5, width * rng.uniform(0.2, 0.45)), stain, rng)
                    offset = _direction(rng) * width * rng.uniform(0.4, 0.65)
                    lay(field, speck, middle + offset - len(speck.cover) / 2)
        litter(field, diameter, 0.15, rng)
        if rng.random() < 0.1:
            field = in_dark_field(field, empty, self.detail, rng)
        if rng.random() < 0.1:
            boxes = add_eyepiece_ring(field, boxes, rng)
        if rng.random() < 0.06:
            boxes = add_scale_bar(field, boxes, rng)
        return Tile(field, boxes)

    def _glass(self, stain: Floats, rng: Rng) -> Floats:
        """The stain may have bled into the medium, which may be grainy."""
        bled = rng.uniform(0, 0.7) * (rng.random() < 0.3)
        brightness = rng.uniform(170, 265) if rng.random() < 0.7 else rng.uniform(80, 170)
        colour = brightness * np.exp(rng.normal(0, 0.07, 3) - bled * (stain - stain.min()))
        empty = backdrop((self.side, self.side), colour, rng)
        if rng.random() < 0.3:
            grain = noise(self.side, self.detail * log_uniform(2, 40, rng), rng)
            empty *= 1 + rng.uniform(0, 0.04) * grain[..., None]
        return empty

    def _debris(self, width: float, stain: Floats, rng: Rng) -> Sprite:
        real, chance = [source.debris for source in self.sources if source.debris], rng.random()
        if real and chance < 0.25:
            light, cover = _turned(_one_of(_one_of(real, rng), rng), width, rng)
            density = -np.log(light.clip(min=0.02)) * log_uniform(0.7, 2.5, rng)
            if rng.random() < 0.6:
                density = density.mean(axis=2, keepdims=True) * _one_of([stain, _stain(rng)], rng)
            return Sprite(np.exp(-density).clip(max=1.4), cover)
        if 0.72 < chance <= 0.8 and width > 18 * self.detail:
            return self._clump(width, stain, rng)
        if chance > 0.8:
            pixels = _one_of(self.photographs, rng)
            texture, _ = _window(pixels, rng.uniform(0, 400, 2), log_uniform(0.25, 1.5, rng), 64)
            return debris.scrap(texture.mean(axis=2), width, stain, rng)
        return _one_of(debris.DRAWN, rng)(width, stain, rng)

    def _clump(self, width: float, stain: Floats, rng: Rng) -> Sprite:
        """Grains that are too small to find at this scale. Together they are no grain."""
        side, each = math.ceil(1.3 * width), min(self.detail * rng.uniform(6, 11), width / 2)
        light, boxes = np.ones((side, side, 3), np.float32), NO_BOXES
        draw = self._taxon(stain, rng)
        for _ in range(min(40, round((width / each) ** 2))):
            sprite = draw(each)
            middle = _place(sprite.box, boxes, 1, side, rng) if len(boxes) else np.full(2, side / 2)
            if middle is not None and np.linalg.norm(middle - side / 2) < (side - each) / 2:
                corner = (middle - centres(sprite.box)).round()
                lay(light, sprite, corner)
                boxes = np.vstack([boxes, sprite.box + np.tile(corner, 2)])
        return Sprite(light, np.zeros((side, side), np.float32))

    def _taxon(self, stain: Floats, rng: Rng) -> Drawer:
        real = [taxon for source in self.sources for taxon in _evenly(source.taxa)]
        invented = Taxon.invent(rng) if rng.random() < 0.3 or not real else None
        grains = [] if invented else _one_of(real, rng)
        is_stained = invented or rng.random() < 0.65
        contrast = log_uniform(0.4, 1.3, rng)
        uptake = log_uniform(0.05, 1.0, rng) * (rng.random() < 0.6)
        relief = rng.uniform(0, 0.6)  # the share of the detail that is refraction, and so is grey
        refracts = rng.random() < 0.35  # as debris does, so that fringes do not give that away

        def draw(width: float) -> Sprite:
            if invented:
                light, cover = invented.draw(width, rng)
            else:
                light, cover = _turned(_one_of(grains, rng), width, rng)
            density = -np.log(light.clip(min=0.02)) * contrast
            grey = density.mean(axis=2)
            if is_stained:
                density = grey[..., None] * (relief + (1 - relief) * stain)
                density += uptake * rng.uniform(0.5, 1.3) * softened(cover, 0.6)[..., None] * stain
            if refracts:
                contents = noise(len(cover), width * rng.uniform(0.06, 0.15), rng) * cover
                thickness = softened(cover, width * rng.uniform(0.01, 0.05)) * 0.5 + 0.1 * grey
                thickness += rng.uniform(0, 0.05) * contents
                return Sprite(refracted(thickness, density, 0.6 * width, rng), cover)
            if rng.random() < 0.2:
                density = softened(density, width * rng.uniform(0.01, 0.04))
            return Sprite(np.exp(-density), cover)

        return draw

    def _real_field(self, rng: Rng) -> Tile:
        """Around a grain, or around something else that stands out, which may be enlarged."""
        real = _one_of(_one_of([s.fields for s in self.sources if s.fields], rng), rng)
        known = np.vstack([real.grains, real.ignored])
        zoom = self.detail * log_uniform(20, 70, rng) / np.median(sizes(known))
        aim = centres(_one_of(known, rng)) + rng.uniform(-0.4, 0.4, 2) * self.side / zoom
        if rng.random() < 0.5:
            places = rng.integers(0, real.pixels.shape[1::-1], (300, 2))
            places = places[~intersection(np.tile(places, 2)[:, None] + AROUND, known).any(axis=1)]
            colours = real.pixels[places[:, 1], places[:, 0]] - background_colour(real.pixels)
            aim = places[np.abs(colours).sum(axis=1).argmax()] if len(places) else aim
            zoom = max(zoom, log_uniform(0.15, 1.2, rng) * self.detail)
        field, offset = _window(real.pixels, aim, zoom, self.side)
        if rng.random() < 0.4:
            field = field[..., rng.permutation(3)]
        grains, ignored = (boxes * zoom - np.tile(offset, 2) for boxes in real[1:])
        fits = sizes(grains).max(axis=1) <= self.detail * WIDTHS[1]
        return Tile(field, grains[fits], np.vstack([ignored, grains[~fits]]))

    def _picture(self, rng: Rng) -> Tile:
        """An image that one grain fills, on the plain canvas that a search would give it."""
        stain, width = _stain(rng), self.detail * log_uniform(24, 110, rng)
        empty, sprite = self._glass(stain, rng), self._taxon(stain, rng)(width)
        field, corner = empty.copy(), (self.side / 2 - centres(sprite.box)).round()
        lay(field, sprite, corner)
        if rng.random() < 0.2:
            field = in_dark_field(field, empty, self.detail, rng)
        box = sprite.box + np.tile(corner, 2)
        frame = box + rng.uniform(-0.1, 0.2, 4) * width * [-1, -1, 1, 1]
        x1, y1, x2, y2 = frame.clip(0, self.side).astype(int)
        canvas = np.full_like(field, background_colour(field[y1:y2, x1:x2]))
        canvas[y1:y2, x1:x2] = field[y1:y2, x1:x2]
        return Tile(canvas, box.clip([x1, y1] * 2, [x2, y2] * 2)[None])

    def _photograph(self, rng: Rng) -> Tile:
        pixels = _one_of(self.photographs, rng)
        zoom = self.side / min(pixels.shape[:2]) * log_uniform(1, 8, rng)
        field, _ = _window(pixels, rng.uniform(0, pixels.shape[1::-1]), zoom, self.side)
        return Tile(field[..., rng.permutation(3)] * rng.uniform(0.6, 1.2, 3))

    def _close_up(self, rng: Rng) -> Tile:
        """Part of a grain that is far too large, whose pores and meshes are no grains."""
        stain = _stain(rng)
        field = self._glass(stain, rng)
        small = self._taxon(stain, rng)(140)
        sprite = _turned(small, self.detail * rng.uniform(260, 450), rng)
        lay(field, sprite, self.side / 2 - rng.uniform(sprite.box[:2], sprite.box[2:]))
        return Tile(field)


def _one_of(items: Sequence[Item], rng: Rng) -> Item:
    return items[rng.integers(len(items))]


def _evenly(taxa: list[list[Sprite]]) -> list[list[Sprite]]:
    """Each repeated by the cube root of its number of grains."""
    return [taxon for taxon in taxa for _ in range(round(len(taxon) ** (1 / 3)))]


def _stain(rng: Rng) -> Floats:
    return _one_of(STAINS, rng) * rng.uniform(0.75, 1.25, 3).astype(np.float32)


def _direction(rng: Rng) -> Floats:
    angle = rng.uniform(0, 2 * math.pi)
    return np.array([math.cos(angle), math.sin(angle)])


def _turned(sprite: Sprite, width: float, rng: Rng) -> Sprite:
    zoom = width / sizes(sprite.box).max()
    layers = np.dstack([sprite.light - 1, sprite.cover]).astype(np.float32)
    layers = cv2.resize(layers, None, fx=zoom, fy=zoom, interpolation=_interpolation(zoom))
    side, middle = math.ceil(1.45 * width) + 4, np.array(layers.shape[1::-1]) / 2
    turn = cv2.getRotationMatrix2D(middle.tolist(), rng.uniform(0, 360), 1)
    turn[:, 2] += side / 2 - middle
    layers = cv2.warpAffine(layers, turn, (side, side))
    return Sprite(layers[..., :3] + 1, layers[..., 3].clip(0, 1))


def _place(box: Floats, taken: Floats, clustering: float, side: int, rng: Rng) -> Floats | None:
    """A middle for `box`, at which its grain may touch the others but hides little of any."""
    radius, radii = sizes(box).mean() / 2, sizes(taken).mean(axis=1) / 2
    for _ in range(12):
        middle = rng.uniform(-0.3 * radius, side + 0.3 * radius, 2)
        if len(taken) and rng.random() < clustering:
            other = rng.integers(len(taken))
            step = (radius + radii[other]) * rng.uniform(0.6, 1.05)
            middle = centres(taken)[other] + step * _direction(rng)
        gaps = np.linalg.norm(centres(taken) - middle, axis=1)
        if (gaps >= np.maximum(0.6 * (radius + radii), np.maximum(radius, radii))).all():
            return middle
    return None


def _window(pixels: Pixels, aim: Floats, zoom: float, side: int) -> tuple[Floats, Floats]:
    """A tile of the zoomed image near `aim`, and its top left there."""
    size = np.array(pixels.shape[1::-1])
    extent = np.minimum(math.ceil(side / zoom), size)
    x, y = corner = (aim - extent / 2).clip(0, size - extent).astype(int)
    part = pixels[y : y + extent[1], x : x + extent[0]]
    part = cv2.resize(part, None, fx=zoom, fy=zoom, interpolation=_interpolation(zoom))
    tile = np.full((side, side, 3), background_colour(part), np.float32)
    tile[: len(part), : part.shape[1]] = part[:side, :side]
    return tile, corner * zoom


def _interpolation(zoom: float) -> int:
    return cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
