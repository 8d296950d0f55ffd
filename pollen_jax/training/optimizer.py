"""The optimiser of the weights and of the two log-variances, which live in its state."""

import functools
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax

from pollen_jax.config import Config
from pollen_jax.losses.objective import INITIAL_LOG_VAR, LogVar
from pollen_jax.models.layers import EXTRA, Weights
from pollen_jax.models.namer import NAMER
from pollen_jax.training.muon import muon

ADAM_EPSILON = 1e-7  # Keras's; it matters once gradients are clipped to a norm of 0.001
LOG_VAR_LIMIT = 12.0  # a task without error (one taxon, say) would drive s down for ever
WARM_UP_SHARE = 0.05
FIRST_FACTOR, LAST_FACTOR = 0.05, 0.01  # of the cosine schedule, on the rate

Scalar = np.number | jax.Array


class SigmaState(NamedTuple):
    log_var: LogVar
    inner: optax.OptState  # holds the moments of both the weights and `log_var`


def with_log_variances(
    inner: optax.GradientTransformationExtraArgs,
) -> optax.GradientTransformationExtraArgs:
    """Keep the log-variances in the state, and update them beside the weights.

    `inner` sees the pair (weights, log-variances). `update` takes `log_var_grads` as an extra
    argument, and returns the updates of the weights alone.
    """

    def init(params: Weights) -> SigmaState:
        log_var = {task: jnp.float32(s) for task, s in INITIAL_LOG_VAR.items()}
        return SigmaState(log_var, inner.init((params, log_var)))

    def update(
        grads: Weights, state: SigmaState, params: Weights, *, log_var_grads: LogVar, **extra: Any
    ) -> tuple[Weights, SigmaState]:
        (updates, moves), inner_state = inner.update(
            (grads, log_var_grads), state.inner, (params, state.log_var), **extra
        )
        log_var = {
            task: jnp.clip(s + moves[task], -LOG_VAR_LIMIT, LOG_VAR_LIMIT)
            for task, s in state.log_var.items()
        }
        return updates, SigmaState(log_var, inner_state)

    return optax.GradientTransformationExtraArgs(init, update)


class Schedule(NamedTuple):
    """The numbers that runs of one recipe differ in. The step takes them as data, so a new rate or
    length needs no new compilation."""

    rate: Scalar
    backbone_rate: Scalar
    namer_rate: Scalar
    finder_factor: Scalar  # on every update of the RetinaNet's weights
    sigma_rate: Scalar
    warm_up_steps: Scalar
    steps: Scalar
    steps_per_epoch: Scalar
    averaged_steps: Scalar  # about how many the moving average of the weights spans

    @classmethod
    def of(cls, config: Config, steps_per_epoch: int) -> Self:
        settings, steps = config.optimizer, config.train.steps
        return cls(
            rate=np.float32(settings.rate),
            backbone_rate=np.float32(settings.rate * settings.backbone_rate_factor),
            namer_rate=np.float32(settings.rate * config.namer.rate_factor),
            finder_factor=np.float32(settings.finder_rate_factor or 1),
            sigma_rate=np.float32(settings.sigma_rate),
            warm_up_steps=np.float32(round(WARM_UP_SHARE * steps)),
            steps=np.float32(steps),
            steps_per_epoch=np.int32(steps_per_epoch),
            averaged_steps=np.float32(max(1, settings.average * steps)),
        )


def make_optimizer(config: Config, schedule: Schedule) -> optax.GradientTransformationExtraArgs:
    """Its `update` also takes the step's loss, as `value`."""
    settings = config.optimizer

    def for_kernels(rate: Scalar) -> optax.GradientTransformation:
        if settings.kernels == "muon":
            return muon(rate, settings.weight_decay)
        return optax.adamw(rate, eps=ADAM_EPSILON, weight_decay=settings.weight_decay)

    def parts(pair: tuple[Weights, LogVar]) -> tuple[dict[str, str], str]:
        return {path: _part_of(path, weight) for path, weight in pair[0].items()}, "sigma"

    optimizers = {
        "backbone": for_kernels(schedule.backbone_rate),
        "heads": for_kernels(schedule.rate),
        "biases": optax.adam(schedule.rate, eps=ADAM_EPSILON),
        # A short memory, since the gradient of s shrinks by orders of magnitude as it settles.
        "sigma": optax.adam(schedule.sigma_rate, b2=0.99, eps=ADAM_EPSILON),
    }
    if config.namer.grains:
        optimizers["namer"] = for_kernels(schedule.namer_rate)
    return with_log_variances(
        optax.chain(
            _clip_each_tensor(settings.clip_norm) if settings.clip_norm else optax.identity(),
            optax.partition(optimizers, parts),
            _decay(config, schedule),
        )
    )


def _part_of(path: str, weight: jax.Array) -> str:
    if weight.ndim < 2 or path.startswith(f"{NAMER}output/") or f"/{EXTRA}" in path:
        return "biases"  # Plain Adam, which also suits the namer's linear layer, and the extras.
    if path.startswith(NAMER):
        return "namer"
    return "backbone" if path.startswith("backbone/") else "heads"


def _clip_each_tensor(norm: float) -> optax.GradientTransformation:
    """Keras's `clipnorm`."""
    return optax.stateless_with_tree_map(
        lambda grad, _: grad * (norm / jnp.maximum(jnp.sqrt(jnp.sum(grad**2)), norm))
    )


def _decay(config: Config, schedule: Schedule) -> optax.GradientTransformation:
    if config.optimizer.schedule == "plateau":
        return optax.contrib.reduce_on_plateau(
            factor=0.1, patience=2, rtol=0.0, atol=1e-4, accumulation_size=schedule.steps_per_epoch
        )
    return optax.scale_by_schedule(functools.partial(_cosine, schedule))


def _cosine(schedule: Schedule, count: jax.Array) -> jax.Array:
    """optax's `warmup_cosine_decay_schedule`, which cannot take its lengths as data."""
    warm_up, decay = schedule.warm_up_steps, schedule.steps - schedule.warm_up_steps
    rising = (FIRST_FACTOR - 1) * (1 - count / jnp.maximum(warm_up, 1)) + 1
    cosine = 0.5 * (1 + jnp.cos(jnp.pi * jnp.minimum(count - warm_up, decay) / decay))
    return jnp.where(count < warm_up, rising, (1 - LAST_FACTOR) * cosine + LAST_FACTOR)


def learning_rate(config: Config, schedule: Schedule, state: SigmaState) -> jax.Array:
    """That of the heads' next update."""
    *_, decay = state.inner
    is_plateau = config.optimizer.schedule == "plateau"
    decayed = decay.scale if is_plateau else _cosine(schedule, decay.count)
    return schedule.rate * schedule.finder_factor * decayed
