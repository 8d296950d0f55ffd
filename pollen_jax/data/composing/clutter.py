"""What lies on a slide and is no pollen. Each function draws one thing about `width` across."""

import math

import cv2
import numpy as np

from pollen_jax.data.composing.sprites import Sprite, lay
from pollen_jax.structures import Floats

Rng = np.random.Generator


def litter(field: Floats, diameter: float, amount: float, rng: Rng) -> None:
    """Scatter clutter over `field` [H, W, 3], whose grains are `diameter` wide.

    `amount` is the number of larger things in an area of 5 × 5 diameters.
    """
    size = np.array(field.shape[1::-1])
    expected = amount * size.prod() / (5 * diameter) ** 2
    # The least and most width in diameters, and how common each kind is.
    kinds = (
        (bubble, 0.25, 3.0, 0.25),
        (lump, 0.3, 2.5, 0.35),
        (shard, 0.2, 1.2, 0.2),
        (fibre, 1.5, 5.0, 0.15),
        (blot, 0.3, 2.0, 0.25),
        (lump, 0.06, 0.3, 1.5),
        (speck, 0.04, 0.22, 2.5),
    )
    for draw, least, most, share in kinds:
        for _ in range(rng.poisson(expected * share)):
            sprite = draw(max(3, diameter * log_uniform(least, most, rng)), rng)
            lay(field, sprite, rng.uniform(0, size) - len(sprite.cover) / 2)


def bubble(width: float, rng: Rng) -> Sprite:
    """A perfect circle, clear inside. Air has a broad black rim, and oil a thin one."""
    reach = np.hypot(*grid(width))
    thickness = rng.uniform(0.2, 0.7) if rng.random() < 0.5 else rng.uniform(2, 6) / width
    rim = edge(reach, width) * ((reach - 1 + thickness) / (0.5 * thickness)).clip(0, 1)
    darkness = rim * (rng.uniform(1.2, 3.5) if thickness > 0.2 else rng.uniform(0.3, 1.6))
    darkness -= rng.uniform(0, 0.12) * (reach < 1 - thickness)
    if thickness > 0.2:  # a reflection within the rim
        darkness *= 1 - rng.uniform(0, 0.6) * np.exp(-(((reach - 1 + thickness / 2) / 0.04) ** 2))
    return _tinted(softened(darkness, rng.uniform(0.4, 1 + 0.02 * width)), 0.05, rng)


def lump(width: float, rng: Rng) -> Sprite:
    """Tissue, wax or soil, with a ragged outline and no wall."""
    x, y = grid(width)
    reach = np.hypot(x, y * rng.uniform(1, 2.2))
    mass = 0.65 - reach + 0.25 * noise(len(x), width / 4, rng)
    mass += rng.uniform(0.08, 0.25) * noise(len(x), width / 12, rng) - 4 * (reach - 1).clip(min=0)
    body = (mass * rng.uniform(2, 12)).clip(0, 1)
    darkness = body * (1 + rng.uniform(0.1, 0.6) * noise(len(x), width / 10, rng))
    turned = np.rot90(darkness, int(rng.integers(4))) * log_uniform(0.15, 2, rng)
    return _tinted(softened(turned, rng.uniform(0.4, 1 + 0.03 * width)), 0.6, rng)


def shard(width: float, rng: Rng) -> Sprite:
    """Charcoal or a crystal."""
    side = math.ceil(1.3 * width) + 2
    angles = np.sort(rng.uniform(0, 2 * math.pi, rng.integers(3, 8)))
    points = np.column_stack([np.cos(angles), np.sin(angles)]) * width / 2
    points = (points * rng.uniform(0.5, 1, (len(angles), 1)) + side / 2).astype(np.int32)
    darkness = np.zeros((side, side), np.float32)
    clear, dark = rng.uniform(-0.1, 0.1), rng.uniform(0.4, 2)
    cv2.fillPoly(darkness, [points], (float(rng.choice([clear, dark])),))
    cv2.polylines(darkness, [points], True, (rng.uniform(0.3, 1.2),))
    return _tinted(softened(darkness, rng.uniform(0.5, 1.2)), 0.2, rng)


def fibre(width: float, rng: Rng) -> Sprite:
    side = math.ceil(width)
    headings = rng.uniform(0, 2 * math.pi) + rng.normal(0, 0.2, 24).cumsum()
    points = np.column_stack([np.cos(headings), np.sin(headings)]).cumsum(axis=0) * side / 28
    line = [(points - points.mean(axis=0) + side / 2).astype(np.int32)]
    darkness = np.zeros((side, side), np.float32)
    thickness = math.ceil(width * rng.uniform(0.005, 0.06))
    cv2.polylines(darkness, line, False, (rng.uniform(0.2, 1.2),), thickness)
    if thickness > 3:  # hollow, as a hypha is
        cv2.polylines(darkness, line, False, (rng.uniform(0, 0.4),), thickness - 3)
    return _tinted(softened(darkness, rng.uniform(0.5, 1.5)), 0.4, rng)


def blot(width: float, rng: Rng) -> Sprite:
    """Dust on a lens, or something far out of focus."""
    x, y = grid(width)
    reach = np.hypot(x, y * rng.uniform(1, 1.6))
    return _tinted(rng.uniform(0.04, 0.4) * np.exp(-4 * reach**2), 0.5, rng)


def speck(width: float, rng: Rng) -> Sprite:
    """A droplet or a granule, which may shine in its middle."""
    reach = np.hypot(*grid(width))
    darkness = edge(reach, width) - rng.uniform(0, 1.3) * edge(reach / 0.6, 0.6 * width)
    return _tinted(darkness * rng.uniform(0.1, 0.9), 0.5, rng)


def grid(width: float) -> tuple[Floats, Floats]:
    """The x and y of a square patch, which are ±1 at the ends of a thing of this width."""
    side = math.ceil(1.3 * width) + 2
    steps = (np.arange(side, dtype=np.float32) - (side - 1) / 2) * np.float32(2 / width)
    x, y = np.meshgrid(steps, steps)
    return x, y


def edge(reach: Floats, width: float) -> Floats:
    """1 where `reach` is under 1, falling to 0 within a pixel."""
    return ((1 - reach) * width / 2 + 0.5).clip(0, 1)


def noise(side: int, wavelength: float, rng: Rng) -> Floats:
    """[side, side] Smooth, with a standard deviation near 1."""
    cells = 2 + int(side / max(wavelength, 1))
    coarse = rng.standard_normal((cells, cells), np.float32)
    return np.asarray(cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC))


def softened(image: Floats, sigma: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(np.ascontiguousarray(image, np.float32), (0, 0), sigma))


def log_uniform(low: float, high: float, rng: Rng) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def _tinted(darkness: Floats, colourfulness: float, rng: Rng) -> Sprite:
    absorbed = (1 + colourfulness * rng.uniform(-1, 1, 3)).astype(np.float32)
    return Sprite(np.exp(-darkness[..., None] * absorbed), np.zeros_like(darkness))
