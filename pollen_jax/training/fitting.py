"""Filling in the settings that depend on the data: working scale, crop and anchors."""

import math

import numpy as np

from pollen_jax.config import Config
from pollen_jax.structures import Floats, LabelledSet

SMALLEST_GRAIN_PIXELS = 16  # what the finest level, at a stride of 8, still finds well
MAX_ENLARGEMENT = 3.0
CELL = 32  # crops are whole cells of the backbone's last stage


def fit_to_data(config: Config, train: LabelledSet) -> Config:
    """Set each of `input.scale`, `input.crop` and `model.anchor_sizes` that is null."""
    by_taxon = train.grain_sizes()
    sizes = np.concatenate(list(by_taxon.values()))
    typical = sorted((image.size for image in train.images), key=math.prod)[len(train.images) // 2]
    settings = config.input

    if settings.scale:
        scale = settings.scale
    elif settings.grain_pixels:
        # The small grains may be a rare taxon, which a quantile of all grains would not see.
        small = min(np.quantile(sizes, 0.05), *(np.median(s) for s in by_taxon.values()))
        wanted = max(settings.grain_pixels / np.median(sizes), SMALLEST_GRAIN_PIXELS / small)
        scale = round(float(min(wanted, MAX_ENLARGEMENT)), 3)
    else:
        scale = min(settings.short_side / min(typical), settings.long_side / max(typical))

    crop = settings.crop or tuple(CELL * math.ceil(round(side * scale) / CELL) for side in typical)
    # A crop must hold a large grain whole, or its taxon would only ever be seen in pieces.
    needed = CELL * math.ceil(1.25 * np.quantile(sizes, 0.99) * scale / CELL)
    if settings.crop and not settings.scale:
        crop = tuple(max(side, needed) for side in crop)

    anchors = config.model.anchor_sizes or _anchor_sizes(sizes * scale, config.model.strides)
    return config.updated({"input.scale": scale, "input.crop": crop, "model.anchor_sizes": anchors})


def _anchor_sizes(sizes: Floats, strides: tuple[int, ...]) -> tuple[float, ...]:
    """Start near the small grains, and at least double at each level to reach the large ones."""
    small, large = np.quantile(sizes, (0.1, 0.98))
    first = np.clip(small, 2 * strides[0], 6 * strides[0])
    growth = max(2.0, (large / first) ** (1 / max(len(strides) - 1, 1)))
    return tuple(round(float(first * growth**level), 1) for level in range(len(strides)))
