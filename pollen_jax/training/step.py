"""One training step, the same on one device and on many."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from pollen_jax.config import Config, InputConfig, NamerConfig, OptimizerConfig, TrainConfig
from pollen_jax.losses.objective import Sums
from pollen_jax.models.backbones import is_trained
from pollen_jax.models.layers import Weights
from pollen_jax.models.namer import NAMER
from pollen_jax.structures import Batch
from pollen_jax.training.batch_loss import BatchLoss
from pollen_jax.training.optimizer import Schedule, SigmaState, learning_rate, make_optimizer

Metrics = dict[str, jax.Array]


class TrainState(NamedTuple):
    trained: Weights
    frozen: Weights
    averaged: Weights  # a moving average of `trained`, or empty
    opt_state: SigmaState
    skipped_in_a_row: jax.Array

    @property
    def weights(self) -> Weights:
        """Those to detect with."""
        return {**self.frozen, **self.trained, **self.averaged}


Step = Callable[[TrainState, Batch, Schedule], tuple[TrainState, Metrics]]


def initial_state(weights: Weights, config: Config) -> TrainState:
    trained = {path: w for path, w in weights.items() if is_trained(path, config.model)}
    frozen = {path: w for path, w in weights.items() if path not in trained}
    averaged = dict(trained) if config.optimizer.average else {}
    opt_state = _initial_opt_state(_static_part(config), trained)
    return TrainState(trained, frozen, averaged, opt_state, jnp.int32(0))


@functools.partial(jax.jit, static_argnums=0)
def _initial_opt_state(config: Config, trained: Weights) -> SigmaState:
    return make_optimizer(config, Schedule.of(config, steps_per_epoch=1)).init(trained)


def replicated(state: TrainState, devices: list[jax.Device]) -> TrainState:
    """Lay the state out as the step returns it; any other layout costs a second compilation."""
    own = sum(device.process_index == jax.process_index() for device in devices)
    return _replicator(tuple(devices))(state, np.zeros(own))


def sharded(batch: Batch, devices: Sequence[jax.Device]) -> Batch:
    """This process's part of a batch, with a leading axis for its own among `devices`."""
    own = len(devices) // jax.process_count()
    return jax.tree.map(lambda array: array.reshape(own, -1, *array.shape[1:]), batch)


@functools.cache
def _replicator(devices: tuple[jax.Device, ...]) -> Callable[[TrainState, np.ndarray], TrainState]:
    return jax.pmap(
        lambda state, _: state, "devices", in_axes=(None, 0), out_axes=None, devices=devices
    )


def make_step(
    config: Config, taxa: Sequence[str], precision: str, devices: Sequence[jax.Device]
) -> Step:
    """The step takes a batch whose arrays lead with [devices, examples], and consumes its state."""
    return _step_for(BatchLoss.of(_static_part(config), taxa, precision), tuple(devices))


def make_loss(
    config: Config, taxa: Sequence[str], precision: str, devices: Sequence[jax.Device]
) -> Callable[[TrainState, Batch], Sums]:
    """What the step would make of a batch, for the weights to detect with, and with no update."""
    return _loss_for(BatchLoss.of(_static_part(config), taxa, precision), tuple(devices))


def _static_part(config: Config) -> Config:
    """The keys that shape the step's program, with the defaults for all the others."""
    optimizer = config.optimizer.model_dump(
        include={"kernels", "weight_decay", "clip_norm", "schedule"}
    )
    return Config(
        input=InputConfig(crop=config.input.crop),
        model=config.model.architecture,
        namer=NamerConfig(
            kind=config.namer_kind, grains=config.namer.grains, smoothing=config.namer.smoothing
        ),
        loss=config.loss,
        optimizer=OptimizerConfig(**optimizer),
        train=TrainConfig(batch_size=config.train.batch_size, accumulate=config.train.accumulate),
    )


