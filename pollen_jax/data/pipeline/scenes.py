"""A training image, with grains from other images pasted on so that each crop teaches more."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from pollen_jax.ops.boxes import intersection
from pollen_jax.structures import Floats, Ints, Pixels

MARGIN = 3  # pixels around a grain, over which its patch fades out
TRIES = 30


class Cutout(NamedTuple):
    """A grain with a little of its surroundings."""

    pixels: Pixels
    box: Floats  # [4] within them
    label: int
    background: Floats  # [3] of its own slide


class Scene(NamedTuple):
    pixels: Pixels
    boxes: Floats  # [N, 4]
    labels: Ints  # [N]: a taxon or IGNORED
    background: Floats  # [3]
    # Each with its top left corner. They are drawn only into a window, which spares a large frame
    # from being copied.
    pasted: tuple[tuple[Cutout, Ints], ...] = ()

    def window(self, corner: Ints, size: tuple[int, int]) -> Pixels:
        """Beyond the image, it has the background's colour."""
        (left, top), (width, height) = corner, size
        part = self.pixels[top : top + height, left : left + width]
        window = np.empty((height, width, 3), np.uint8)
        if part.shape != window.shape:
            window[:] = self.background
        window[: part.shape[0], : part.shape[1]] = part
        for grain, place in self.pasted:
            _blend(grain, window, place - corner, self.background)
        return window


def cutouts(scene: Scene) -> dict[int, Cutout]:
    """The grains that are whole and touch no other box, by their boxes' indices."""
    height, width = scene.pixels.shape[:2]
    found = {}
    for index in np.flatnonzero(scene.labels >= 0).tolist():
        box = scene.boxes[index]
        x1, y1, x2, y2 = np.r_[np.floor(box[:2]) - MARGIN, np.ceil(box[2:]) + MARGIN].astype(int)
        whole = min(x1, y1) >= 0 and x2 <= width and y2 <= height
        if whole and np.count_nonzero(intersection(scene.boxes, box)) == 1:
            pixels, label = scene.pixels[y1:y2, x1:x2].copy(), scene.labels[index]
            found[index] = Cutout(pixels, box - (x1, y1, x1, y1), label, scene.background)
    return found


def paste(scene: Scene, grains: Iterable[Cutout], rng: np.random.Generator) -> Scene:
    """Add each grain that finds a place where it covers no box."""
    boxes, labels, pasted = scene.boxes, scene.labels, scene.pasted
    size = np.array(scene.pixels.shape[1::-1])
    for grain in grains:
        extent = np.array(grain.pixels.shape[1::-1])
        if (extent > size).any():
            continue
        places = rng.integers(0, size - extent + 1, (TRIES, 2))
        moved = places[:, [0, 1, 0, 1]] + grain.box
        is_free = ~intersection(moved[:, None], boxes).any(axis=1)
        if is_free.any():
            pasted += ((grain, places[is_free.argmax()]),)
            boxes = np.vstack([boxes, moved[is_free.argmax()]])
            labels = np.append(labels, grain.label)
    return scene._replace(boxes=boxes, labels=labels, pasted=pasted)


def _blend(grain: Cutout, window: Pixels, corner: Ints, background: Floats) -> None:
    (left, top), (height, width) = corner.tolist(), grain.pixels.shape[:2]
    rows = np.arange(max(0, -top), min(height, window.shape[0] - top))
    columns = np.arange(max(0, -left), min(width, window.shape[1] - left))
    if not (rows.size and columns.size):
        return
    y, x = (np.minimum(at, side - 1 - at) + 0.5 for at, side in ((rows, height), (columns, width)))
    weight = (np.minimum.outer(y, x) / MARGIN).clip(max=1).astype(np.float32)
    shown = grain.pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    relit = cv2.add(shown, (*(background - grain.background).tolist(), 0))
    target = window[top + rows[0] :, left + columns[0] :][: len(rows), : len(columns)]
    target[:] = cv2.blendLinear(relit, target.copy(), weight, 1 - weight)
