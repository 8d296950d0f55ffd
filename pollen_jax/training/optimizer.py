"""The optimiser of the weights and of the two log-variances, which live in its state."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from pollen_jax.config import Config
from pollen_jax.losses.objective import INITIAL_LOG_VAR, LogVar
from pollen_jax.models.layers import Weights
from pollen_jax.models.namer import NAMER
from pollen_jax.training.muon import muon

ADAM_EPSILON = 1e-7  # Keras's; it matters once gradients are clipped to a norm of 0.001
LOG_VAR_LIMIT = 12.0  # a task without error (one taxon, say) would drive s down for ever
WARM_UP_SHARE = 0.05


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


def make_optimizer(config: Config, steps_per_epoch: int) -> optax.GradientTransformationExtraArgs:
    """Its `update` also takes the step's loss, as `value`."""
    settings = config.optimizer

    def for_kernels(rate: float) -> optax.GradientTransformation:
        if settings.kernels == "muon":
            return muon(rate, settings.weight_decay)
        return optax.adamw(rate, eps=ADAM_EPSILON, weight_decay=settings.weight_decay)

    def parts(pair: tuple[Weights, LogVar]) -> tuple[dict[str, str], str]:
        return {path: _part_of(path) for path in pair[0]}, "sigma"

    optimizers = {
        "backbone": for_kernels(settings.rate * settings.backbone_rate_factor),
        "heads": for_kernels(settings.rate),
        "biases": optax.adam(settings.rate, eps=ADAM_EPSILON),
        # A short memory, since the gradient of s shrinks by orders of magnitude as it settles.
        "sigma": optax.adam(settings.sigma_rate, b2=0.99, eps=ADAM_EPSILON),
    }
    if config.has_namer:
        optimizers["namer"] = for_kernels(settings.rate * config.namer.rate_factor)
    return with_log_variances(
        optax.chain(
            _clip_each_tensor(settings.clip_norm) if settings.clip_norm else optax.identity(),
            optax.partition(optimizers, parts),
            _schedule(config, steps_per_epoch),
        )
    )


def _part_of(path: str) -> str:
    if path.endswith("/bias") or path.startswith(f"{NAMER}output/"):
        return "biases"  # Plain Adam, which also suits the namer's one linear layer.
    if path.startswith(NAMER):
        return "namer"
    return "backbone" if path.startswith("backbone/") else "heads"


def _clip_each_tensor(norm: float) -> optax.GradientTransformation:
    """Keras's `clipnorm`."""
    return optax.stateless_with_tree_map(
        lambda grad, _: grad * (norm / jnp.maximum(jnp.sqrt(jnp.sum(grad**2)), norm))
    )


def _schedule(config: Config, steps_per_epoch: int) -> optax.GradientTransformation:
    if config.optimizer.schedule == "plateau":
        return optax.contrib.reduce_on_plateau(
            factor=0.1, patience=2, rtol=0.0, atol=1e-4, accumulation_size=steps_per_epoch
        )
    return optax.scale_by_schedule(_cosine(config.train.steps))


def _cosine(steps: int) -> optax.Schedule:
    warm_up = round(WARM_UP_SHARE * steps)
    return optax.warmup_cosine_decay_schedule(0.05, 1.0, warm_up, steps, end_value=0.01)


def learning_rate(config: Config, state: SigmaState) -> jax.Array:
    """That of the heads' next update."""
    *_, schedule = state.inner
    is_plateau = config.optimizer.schedule == "plateau"
    factor = schedule.scale if is_plateau else _cosine(config.train.steps)(schedule.count)
    return config.optimizer.rate * factor
