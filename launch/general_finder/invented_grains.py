"""Drawing grains of invented taxa, to cover the shapes and walls that our photographs lack."""

import math
from dataclasses import dataclass

import numpy as np

from pollen_jax.data.composing.clutter import Rng, edge, grid, log_uniform, noise, softened
from pollen_jax.data.composing.sprites import Sprite
from pollen_jax.structures import Floats


@dataclass
class Taxon:
    parts: str  # one body, a body with air sacs, or a tetrad
    elongation: float
    corners: int
    angularity: float
    notches: float  # their depth at the corners
    spines: float
    wall: float  # its thickness over the radius
    wall_darkness: float
    body_darkness: float
    texture: float
    wavelength: float  # of the texture, over the width
    is_netted: bool
    furrows: float
    pores: float

    @classmethod
    def invent(cls, rng: Rng) -> "Taxon":
        def sometimes(chance: float, low: float, high: float) -> float:
            return rng.uniform(low, high) if rng.random() < chance else 0.0

        return cls(
            parts=rng.choice(["body", "sacs", "tetrad"], p=[0.78, 0.12, 0.1]),
            elongation=1 + sometimes(0.45, 0.05, 0.9),
            corners=rng.choice([3, 4, 5, 6], p=[0.7, 0.1, 0.08, 0.12]),
            angularity=sometimes(0.4, 0.02, 0.24),
            notches=sometimes(0.3, 0.04, 0.25),
            spines=sometimes(0.2, 0.06, 0.2),
            wall=rng.uniform(0.05, 0.25),
            wall_darkness=log_uniform(0.15, 1.0, rng),
            body_darkness=log_uniform(0.1, 1.0, rng),
            texture=log_uniform(0.03, 0.2, rng),
            wavelength=log_uniform(0.03, 0.2, rng),
            is_netted=rng.random() < 0.25,
            furrows=sometimes(0.4, -0.5, 0.5),
            pores=sometimes(0.4, -0.6, 0.5),
        )

    def draw(self, width: float, rng: Rng) -> Sprite:
        """A grey grain, seen from a random side."""
        x, y = grid(width)
        turn = rng.uniform(0, 2 * math.pi)
        u, v = x * math.cos(turn) + y * math.sin(turn), y * math.cos(turn) - x * math.sin(turn)
        v *= self.elongation ** rng.uniform(0.4, 1.1) if self.parts == "body" else 1
        at_corner = np.cos(self.corners * np.arctan2(v, u))
        reach, seams = self._outline(u, v, at_corner, rng)
        reach *= 1 + rng.choice([0.008, 0.02, 0.05]) * noise(len(x), width / 3, rng)

        thickness = max(self.wall, 2 / width)
        wall = np.exp(-(((1 - thickness / 2 - reach) / (0.6 * thickness)) ** 2))
        lining = np.exp(-(((1 - 1.6 * thickness - reach) / (0.5 * thickness)) ** 2))
        pattern = noise(len(x), self.wavelength * width, rng)
        darkness = (
            self.body_darkness * rng.uniform(0.6, 1.3) * (1 + 0.15 * noise(len(x), width / 3, rng))
            + self.wall_darkness * (wall + rng.uniform(-0.4, 0.1) * lining + 0.6 * seams)
            + self.texture * (2 * np.exp(-6 * pattern**2) - 1 if self.is_netted else pattern)
            + self.furrows * np.exp(-(((np.abs(v) - rng.uniform(0, 0.4)) / 0.09) ** 2))
            + self.pores * (at_corner > 0.85) * (reach > 0.7)
        )
        cover = edge(reach, width).astype(np.float32)
        halo = rng.uniform(0, 0.12) * np.exp(-(((reach - 1.08) / 0.07) ** 2))
        light = np.exp(-softened(darkness * cover - halo, 0.5))
        return Sprite(light[..., None].repeat(3, axis=2), cover)

    def _outline(self, u: Floats, v: Floats, at_corner: Floats, rng: Rng) -> tuple[Floats, Floats]:
        """The distance from the middle, which is 1 on the outline, and where its parts meet."""
        if self.parts == "sacs":
            body = np.hypot(u / 0.68, (v + 0.12) / 0.52)
            sacs = np.hypot(np.abs(u) - rng.uniform(0.45, 0.6), v - 0.18) / rng.uniform(0.4, 0.5)
            return np.minimum(body, sacs), 1.0 * (sacs < 1)
        if self.parts == "tetrad":
            cells, apart = rng.choice([3, 3, 4]), rng.uniform(0.2, 0.4)
            angles = 2 * math.pi * np.arange(cells) / cells
            each = [np.hypot(u - apart * math.cos(a), v - apart * math.sin(a)) for a in angles]
            nearest, second = np.sort(each, axis=0)[:2]
            return nearest / (1.05 - apart), np.exp(-(((second - nearest) / 0.06) ** 2))
        from_pole = rng.uniform(0.3, 1)
        radius = 1 + from_pole * self.angularity * 3 / self.corners * (at_corner - 0.5)
        radius -= from_pole * self.notches * at_corner.clip(min=0) ** 12
        radius -= self.spines * (1 - np.cos(9 * np.arctan2(v, u)) ** 4)
        return np.hypot(u, v) / radius, np.zeros_like(u)
