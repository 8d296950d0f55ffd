"""The table of class losses that `loss.classification` chooses from."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from pollen_jax.losses import formulas

PRIOR = 0.01  # the probability of a grain that an untrained anchor reports


class ClassLoss(NamedTuple):
    """How a class head with C outputs for K taxa is trained and read."""

    loss: Callable[..., jax.Array]
    """(logits [..., C], one-hot or all-zero targets [..., K], log_var, alpha, gamma) → [...]"""

    scores: Callable[[jax.Array], jax.Array]
    """logits [..., C] → scores [..., K] from 0 to 1. The first K logits are the taxa's."""

    initial_bias: Callable[[int], list[float]]
    """K → the C biases that the head starts with"""

    min_taxa: int = 1

    naming: Callable[..., jax.Array] = formulas.bayesian_softmax_focal
    """The crop namer's, which sees no background:
    (logits [N, K], labels [N], log_var, alpha, gamma) → [N]"""

    extras: tuple[str, ...] = ()
    """Further outputs of the class head and of the namer, each one number for an anchor or a
    grain. Both losses get them as keyword arguments. They start near 0."""


def _sigmoid(
    logits: jax.Array, targets: jax.Array, log_var: jax.Array, alpha: float, gamma: float
) -> jax.Array:
    return formulas.bayesian_sigmoid_focal(logits, targets, log_var, alpha, gamma).sum(-1)


def _softmax_with_background(
    logits: jax.Array, targets: jax.Array, log_var: jax.Array, alpha: float, gamma: float
) -> jax.Array:
    labels = jnp.where(targets.any(-1), targets.argmax(-1), targets.shape[-1])
    return formulas.bayesian_softmax_focal(logits, labels, log_var, alpha, gamma)


CLASS_LOSSES: dict[str, ClassLoss] = {
    "sigmoid": ClassLoss(
        loss=_sigmoid,
        scores=jax.nn.sigmoid,
        initial_bias=lambda taxa: [math.log(PRIOR / (1 - PRIOR))] * taxa,
    ),
    "softmax": ClassLoss(
        loss=_softmax_with_background,
        scores=lambda logits: jax.nn.softmax(logits)[..., :-1],
        initial_bias=lambda taxa: [math.log(PRIOR / taxa / (1 - PRIOR))] * taxa + [0.0],
    ),
    "softmax_uniform": ClassLoss(
        loss=formulas.bayesian_softmax_focal_uniform,
        scores=jax.nn.softmax,
        initial_bias=lambda taxa: [0.0] * taxa,
        min_taxa=2,
    ),
}
