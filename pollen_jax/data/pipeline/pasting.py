"""Pasting grains from other images onto free background, so that each crop teaches more."""

from collections.abc import Iterable

import cv2
import numpy as np

from pollen_jax.data.pipeline.augment import Scene
from pollen_jax.ops.boxes import intersection
from pollen_jax.structures import Floats, Pixels

MARGIN = 3  # pixels around a grain, over which its patch fades out
TRIES = 30


class Cutout:
    """A grain with a little of its surroundings, as the difference from its slide's colour."""

    def __init__(self, scene: Scene, index: int) -> None:
        x1, y1, x2, y2 = _patch(scene.boxes[index])
        self.label = scene.labels[index]
        self.box = scene.boxes[index] - (x1, y1, x1, y1)
        self.pixels = scene.pixels[y1:y2, x1:x2].copy()
        self.background = scene.background


def cutouts(scene: Scene) -> dict[int, Cutout]:
    """The grains that are whole and touch no other box, by their boxes' indices."""
    height, width = scene.pixels.shape[:2]
    found = {}
    for index in np.flatnonzero(scene.labels >= 0).tolist():
        patch = _patch(scene.boxes[index])
        whole = patch.min() >= 0 and patch[2] <= width and patch[3] <= height
        if whole and np.count_nonzero(intersection(scene.boxes, scene.boxes[index])) == 1:
            found[index] = Cutout(scene, index)
    return found


def paste(scene: Scene, grains: Iterable[Cutout], rng: np.random.Generator) -> Scene:
    """Add each grain that finds a place where it covers no box."""
    pixels, boxes, labels = scene.pixels.copy(), scene.boxes, scene.labels
    size = np.array(pixels.shape[1::-1])
    for grain in grains:
        extent = np.array(grain.pixels.shape[1::-1])
        if (extent > size).any():
            continue
        places = np.tile(rng.integers(0, size - extent + 1, (TRIES, 2)), 2)
        is_free = ~intersection((places + grain.box)[:, None], boxes).any(axis=1)
        if is_free.any():
            place = places[is_free.argmax()]
            target = pixels[place[1] : place[1] + extent[1], place[0] : place[0] + extent[0]]
            target[:] = _blend(grain, target, scene.background)
            boxes = np.vstack([boxes, place + grain.box])
            labels = np.append(labels, grain.label)
    return Scene(pixels, boxes, labels, scene.background)


def _blend(grain: Cutout, target: Pixels, background: Floats) -> Pixels:
    height, width = target.shape[:2]
    y, x = (np.minimum(np.arange(n), np.arange(n)[::-1]) + 0.5 for n in (height, width))
    weight = (np.minimum.outer(y, x) / MARGIN).clip(max=1).astype(np.float32)
    relit = (grain.pixels + (background - grain.background)).clip(0, 255).astype(np.uint8)
    return np.asarray(cv2.blendLinear(relit, target.copy(), weight, 1 - weight))


def _patch(box: Floats) -> np.ndarray:
    return np.concatenate([np.floor(box[:2]) - MARGIN, np.ceil(box[2:]) + MARGIN]).astype(int)
