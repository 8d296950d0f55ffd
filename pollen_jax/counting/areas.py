"""The areas in which a check looks for missed grains, and how much in each has no box."""

import itertools

import cv2
import numpy as np

from pollen_jax.data.images.recordings import Window
from pollen_jax.data.images.slides import Slide
from pollen_jax.structures import Floats, Ints, Pixels

Grid = tuple[int, int]  # columns, rows

AREA_GRAINS = 7  # An area is about this many grains wide, which a person takes in at a glance.
AREA_PIXELS = 56  # It is measured at this width, so a grain is 8 pixels wide,
GRAIN_PIXELS = 50  # and covers this many.
BACKGROUND_PIXELS = 41
CONTRAST, BLACK = 15, 40  # of 255
DARK_FIELD = 0.7  # A picture with a larger share of black has no ring, but a black background.
MARGIN = 0.2  # of a box's size. A grain's halo lies outside its box.
AT_ONCE = 8  # areas each way, so that a whole slide is read in parts


def grid_for(region: Window, diameter: float) -> Grid:
    columns, rows = np.subtract(region[2:], region[:2]) / (AREA_GRAINS * diameter)
    return max(1, round(columns)), max(1, round(rows))


def areas_of(region: Window, grid: Grid) -> Ints:
    """[columns × rows, 4], row by row."""
    xs, ys = _edges(region, grid)
    corners = (np.meshgrid(xs[:-1], ys[:-1]), np.meshgrid(xs[1:], ys[1:]))
    return np.stack([*corners[0], *corners[1]], axis=-1).reshape(-1, 4)


def area_numbers(region: Window, grid: Grid, points: Floats) -> Ints:
    """[N, 2] → [N]. A point outside the region belongs to the nearest area."""
    columns, rows = (
        np.searchsorted(edges[1:-1], points[:, axis], side="right")
        for axis, edges in enumerate(_edges(region, grid))
    )
    return rows * grid[0] + columns


def unboxed(slide: Slide, region: Window, grid: Grid, boxes: Floats) -> list[int]:
    """For each area, how many grains would cover what stands out in it but has no box."""
    xs, ys = _edges(region, grid)
    amounts = np.zeros(grid[::-1])
    for row, column in itertools.product(*(range(0, n, AT_ONCE) for n in grid[::-1])):
        part = amounts[row : row + AT_ONCE, column : column + AT_ONCE]
        rows, columns = part.shape
        x1, y1, x2, y2 = map(int, (xs[column], ys[row], xs[column + columns], ys[row + rows]))
        pixels = slide.read((x1, y1, x2, y2), size := (columns * AREA_PIXELS, rows * AREA_PIXELS))
        if max(map(np.ptp, cv2.split(pixels))) <= CONTRAST:
            continue  # Nothing can stand out, and the median filter is slow.
        stands_out = _foreground(pixels)
        scaled = (boxes - (x1, y1, x1, y1)) * np.tile(np.divide(size, (x2 - x1, y2 - y1)), 2)
        scaled += MARGIN * (scaled - scaled[:, [2, 3, 0, 1]])
        is_near = np.all((scaled[:, 2:] > 0) & (scaled[:, :2] < size), axis=1)
        for left, top, right, bottom in scaled[is_near].round().clip(min=0).astype(int):
            stands_out[top:bottom, left:right] = 0
        # Specks, lines and the rims of boxed grains are too thin to be grains.
        stands_out = cv2.morphologyEx(stands_out, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
        part[:] = stands_out.reshape(rows, AREA_PIXELS, columns, AREA_PIXELS).sum(axis=(1, 3))
    return (amounts / GRAIN_PIXELS).round().astype(int).ravel().tolist()


def _foreground(pixels: Pixels) -> np.ndarray:
    """uint8 [H, W]: 1 where it is unlike its surroundings, but for the edge of a black ring."""
    contrast = cv2.absdiff(pixels, cv2.medianBlur(pixels, BACKGROUND_PIXELS)).max(axis=2)
    mask = (contrast > CONTRAST).astype(np.uint8)
    is_black = (cv2.medianBlur(pixels, 11).max(axis=2) < BLACK).astype(np.uint8)
    if is_black.mean() < DARK_FIELD:
        mask[cv2.dilate(is_black, np.ones((13, 13), np.uint8)) > 0] = 0
    return cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))  # fills pale grains


def _edges(region: Window, grid: Grid) -> list[Ints]:
    return [
        region[axis] + (region[axis + 2] - region[axis]) * np.arange(count + 1) // count
        for axis, count in enumerate(grid)
    ]
