"""Debris that is as compact and as detailed as a grain, which `clutter` is not."""

import math
from collections.abc import Callable

import cv2
import numpy as np
from optics import refracted

from pollen_jax.data.composing.clutter import Rng, edge, grid, log_uniform, noise, softened
from pollen_jax.data.composing.sprites import Sprite
from pollen_jax.structures import Floats


def grit(width: float, stain: Floats, rng: Rng) -> Sprite:
    """A mineral particle or a flake, with facets and inclusions."""
    cover = _outline(width, rng)
    side = len(cover)
    facets = np.abs(noise(side, width * rng.uniform(0.2, 0.6), rng)) * rng.uniform(0.1, 0.6)
    specks = noise(side, width * rng.uniform(0.06, 0.2), rng) * rng.uniform(0, 0.2)
    thickness = softened(cover, width * rng.uniform(0.01, 0.1)) * (0.6 + facets + specks)
    patches = (1 + rng.uniform(0.2, 0.9) * noise(side, width / 4, rng)).clip(min=0)
    return _seen(thickness, cover * patches, width, stain, rng)


def aggregate(width: float, stain: Floats, rng: Rng) -> Sprite:
    """Soot, soil or granules that stick together."""
    x, y = grid(width)
    count = int(log_uniform(3, 40, rng))
    thickness, matter = np.zeros((2, *x.shape), np.float32)
    for _ in range(count):
        radius = min(0.55, rng.uniform(0.6, 1.5) / math.sqrt(count))
        distance, angle = (1 - radius) * math.sqrt(rng.random()), rng.uniform(0, 2 * math.pi)
        reach = np.hypot(x - distance * math.cos(angle), y - distance * math.sin(angle)) / radius
        dome = np.sqrt((1 - reach**2).clip(min=0))
        thickness, matter = thickness + radius * dome, matter + rng.uniform(0.2, 1) * dome
    return _seen(thickness, matter, width, stain, rng)


def spores(width: float, stain: Floats, rng: Rng) -> Sprite:
    """Of fungi or yeast: a heap of small, smooth cells, or a long one with cross walls."""
    x, y = grid(width)
    thickness, matter = np.zeros((2, *x.shape), np.float32)
    count = rng.choice([1, 2, 3, 4, 6, 9, 14])
    length = 1 if count == 1 else min(0.6, 1.25 / math.sqrt(count))
    breadth = length * (rng.uniform(0.22, 0.45) if count == 1 else rng.uniform(0.4, 0.85))
    for _ in range(count):
        middle = rng.uniform(-1, 1, 2) * (1 - length)
        u, v = _turned(x - middle[0], y - middle[1], rng)
        reach = np.hypot(u / length, v / breadth / (1 + rng.uniform(0, 0.4) * u.clip(-1, 1)))
        dome = np.sqrt((1 - reach**2).clip(min=0))
        walls = (count == 1) * np.cos(u * rng.uniform(4, 9)) ** 8
        thickness = np.maximum(thickness, breadth * dome * (1 - 0.5 * walls))
        matter = np.maximum(matter, (dome > 0) * (0.6 + reach.clip(max=1) ** 6 + walls))
    return _seen(thickness, matter, width, stain, rng)


def pocket(width: float, stain: Floats, rng: Rng) -> Sprite:
    """Air or oil in the mounting medium: a smooth outline, a dark rim and nothing inside."""
    x, y = grid(width)
    u, v = _turned(x, y, rng)
    is_round = rng.random() < 0.5
    warp = 0 if is_round else rng.uniform(0.05, 0.2) * noise(len(x), width / 2, rng)
    reach = np.hypot(u, v * (1 if is_round else rng.uniform(1, 2))) * (1.1 + warp)
    rim = min(0.8, max(4 / width, log_uniform(0.06, 0.7, rng)))
    cover = edge(reach, width)
    darkness = cover * ((reach - 1 + rim) / (0.6 * rim)).clip(0, 1) * log_uniform(0.3, 2.5, rng)
    inside = cover[..., None] * rng.normal(0, 0.08, 3)
    density = darkness[..., None] * np.exp(rng.normal(0, 0.25, 3)) + inside
    return Sprite(refracted(0.2 * ((1 - reach) / rim).clip(0, 1), density, width / 2, rng), cover)


def scrap(texture: Floats, width: float, stain: Floats, rng: Rng) -> Sprite:
    """A torn piece of tissue, with a photograph's [H, W] brightness for its texture."""
    cover = _outline(width, rng)
    pattern = cv2.resize(texture, cover.shape, interpolation=cv2.INTER_AREA)
    pattern = (pattern - pattern.mean()) / (pattern.std() + 1e-3) * rng.uniform(0.15, 0.6)
    folds = np.exp(-30 * noise(len(cover), width / 2, rng) ** 2) * rng.uniform(0, 1)
    matter = cover * (1 + pattern + folds).clip(min=0)
    return _seen(matter * log_uniform(0.02, 0.3, rng), matter, width / 2, stain, rng)


DRAWN: tuple[Callable[[float, Floats, Rng], Sprite], ...] = (grit, grit, aggregate, spores, pocket)


def _outline(width: float, rng: Rng) -> Floats:
    """[H, H] 1 inside a shape that is angular or ragged, and never has a grain's symmetry."""
    x, y = grid(width)
    u, v = _turned(x, y, rng)
    v = v * log_uniform(1, 2, rng)
    corners = rng.integers(4, 9)
    angles = (np.arange(corners) + rng.uniform(-0.45, 0.45, corners)) * 2 * math.pi / corners
    reach = np.max([(u * math.cos(a) + v * math.sin(a)) / rng.uniform(0.5, 0.9) for a in angles], 0)
    reach += rng.uniform(0.04, 0.22) * noise(len(x), width / 4, rng)
    reach += rng.uniform(0, 0.12) * noise(len(x), width / 12, rng)
    return edge(np.maximum(reach, np.hypot(x, y) / 1.1), width).astype(np.float32)


def _turned(x: Floats, y: Floats, rng: Rng) -> tuple[Floats, Floats]:
    turn = rng.uniform(0, 2 * math.pi)
    return x * math.cos(turn) + y * math.sin(turn), y * math.cos(turn) - x * math.sin(turn)


def _seen(thickness: Floats, matter: Floats, width: float, stain: Floats, rng: Rng) -> Sprite:
    """Clear, stained as the grains are, brown or black."""
    colours = (np.full(3, 0.08), stain, stain, np.array([0.5, 0.9, 1.6]), np.full(3, 1.5))
    density = matter[..., None] * colours[rng.integers(len(colours))] * log_uniform(0.15, 1.6, rng)
    return Sprite(refracted(thickness, density, width, rng), (matter > 0).astype(np.float32))
