"""Square crops around grains, cut in the same way for training, detection and ONNX."""

import math

import cv2
import numpy as np

from pollen_jax.data.images.slides import Slide
from pollen_jax.ops.boxes import centres, sizes
from pollen_jax.structures import Floats, Pixels


def squares(boxes: Floats, reach: float) -> Floats:
    """[..., 4] → [..., 4]: about the same middles, `reach` times as wide as the longer sides."""
    middles, half = centres(boxes), reach * sizes(boxes).max(axis=-1, keepdims=True) / 2
    return boxes.__array_namespace__().concatenate([middles - half, middles + half], axis=-1)


def crops(slide: Slide, boxes: Floats, reach: float, side: int) -> Pixels:
    """[N, side, side, 3]: the `squares` of `boxes` [N, 4], each scaled to `side` pixels."""
    cut = [crop(slide, square, side) for square in squares(boxes, reach)]
    return np.array(cut, np.uint8).reshape(-1, side, side, 3)


def crop(slide: Slide, square: Floats, side: int) -> Pixels:
    """Each pixel is the mean of a grid of bilinear samples, as in RoIAlign (He et al., 2017).

    Beyond the slide's edge, its outermost pixels are repeated.
    """
    left, top = (np.floor(square[:2]) - 1).clip(0, np.subtract(slide.size, 1)).astype(int).tolist()
    right, bottom = (np.ceil(square[2:]) + 1).clip((left + 1, top + 1), slide.size).astype(int)
    window = (left, top, int(right), int(bottom))
    part = slide.read(window, (window[2] - left, window[3] - top))
    width = square[2] - square[0]
    samples = side * max(1, math.ceil(width / side))
    step = width / samples
    x, y = square[:2] - (left, top) + step / 2 - 0.5
    fine = cv2.warpAffine(
        part,
        np.array([[step, 0, x], [0, step, y]]),
        (samples, samples),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return np.asarray(cv2.resize(fine, (side, side), interpolation=cv2.INTER_AREA))
