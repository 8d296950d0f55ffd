"""Running a network on the crop around each box."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pollen_jax.data.images.crops import crops
from pollen_jax.data.images.slides import Slide
from pollen_jax.models.layers import Weights
from pollen_jax.models.vit import image_side, vit_features
from pollen_jax.structures import Floats

VIT_REACH = 1.05  # The frozen features are of the grain alone, so neighbours cannot sway them.
BATCH_GRAINS = {"cpu": 4, "gpu": 64}  # Small on a CPU, where padding a batch wastes the most.
NO_BOX = (0.0, 0, 1, 1)  # fills a batch


def frozen_features(vit: Weights, slide: Slide, boxes: Floats) -> Floats:
    """The frozen ViT's [N, D], for `boxes` [N, 4]."""
    side = image_side(vit)
    return in_batches(lambda batch: _vit(vit, crops(slide, batch, VIT_REACH, side)), boxes)


def in_batches(function: Callable[[Floats], Any], boxes: Floats) -> Any:
    """`function` of any number of boxes, called on batches of one size so that it compiles once."""
    size = BATCH_GRAINS.get(jax.default_backend(), BATCH_GRAINS["gpu"])
    if not len(boxes):
        shapes = jax.eval_shape(lambda: function(np.tile(NO_BOX, (size, 1))))
        return jax.tree.map(lambda each: np.zeros((0, *each.shape[1:]), each.dtype), shapes)
    padding = np.tile(NO_BOX, (-len(boxes) % size, 1))
    parts = [function(batch) for batch in np.vstack([boxes, padding]).reshape(-1, size, 4)]
    return jax.tree.map(lambda *arrays: np.concatenate(arrays)[: len(boxes)], *parts)


@jax.jit
def _vit(weights: Weights, pixels: jax.Array) -> jax.Array:
    return vit_features(weights, pixels.astype(jnp.float32))
