"""The anchor boxes of an image, in the order of the network's outputs."""

import math

import numpy as np

from pollen_jax.config import ModelConfig
from pollen_jax.structures import Floats, Ints


def anchors_by_level(model: ModelConfig, height: int, width: int) -> list[Floats]:
    """For each level, [rows × columns × shapes, 4]. Constant for an image size, hence NumPy."""
    assert model.anchor_sizes is not None, "fit the config to the data first"
    shapes = np.array(
        [
            (scale / math.sqrt(ratio), scale * math.sqrt(ratio))
            for ratio in model.anchor_ratios
            for scale in model.anchor_scales
        ]
    )
    levels = []
    for stride, size in zip(model.strides, model.anchor_sizes, strict=True):
        x, y = np.meshgrid(np.arange(0, width, stride), np.arange(0, height, stride))
        middles = np.stack([x, y, x, y], axis=-1).reshape(-1, 1, 4) + stride / 2
        extents = np.concatenate([-shapes, shapes], axis=-1) * size / 2
        levels.append((middles + extents).reshape(-1, 4).astype(np.float32))
    return levels


def neighbouring_anchors(model: ModelConfig, height: int, width: int) -> Ints:
    """[A, 9]: for each anchor, those of its shape in the 3 × 3 cells around it.

    At the image's edge, the outermost cells are repeated.
    """
    parts, start = [], 0
    for stride in model.strides:
        shape = (math.ceil(height / stride), math.ceil(width / stride), model.anchors_per_cell)
        grid = start + np.arange(math.prod(shape)).reshape(shape)
        padded = np.pad(grid, ((1, 1), (1, 1), (0, 0)), "edge")
        windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(0, 1))
        parts.append(windows.reshape(-1, 9))
        start += grid.size
    return np.concatenate(parts)
