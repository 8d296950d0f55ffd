"""Telling empty glass, on which no network needs to run."""

import cv2
import numpy as np

from pollen_jax.data.images.frames import resized_to, scaled_size
from pollen_jax.structures import Pixels

BLANK = 0.05  # benchmarks/empty_glass.py gives the contrast of the faintest real grains.


def contrast(pixels: Pixels) -> float:
    """The largest difference in a colour within ten pixels, over the brightest value.

    So neither uneven light nor a short exposure changes it much. Halving averages noise out.
    """
    half = resized_to(pixels, scaled_size((pixels.shape[1], pixels.shape[0]), 0.5))
    differences = cv2.morphologyEx(half, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))
    return int(differences.max()) / max(1, int(half.max()))


def is_blank(pixels: Pixels) -> bool:
    """For `pixels` at a scale where a grain is some tens of pixels wide, or less."""
    return contrast(pixels) < BLANK
