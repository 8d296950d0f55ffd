"""Convolution, and the choice among faster routes to the same numbers on a CPU.

XLA's CPU convolution gains nothing from bfloat16, and computes the weight gradient at half the
speed of its matrix product. So layers that are wide enough go through matrix products. Narrow ones
do not: there, rearranging the inputs costs more than it saves.
"""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from pollen_jax.models.winograd import by_winograd

WINOGRAD_CHANNELS = 64
WINOGRAD_CELLS_PER_CHANNEL = 2  # with fewer, transforming the kernel outweighs the saving
PRODUCT_CHANNELS = 128
PORTABLE = "portable"  # in place of a precision: float32 by the plain route, which ONNX has too


def convolve(x: jax.Array, kernel: jax.Array, stride: int, precision: DTypeLike) -> jax.Array:
    """[B, H, W, I] and [k, k, I, O] → [B, ⌈H / stride⌉, ⌈W / stride⌉, O], for odd k.

    `precision` is the coarsest type that may be used. A CPU keeps its results in float32.
    """
    if precision == PORTABLE:
        return plain(x, kernel, stride)
    if jax.default_backend() != "cpu":
        return plain(x.astype(precision), kernel.astype(precision), stride)
    narrow, wide = sorted(kernel.shape[2:])
    cells = x.size // x.shape[-1]
    if (
        (len(kernel), stride) == (3, 1)
        and narrow >= WINOGRAD_CHANNELS
        and cells >= WINOGRAD_CELLS_PER_CHANNEL * wide
    ):
        return by_winograd(x, kernel, precision)
    if wide >= PRODUCT_CHANNELS and (narrow >= WINOGRAD_CHANNELS or cells < 1024):
        return by_products(x, kernel, stride, precision)
    return plain(x, kernel, stride)


def max_pool(x: jax.Array, precision: DTypeLike) -> jax.Array:
    """Over 3 × 3 cells at a stride of 2, for values that are not negative."""
    height, width = x.shape[1:3]
    x = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))  # apart, which `export` relies on
    if precision == PORTABLE or jax.default_backend() != "cpu":
        return nn.max_pool(x, (3, 3), (2, 2))
    # XLA's own pooling is not vectorised on a CPU.
    for axis, size in ((1, height), (2, width)):
        taps = (jax.lax.slice_in_dim(x, start, start + size, 2, axis) for start in range(3))
        x = functools.reduce(jnp.maximum, taps)
    return x


def plain(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    padding = [(len(kernel) // 2,) * 2] * 2  # equal sides, as pretrained weights expect
    return jax.lax.conv_general_dilated(
        x, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


_product = functools.partial(jnp.dot, preferred_element_type=jnp.float32)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def by_products(x: jax.Array, kernel: jax.Array, stride: int, precision: DTypeLike) -> jax.Array:
    patches = jnp.concatenate(_shifts(x.astype(precision), len(kernel), stride), axis=1)
    result = _product(patches, kernel.astype(precision).reshape(-1, kernel.shape[-1]))
    return result.reshape(*x[:, ::stride, ::stride].shape[:3], -1)


def _forward(
    x: jax.Array, kernel: jax.Array, stride: int, precision: DTypeLike
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    return by_products(x, kernel, stride, precision), (x, kernel)


def _backward(
    stride: int, precision: DTypeLike, saved: tuple[jax.Array, jax.Array], grad: jax.Array
) -> tuple[jax.Array, jax.Array]:
    x, kernel = saved
    grad = grad.astype(precision)
    taps = list(kernel.astype(precision).reshape(-1, *kernel.shape[2:]))
    if stride == 1:
        # Shifting the gradient the other way serves both results, and x is transposed only once.
        shifted = _shifts(grad, len(kernel), 1)[::-1]
        inputs = _transposed(x.reshape(-1, x.shape[-1]), precision)
        kernel_grad = [_product(inputs, part) for part in shifted]
        parts = (_product(part, tap.T) for part, tap in zip(shifted, taps, strict=True))
        x_grad = functools.reduce(jnp.add, parts)
    else:
        grad = grad.reshape(-1, grad.shape[-1])
        shifted, unshift = jax.vjp(lambda x: _shifts(x, len(kernel), stride), x)
        kernel_grad = [_product(_transposed(part, precision), grad) for part in shifted]
        (x_grad,) = unshift([_product(grad, tap.T) for tap in taps])
    return x_grad.reshape(x.shape), jnp.stack(kernel_grad).reshape(kernel.shape)


by_products.defvjp(_forward, _backward)


def _shifts(x: jax.Array, size: int, stride: int) -> list[jax.Array]:
    """What each of the kernel's taps sees, as [cells, channels]."""
    batch, height, width, channels = x.shape
    padded = jnp.pad(x, ((0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0)))
    return [
        jax.lax.slice(
            padded, (0, i, j, 0), (batch, i + height, j + width, channels), (1, stride, stride, 1)
        ).reshape(-1, channels)
        for i in range(size)
        for j in range(size)
    ]


def _transposed(matrix: jax.Array, precision: DTypeLike) -> jax.Array:
    """Really moved in memory: XLA's product is slow when it has to transpose its left side."""
    return jax.lax.optimization_barrier(matrix.astype(precision).T)
