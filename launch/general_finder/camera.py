"""What the illumination, the eyepiece and the camera do to a whole field [S, S, 3]."""

import math

import cv2
import numpy as np

from pollen_jax.data.composing.clutter import Rng, log_uniform, softened
from pollen_jax.ops.boxes import centres
from pollen_jax.structures import Floats, Pixels


def in_dark_field(field: Floats, empty: Floats, detail: int, rng: Rng) -> Floats:
    """Bodies glow in fluorescence, and in dark field mostly their edges do."""
    glow = np.abs(np.log(field.clip(min=1) / empty)).mean(axis=2)
    if rng.random() < 0.4:
        glow = 0.2 * glow + 3 * np.abs(glow - softened(glow, 1.5 * detail))
    black = rng.uniform(0, 60, 3) * rng.choice([0, 0.3, 1])
    return (black + np.tanh(1.5 * glow)[..., None] * rng.uniform(60, 240, 3)).astype(np.float32)


def add_eyepiece_ring(field: Floats, boxes: Floats, rng: Rng) -> Floats:
    """Returns the boxes that still show."""
    side = len(field)
    radius, angle = side * log_uniform(0.15, 9, rng), rng.uniform(0, 2 * math.pi)
    away = max(0, radius - side * rng.uniform(-0.25, 0.5))
    middle = side / 2 + away * np.array([math.cos(angle), math.sin(angle)])
    y, x = np.indices((side, side))
    inside = radius - np.hypot(x - middle[0], y - middle[1])
    fringe = log_uniform(1, 12, rng) * rng.uniform(0.6, 1.4, 3)
    light = (0.5 + inside[..., None] / fringe).clip(0, 1)
    field[:] = field * light + rng.uniform(0, 25) * (1 - light)
    return boxes[np.linalg.norm(centres(boxes) - middle, axis=1) < radius]


def add_scale_bar(field: Floats, boxes: Floats, rng: Rng) -> Floats:
    """Returns the boxes that still show."""
    (x, y), length = rng.integers(0, len(field) - 40, 2).tolist(), int(log_uniform(20, 150, rng))
    ink, paper = rng.permutation([0, 255]).tolist()
    overlay = field.clip(0, 255).astype(np.uint8)
    if rng.random() < 0.5:
        low, high = (x - 3, y - 3), (x + length + 3, y + length // 3 + 3)
        cv2.rectangle(overlay, low, high, (paper,) * 3, cv2.FILLED)
        boxes = boxes[~((centres(boxes) > low) & (centres(boxes) < high)).all(axis=1)]
    cv2.rectangle(overlay, (x, y), (x + length, y + length // 30), (ink,) * 3, cv2.FILLED)
    text, place = f"{rng.choice([10, 20, 50, 80, 100])} um", (x, y + length // 3)
    cv2.putText(overlay, text, place, 0, length / 110, (ink,) * 3, 1 + length // 70, cv2.LINE_AA)
    field[:] = overlay
    return boxes


def photographed(field: Floats, detail: int, rng: Rng) -> Pixels:
    blur = log_uniform(0.2, 0.9 * detail, rng)
    if rng.random() < 0.3:  # Each colour has its own focus.
        planes = [softened(field[..., n], blur * rng.uniform(0.6, 2)) for n in range(3)]
        field = np.dstack(planes)
    else:
        field = softened(field, blur)
    if rng.random() < 0.2:  # the camera's sharpening
        field += rng.uniform(0, 1.2) * (field - softened(field, 1.2 * detail))
    field += log_uniform(0.3, 5, rng) * rng.standard_normal(field.shape, np.float32)
    if rng.random() < 0.08:
        field[:] = field.mean(axis=2, keepdims=True)
    return field.clip(0, 255).astype(np.uint8)
