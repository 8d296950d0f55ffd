"""The half of augmentation that runs on the device."""

import jax
import jax.numpy as jnp

from pollen_jax.structures import Batch


def render(batch: Batch, height: int, width: int) -> jax.Array:
    """Warp and recolour a batch's windows into crops, float [B, height, width, 3] in 0–255."""

    def one(window: jax.Array, warp: jax.Array, fill: jax.Array, colour: jax.Array) -> jax.Array:
        pixels = _sample(window, warp, fill, height, width)
        mixed = sum(pixels[..., channel, None] * colour[:, channel] for channel in range(3))
        return jnp.clip(mixed + colour[:, 3], 0, 255)

    return jax.vmap(one)(batch.windows, batch.warps, batch.fills, batch.colours)


def _sample(
    window: jax.Array, warp: jax.Array, fill: jax.Array, height: int, width: int
) -> jax.Array:
    """Bilinear sampling. Pixel i spans i to i + 1, as it does for boxes."""
    across, down = jnp.arange(width)[None, :] + 0.5, jnp.arange(height)[:, None] + 0.5
    x, y = (row[0] * across + row[1] * down + row[2] - 0.5 for row in warp)
    left, top = jnp.floor(x), jnp.floor(y)
    rows, columns = window.shape[:2]
    flat = window.reshape(-1, 3)

    def tap(column: jax.Array, row: jax.Array) -> jax.Array:
        inside = (column >= 0) & (column < columns) & (row >= 0) & (row < rows)
        index = row.astype(jnp.int32) * columns + column.astype(jnp.int32)
        value = jnp.where(inside[..., None], jnp.take(flat, index, axis=0, mode="clip"), fill)
        return value * ((1 - jnp.abs(x - column)) * (1 - jnp.abs(y - row)))[..., None]

    return tap(left, top) + tap(left + 1, top) + tap(left, top + 1) + tap(left + 1, top + 1)
