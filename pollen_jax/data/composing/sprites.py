"""Things on a slide, as the share of light that they let through. They suit any background."""

from typing import NamedTuple

import cv2
import numpy as np

from pollen_jax.structures import Floats, Pixels

LEAST_CONTRAST = 0.06  # in log brightness, between a grain and its background
LEAST_FILL = 0.55  # of its box. A smaller outline has lost a faint part of the grain.
FEATHER = 0.02  # of the grain's width


class Sprite(NamedTuple):
    light: Floats  # [H, W, 3]: 1 where it changes nothing
    cover: Floats  # [H, W]: 1 inside its outline, and 0 outside

    @property
    def box(self) -> Floats:
        """[4] Around its outline."""
        x, y, width, height = cv2.boundingRect((self.cover > 0.5).astype(np.uint8))
        return np.array([x, y, x + width, y + height], float)


def cut_out(pixels: Pixels, box: Floats) -> tuple[Sprite, Floats]:
    """The grain in `box` [4], and the colour [3] of the background around it."""
    x1, y1, x2, y2 = np.round(box).astype(int).tolist()
    x2, y2 = max(x2, x1 + 1), max(y2, y1 + 1)
    sigma = max(0.6, FEATHER * max(x2 - x1, y2 - y1))
    rim = int(4 * sigma) + 1
    # Where the picture ends, its edge is repeated.
    rows = np.arange(y1 - rim, y2 + rim).clip(0, pixels.shape[0] - 1)
    columns = np.arange(x1 - rim, x2 + rim).clip(0, pixels.shape[1] - 1)
    patch = pixels[rows][:, columns].astype(np.float32) + 1
    inner = patch[rim:-rim, rim:-rim]
    y, x = (np.linspace(-1, 1, side) for side in inner.shape[:2])
    reach = np.hypot(x, y[:, None])
    background = np.median(inner[reach >= 1.15], axis=0)

    contrast = cv2.GaussianBlur(np.abs(np.log(inner / background)).max(axis=2), (0, 0), sigma / 2)
    least = max(LEAST_CONTRAST, 3 * float(np.median(contrast[reach >= 1.15])))
    # The core joins the pieces of a faint grain, and clutter in the corners stays apart from it.
    is_grain = ((contrast > least) | (reach < 0.8)).astype(np.uint8)
    outlines, _ = cv2.findContours(is_grain, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    inside = np.zeros(reach.shape, np.float32)
    if outlines:
        cv2.fillConvexPoly(inside, cv2.convexHull(max(outlines, key=cv2.contourArea)), (1,))
    if inside.mean() < LEAST_FILL or not (inside.any(axis=0).all() and inside.any(axis=1).all()):
        inside[reach <= 1.02] = 1
    cover = np.pad(inside, rim)
    fading = (2 * cv2.GaussianBlur(cover, (0, 0), sigma)).clip(max=1)
    return Sprite(1 + (patch / background - 1) * fading[..., None], cover), background - 1


def backdrop(size: tuple[int, int], colour: Floats, rng: np.random.Generator) -> Floats:
    """[H, W, 3] An empty field, unevenly lit."""
    unevenness = rng.normal(1, rng.uniform(0, 0.04), (3, 3, 1)) + rng.normal(0, 0.004, (3, 3, 3))
    coarse = (colour * unevenness).astype(np.float32)
    return np.asarray(cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC))


def lay(field: Floats, sprite: Sprite, corner: Floats, under: Floats | None = None) -> None:
    """Put `sprite` on `field` [H, W, 3], with its top left at `corner` [2].

    With `under`, the empty field, it hides what it lies on. Otherwise that shows through it.
    """
    (x, y), (height, width) = np.round(corner).astype(int).tolist(), sprite.cover.shape
    x1, y1 = max(x, 0), max(y, 0)
    x2, y2 = min(x + width, field.shape[1]), min(y + height, field.shape[0])
    if x1 >= x2 or y1 >= y2:
        return
    own, place = np.s_[y1 - y : y2 - y, x1 - x : x2 - x], np.s_[y1:y2, x1:x2]
    if under is not None:
        field[place] += (under[place] - field[place]) * sprite.cover[own][..., None]
    field[place] *= sprite.light[own]
