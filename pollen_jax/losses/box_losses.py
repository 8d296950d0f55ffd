"""The table of box losses that `loss.box` chooses from."""

from collections.abc import Callable
from typing import NamedTuple

import jax

from pollen_jax.losses import formulas


class BoxLoss(NamedTuple):
    """How the box head is trained."""

    loss: Callable[..., jax.Array]
    """(error [..., 4], boxes [..., 4], targets [..., 4], log_var) → [...]

    `error` is the predicted offsets less the true ones. `boxes` and `targets` are the same two as
    corners in pixels. `log_var` is None unless the box σ weighs the loss."""

    extras: tuple[str, ...] = ()
    """Further outputs of the box head, as for a `ClassLoss`."""


def _smooth_l1(
    error: jax.Array, boxes: jax.Array, targets: jax.Array, log_var: jax.Array | None
) -> jax.Array:
    if log_var is None:
        return formulas.smooth_l1(error).sum(-1)
    return formulas.bayesian_smooth_l1(error, log_var).sum(-1)


BOX_LOSSES: dict[str, BoxLoss] = {"smooth_l1": BoxLoss(_smooth_l1)}
