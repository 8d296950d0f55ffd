"""3 × 3 convolution with a quarter of the multiplications: F(4 × 4, 3 × 3) of Lavin and Gray, 2016.

Each 6 × 6 patch and the kernel are carried into a space where convolving is multiplying. Over all
patches and channels that makes 36 matrix products, whose results are carried back to 4 × 4 tiles.
The transforms magnify rounding fourfold, which in bfloat16 makes about 1 % of a result.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

TILE = 4

# Polynomials are evaluated at these points and at infinity. They round less than half as much as
# the usual 0, ±1 and ±2 (Barabasz et al., 2020).
_POINTS = (0, 2 / 3, -2 / 3, 3 / 2, -3 / 2)


def _evaluation(coefficients: int) -> np.ndarray:
    return np.vstack([np.vander(_POINTS, coefficients, increasing=True), np.eye(coefficients)[-1]])


_FROM_PATCH = np.linalg.inv(_evaluation(6)).T.round(12)
_KERNEL, _TILE = _evaluation(3), _evaluation(TILE).T
_FROM_KERNEL: Any = np.kron(_KERNEL, _KERNEL).astype(np.float32)  # [36, 9]
_TO_TILE: Any = np.kron(_TILE, _TILE).astype(np.float32)  # [16, 36]


_product = functools.partial(jnp.matmul, preferred_element_type=jnp.float32)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def by_winograd(x: jax.Array, kernel: jax.Array, precision: DTypeLike) -> jax.Array:
    """[B, H, W, I] and [3, 3, I, O] → [B, H, W, O]. Only the 36 products are in `precision`."""
    return _apply(_patches(x).astype(precision), kernel, x.shape)


def _backward(
    precision: DTypeLike, saved: tuple[jax.Array, jax.Array], grad: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The input's gradient is a convolution of `grad` with the mirrored kernel. The kernel's is
    that convolution's own kernel gradient, with x in the place of the gradient."""
    x, kernel = saved
    patches = _patches(grad).astype(precision)
    x_grad = _apply(patches, kernel[::-1, ::-1].swapaxes(2, 3), x.shape)

    batch, height, width, channels = x.shape
    rows, columns = _tile_counts(x.shape)
    tiles = jnp.pad(x, ((0, 0), (0, TILE * rows - height), (0, TILE * columns - width), (0, 0)))
    tiles = tiles.reshape(batch, rows, TILE, columns, TILE, channels).transpose(2, 4, 5, 0, 1, 3)
    tiles = _TO_TILE.T @ jax.lax.optimization_barrier(tiles).reshape(16, -1)
    products = _product(tiles.astype(precision).reshape(36, channels, -1), patches)
    kernel_grad = _FROM_KERNEL.T @ products.reshape(36, -1)
    return x_grad, kernel_grad.reshape(kernel.shape)[::-1, ::-1]


by_winograd.defvjp(lambda x, kernel, to: (by_winograd(x, kernel, to), (x, kernel)), _backward)


def _tile_counts(shape: Sequence[int]) -> tuple[int, int]:
    return -(-shape[1] // TILE), -(-shape[2] // TILE)


def _patches(x: jax.Array) -> jax.Array:
    """[B, H, W, C] → [36, tiles, C]. Barriers keep XLA from computing each pass six times over."""
    batch, height, width, channels = x.shape
    rows, columns = _tile_counts(x.shape)
    x = jnp.pad(x, ((0, 0), (1, TILE * rows - height + 3), (1, TILE * columns - width + 3), (0, 0)))
    x = jax.lax.optimization_barrier(x).reshape(batch, rows + 1, TILE, columns + 1, TILE, channels)
    steps = [divmod(offset, TILE) for offset in range(6)]  # which tile, and where in it
    x = jnp.stack(_transformed([x[:, tile : tile + rows, at] for tile, at in steps]))
    x = jax.lax.optimization_barrier(x)
    x = jnp.stack(_transformed([x[..., tile : tile + columns, at, :] for tile, at in steps]), 1)
    return x.reshape(36, -1, channels)


def _transformed(lines: Sequence[jax.Array]) -> list[jax.Array]:
    return [
        functools.reduce(
            jax.lax.add,
            [line if c == 1 else line * float(c) for c, line in zip(row, lines, strict=True) if c],
        )
        for row in _FROM_PATCH
    ]


def _apply(patches: jax.Array, kernel: jax.Array, shape: Sequence[int]) -> jax.Array:
    batch, height, width, _ = shape
    rows, columns = _tile_counts(shape)
    kernel = (_FROM_KERNEL @ kernel.reshape(9, -1)).reshape(36, *kernel.shape[2:])
    products = _product(patches, kernel.astype(patches.dtype))
    tiles = (_TO_TILE @ products.reshape(36, -1)).reshape(TILE, TILE, batch, rows, columns, -1)
    image = tiles.transpose(2, 3, 0, 4, 1, 5).reshape(batch, TILE * rows, TILE * columns, -1)
    return image[:, :height, :width]
