"""Telling empty glass, on which no network needs to run."""

import cv2
import numpy as np

from pollen_jax.data.images.frames import resized_to, scaled_size
from pollen_jax.structures import Pixels

# The general finder still boxes grains that are faded to a contrast of 0.02, and none at this one.
BLANK = 0.015


def contrast(pixels: Pixels) -> float:
    """The largest difference in a colour within twelve pixels, over the brightest value.

    So neither uneven light nor a short exposure changes it much. Shrinking averages noise out.
    """
    small = resized_to(pixels, scaled_size((pixels.shape[1], pixels.shape[0]), 0.25))
    differences = cv2.morphologyEx(small, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return int(differences.max()) / max(1, int(small.max()))


def is_blank(pixels: Pixels) -> bool:
    """For `pixels` at a scale where a grain is some tens of pixels wide, or less."""
    return contrast(pixels) < BLANK
