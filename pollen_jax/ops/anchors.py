"""The anchor boxes of an image, in the order of the network's outputs."""

import math

import numpy as np

from pollen_jax.config import ModelConfig
from pollen_jax.structures import Floats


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
