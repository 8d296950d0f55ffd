"""The host's half of augmentation: draw the transform, move the boxes, cut out the window.

`ops.warping.render` applies the transform to the pixels, on the device.
"""

import math
from typing import NamedTuple

import numpy as np

from pollen_jax.config import AugmentConfig
from pollen_jax.data.pipeline.scenes import Scene
from pollen_jax.ops.boxes import area, centres, sizes
from pollen_jax.structures import BACKGROUND, IGNORED, Batch, Floats

MIN_VISIBLE_SHARE = 0.4  # a grain that the crop cuts to less is neither learnt nor background
AIMED_SHARE = 0.8  # of the crops from a large image; the rest fall anywhere, to show background


class Layout(NamedTuple):
    """The fixed shapes of a run's examples."""

    crop: tuple[int, int]  # width, height
    window: tuple[int, int]  # width, height
    enlargement: float  # from a scene's pixels to the crop's
    max_boxes: int


def window_reach(crop: tuple[int, int], enlargement: float, config: AugmentConfig) -> int:
    """A side that holds everything of a scene that any crop can show."""
    tilt = min(config.rotation + config.shear, math.pi / 4)
    side = max(crop) * (math.cos(tilt) + math.sin(tilt)) / math.cos(config.shear)
    return math.ceil(side / (enlargement * (1 - config.zoom))) + 4


def augment(scene: Scene, layout: Layout, config: AugmentConfig, rng: np.random.Generator) -> Batch:
    """One example: a `Batch` without its leading axis."""
    crop = np.array(layout.crop)
    linear = (
        random_turn(config, rng)
        * layout.enlargement
        * rng.uniform(1 - config.zoom, 1 + config.zoom)
    )
    inverse = np.linalg.inv(linear)
    centre = _random_centre(scene, np.abs(inverse) @ crop, config, rng)

    size = np.array(scene.pixels.shape[1::-1])
    origin = np.clip(centre - np.array(layout.window) / 2, 0, (size - layout.window).clip(min=0))
    origin = origin.round().astype(int)

    middles = (centres(scene.boxes) - centre) @ linear.T + crop / 2
    if config.round_grains:  # the box of the inscribed ellipse: a turned disc keeps its size
        extents = np.sqrt(sizes(scene.boxes) ** 2 @ linear.T**2)
    else:
        extents = sizes(scene.boxes) @ np.abs(linear.T)
    whole = np.hstack([middles - extents / 2, middles + extents / 2])
    visible = whole.clip(0, np.tile(crop, 2))
    shown = area(visible) > 0
    labels = np.where(area(visible) >= MIN_VISIBLE_SHARE * area(whole), scene.labels, IGNORED)
    padding = layout.max_boxes - int(shown.sum())

    return Batch(
        windows=scene.window(origin, layout.window),
        warps=np.column_stack([inverse, centre - origin - inverse @ crop / 2]).astype(np.float32),
        fills=scene.background.astype(np.float32),
        colours=random_colour(config.colour, scene.background, rng).astype(np.float32),
        boxes=np.pad(visible[shown], ((0, padding), (0, 0))).astype(np.float32),
        labels=np.pad(labels[shown], (0, padding), constant_values=BACKGROUND).astype(np.int32),
    )


def random_turn(config: AugmentConfig, rng: np.random.Generator) -> Floats:
    """[2, 2]: flips, shear and rotation."""
    angle = rng.uniform(-config.rotation, config.rotation)
    if config.quarter_turns:
        angle += rng.integers(4) * math.pi / 2
    shear = rng.uniform(-config.shear, config.shear)
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    slant = np.array([[1, -math.sin(shear)], [0, math.cos(shear)]])
    flips = np.diag(rng.choice([-1, 1], 2)) if config.flips else np.eye(2)
    return turn @ slant @ flips


def _random_centre(
    scene: Scene, view: Floats, config: AugmentConfig, rng: np.random.Generator
) -> Floats:
    """The point of the scene at the middle of a crop that spans `view` of it."""
    size = np.array(scene.pixels.shape[1::-1])
    slack = (size - view).clip(min=0) / 2 + config.shift * np.minimum(size, view)
    offset = rng.uniform(-slack, slack)
    grains = scene.boxes[scene.labels >= 0]
    if len(grains) and rng.random() < AIMED_SHARE:
        # On a sparse frame most random crops are empty: move this one just far enough.
        grain = grains[rng.integers(len(grains))]
        room = (view - sizes(grain)).clip(min=0) / 2
        aim = centres(grain) - size / 2
        low, high = np.clip([aim - room, aim + room], -slack, slack)
        offset = rng.uniform(low, high)
    return size / 2 + offset


def random_colour(strength: float, background: Floats, rng: np.random.Generator) -> Floats:
    """[3, 4]: contrast, brightness, saturation and hue as one affine map of RGB."""
    contrast, brightness, saturation, hue = rng.uniform(-strength, strength, 4)
    grey = np.full((3, 3), 1 / 3)
    quarter_hue = np.cross(np.eye(3), np.ones(3)) / math.sqrt(3)
    chroma = math.cos(math.pi * hue) * (np.eye(3) - grey) + math.sin(math.pi * hue) * quarter_hue
    tint = grey + (1 + saturation / 2) * chroma
    return np.column_stack([(1 + contrast) * tint, 255 * brightness - contrast * tint @ background])
