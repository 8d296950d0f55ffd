"""The layers that the networks are built from."""

from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax.nn.initializers import Initializer

from pollen_jax.models.convolution import convolve

Weights = dict[str, Any]  # arrays by path, such as "backbone/layer1.0/conv1/kernel"
Extras = dict[str, Any]  # the further outputs that a plugin's loss asks of a head, by name
EXTRA = "extra_"  # starts the name of the layer that gives one

IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_STD = 255 * np.array([0.229, 0.224, 0.225], np.float32)


def run(model: nn.Module, params: Any, *inputs: jax.Array) -> Any:
    """Left to itself, a GPU rounds the float32 factors of a product to 10 bits (TF32)."""
    with jax.default_matmul_precision("highest"):
        return model.apply({"params": params}, *inputs)


def normalised(images: jax.Array) -> jax.Array:
    """RGB from 0 to 255, [..., 3], as networks that were trained on ImageNet expect it."""
    return (images - IMAGENET_MEAN) / IMAGENET_STD


class Conv(nn.Module):
    features: int
    size: int
    stride: int = 1
    kernel_init: Initializer = nn.initializers.variance_scaling(2.0, "fan_in", "uniform")
    bias_init: Initializer | None = nn.initializers.zeros
    precision: str = "float32"

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", self.kernel_init, shape)
        y = convolve(x, kernel, self.stride, self.precision)
        if self.bias_init:
            y += self.param("bias", self.bias_init, (self.features,)).astype(y.dtype)
        return y


class FrozenNorm(nn.Module):
    """Batch norm with fixed statistics, which comes down to a scale and a shift."""

    initial_scale: float = 1.0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        scale = self.param("scale", nn.initializers.constant(self.initial_scale), x.shape[-1:])
        shift = self.param("shift", nn.initializers.zeros, x.shape[-1:])
        return (x * scale + shift).astype(x.dtype)
