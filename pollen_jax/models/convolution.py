"""Convolution, and a faster route to the same numbers on a CPU.

XLA's CPU convolution computes the weight gradient at less than half the speed of its matrix
product, and transposes the whole kernel for the input gradient. Wide layers therefore go through
matrix products. Narrow ones do not: there, copying the shifted inputs costs more than it saves.
"""

import functools

import jax
import jax.numpy as jnp

MIN_CHANNELS = 128  # from here on, products win for the gradients
MAX_FORWARD_CELLS = 1024  # and up to here, over the whole batch, for the forward pass too


def convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """[B, H, W, I] and [k, k, I, O] → [B, ⌈H / stride⌉, ⌈W / stride⌉, O], for odd k."""
    if jax.default_backend() == "cpu" and max(kernel.shape[2:]) >= MIN_CHANNELS:
        return by_products(x, kernel, stride)
    return plain(x, kernel, stride)


def plain(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    padding = [(len(kernel) // 2, len(kernel) // 2)] * 2  # equal sides, as pretrained weights expect
    return jax.lax.conv_general_dilated(
        x, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def by_products(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    shape = x[:, ::stride, ::stride].shape[:3]
    if len(kernel) > 1 and shape[0] * shape[1] * shape[2] > MAX_FORWARD_CELLS:
        return plain(x, kernel, stride)
    patches = jnp.concatenate(_shifts(x, len(kernel), stride), axis=1)
    return (patches @ kernel.reshape(-1, kernel.shape[-1])).reshape(*shape, -1)


def _forward(
    x: jax.Array, kernel: jax.Array, stride: int
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    return by_products(x, kernel, stride), (x, kernel)


def _backward(
    stride: int, saved: tuple[jax.Array, jax.Array], grad: jax.Array
) -> tuple[jax.Array, jax.Array]:
    x, kernel = saved
    taps = list(kernel.reshape(-1, *kernel.shape[2:]))
    if stride == 1:
        # Shifting the gradient the other way serves both results, and x is transposed only once.
        shifted = _shifts(grad, len(kernel), 1)[::-1]
        inputs = _transposed(x.reshape(-1, x.shape[-1]))
        kernel_grad = [inputs @ part for part in shifted]
        x_grad = functools.reduce(jnp.add, (p @ tap.T for p, tap in zip(shifted, taps, strict=True)))
    else:
        grad = grad.reshape(-1, grad.shape[-1])
        shifted, unshift = jax.vjp(lambda x: _shifts(x, len(kernel), stride), x)
        kernel_grad = [_transposed(part) @ grad for part in shifted]
        (x_grad,) = unshift([grad @ tap.T for tap in taps])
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


def _transposed(matrix: jax.Array) -> jax.Array:
    """Really moved in memory: XLA's product is slow when it has to transpose its left side."""
    return jax.lax.optimization_barrier(matrix.T)
