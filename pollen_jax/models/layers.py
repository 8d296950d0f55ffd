"""The layers that the whole network is built from."""

import flax.linen as nn
import jax
from jax.nn.initializers import Initializer

from pollen_jax.models.convolution import convolve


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