@functools.lru_cache(maxsize=4)
def _loss_for(
    batch_loss: BatchLoss, devices: tuple[jax.Device, ...]
) -> Callable[[TrainState, Batch], Sums]:
    def summed(state: TrainState, batch: Batch) -> Sums:
        def of_part(part: Batch) -> Sums:
            return batch_loss(state.weights, state.opt_state.log_var, {}, part)[1]

        sums = _accumulated(of_part, batch, batch_loss.config.train.accumulate)
        return jax.lax.psum(sums, "devices")

    return jax.pmap(summed, "devices", in_axes=(None, 0), out_axes=None, devices=devices)


@functools.lru_cache(maxsize=4)
def _step_for(batch_loss: BatchLoss, devices: tuple[jax.Device, ...]) -> Step:
    config = batch_loss.config
    grain_share = 1 / max(1, config.train.batch_size * config.namer.grains)

    def is_namers(key: str) -> bool:
        """Of a weight's path, or of a log-variance's task."""
        return config.namer.grains > 0 and (key == "class" or key.startswith(NAMER))

    def step(state: TrainState, batch: Batch, schedule: Schedule) -> tuple[TrainState, Metrics]:
        gradient = functools.partial(
            jax.grad(batch_loss, argnums=(0, 1), has_aux=True),
            *(state.trained, state.opt_state.log_var, state.frozen),
        )
        grads, sums = _accumulated(gradient, batch, config.train.accumulate)
        # Add over the devices before dividing, or the update would depend on their number.
        grads, sums = jax.lax.psum((grads, sums), "devices")
        share = 1 / jnp.maximum(sums.positives, 1)
        weight_grads, log_var_grads = (
            {key: g * (grain_share if is_namers(key) else share) for key, g in part.items()}
            for part in grads
        )
        loss = (sums.box + sums.classification) * share + sums.naming * grain_share

        updates, opt_state = make_optimizer(config, schedule).update(
            weight_grads, state.opt_state, state.trained, log_var_grads=log_var_grads, value=loss
        )
        updates = {p: u if is_namers(p) else schedule.finder_factor * u for p, u in updates.items()}
        norm = optax.tree.norm((weight_grads, log_var_grads))
        finite = jnp.isfinite(loss + norm)
        trained, opt_state = optax.tree.where(
            finite,
            (optax.apply_updates(state.trained, updates), opt_state),
            (state.trained, state.opt_state),
        )
        # Even a slow finder comes to fit few labels, with their mistakes. So its average is slow
        # too, and keeps much of where it started (as in Wortsman et al., 2022).
        pace = finite / schedule.averaged_steps
        finders_pace = pace * jnp.minimum(schedule.finder_factor, 1)
        averaged = {
            p: optax.incremental_update(trained[p], old, pace if is_namers(p) else finders_pace)
            for p, old in state.averaged.items()
        }
        skipped = jnp.where(finite, 0, state.skipped_in_a_row + 1)
        metrics = {
            "loss": loss,
            "box_loss": sums.box * share,
            "class_loss": sums.classification * share,
            **({"namer_loss": sums.naming * grain_share} if batch.grains else {}),
            "positives": sums.positives,
            "gradient_norm": norm,
            "learning_rate": learning_rate(config, schedule, state.opt_state),
            "log_var_box": opt_state.log_var["box"],
            "log_var_class": opt_state.log_var["class"],
            "skipped_in_a_row": skipped,
        }
        return TrainState(trained, state.frozen, averaged, opt_state, skipped), metrics

    return jax.pmap(
        step, "devices", in_axes=(None, 0, None), out_axes=None, donate_argnums=0, devices=devices
    )


def _accumulated(function: Callable[[Batch], Any], batch: Batch, parts: int) -> Any:
    """The sum of `function` over equal parts of the batch, one part in memory at a time."""
    if parts == 1:
        return function(batch)
    split = jax.tree.map(lambda array: array.reshape(parts, -1, *array.shape[1:]), batch)
    shapes = jax.eval_shape(function, jax.tree.map(lambda array: array[0], split))
    zeros = jax.tree.map(lambda shape: jnp.zeros(shape.shape, shape.dtype), shapes)
    return jax.lax.scan(
        lambda total, part: (optax.tree.add(total, function(part)), None), zeros, split
    )[0]
