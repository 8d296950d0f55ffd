"""From a camera's values to 8 bits. Nothing is stretched, so that a blank slide stays blank."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from pollen_jax.structures import Pixels

DEPTHS = (8, 10, 12, 14, 16)
SIGNED_ZERO = 32768  # ImageJ and some cameras store a signed value with this added.
OVERSHOOT = 1.5  # Filtering takes floating-point values a little past white.
SAMPLED_SIDE = 1024


class Tones(NamedTuple):
    black: float
    white: float

    def to_8_bits(self, values: np.ndarray) -> Pixels:
        if values.dtype == np.uint8:
            return values
        scaled = (values.astype(np.float32) - self.black) * (255 / (self.white - self.black))
        return np.nan_to_num(scaled).round().clip(0, 255).astype(np.uint8)


def tones_of(samples: Iterable[np.ndarray], bits: int | None = None) -> Tones:
    """From parts [H, W, C] of one file, and the depth that it states.

    That depth is believed unless the values pass it, or would all be nearly black under it: much
    software calls whatever it stores in two bytes 16 bits deep.
    """
    lows, tops, dtype = [], [], np.dtype(np.uint8)
    for sample in samples:
        if (dtype := sample.dtype) == np.uint8:
            return Tones(0, 255)
        if (values := _usual_values(sample)).size:
            lows.append(float(values.min()))
            tops.append(float(values.max()))
    if not tops:
        return Tones(0, 1 if dtype.kind == "f" else np.iinfo(dtype).max)
    low, top = min(lows), max(tops)
    whites = [2**depth - 1 for depth in DEPTHS]
    if dtype.kind == "f":
        return Tones(0, next((w for w in (1, *whites) if top <= OVERSHOOT * w), top))
    if dtype == np.int16 and low < -(2**12):
        return Tones(-SIGNED_ZERO, SIGNED_ZERO - 1)
    black = SIGNED_ZERO if SIGNED_ZERO <= low <= top < SIGNED_ZERO + 2**12 else 0
    if bits and 2**bits > top - black and (bits < 8 * dtype.itemsize or top - black >= 2**12):
        return Tones(black, black + 2**bits - 1)
    return Tones(black, black + next((w for w in whites if top - black <= w), top))


def _usual_values(sample: np.ndarray) -> np.ndarray:
    """Without hot and dead pixels, and without the highest value, which fills empty tiles."""
    step = 1 + min(sample.shape[:2]) // SAMPLED_SIDE
    finite = np.nan_to_num(sample[::step, ::step].astype(np.float32), posinf=0, neginf=0)
    values = cv2.medianBlur(np.ascontiguousarray(finite), 5).ravel()
    limits = np.finfo if sample.dtype.kind == "f" else np.iinfo
    return values[values < limits(sample.dtype).max]
