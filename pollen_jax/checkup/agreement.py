"""How far a device's numbers lie from the CPU's, and those of all devices from one's."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from pollen_jax import losses
from pollen_jax.config import Config
from pollen_jax.data.pipeline.batches import Batches
from pollen_jax.structures import LabelledSet
from pollen_jax.training.initial_weights import initial_weights
from pollen_jax.training.optimizer import Schedule
from pollen_jax.training.step import initial_state, make_step, replicated, sharded

EXAMPLES, TAXA = 512, 20


def gap(found: Any, wanted: Any) -> float:
    """Between two trees of arrays, as a share of the length of `wanted`."""
    a, b = (
        np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)], dtype=float)
        for tree in (found, wanted)
    )
    return float(np.linalg.norm(a - b) / np.linalg.norm(b))


def loss_gap(device: jax.Device, reference: jax.Device) -> float:
    """The largest among the paper's losses and their gradients, from easy to hopeless examples."""
    rng = np.random.default_rng(0)
    logits = (rng.normal(size=(EXAMPLES, TAXA)) * np.geomspace(0.01, 20, EXAMPLES)[:, None]).astype(
        "f4"
    )
    labels, log_var = rng.integers(TAXA, size=EXAMPLES), rng.uniform(-2, 2, EXAMPLES).astype("f4")
    targets = np.eye(TAXA, dtype="f4")[labels]
    formulas: list[Callable[[jax.Array, jax.Array], jax.Array]] = [
        lambda x, s: losses.bayesian_smooth_l1(x, s[:, None]),
        lambda x, s: losses.bayesian_sigmoid_focal(x, targets, s[:, None]),
        lambda x, s: losses.bayesian_softmax_focal(x, labels, s),
        lambda x, s: losses.bayesian_softmax_focal_uniform(x, targets, s),
    ]

    @jax.jit
    def values_and_gradients(x: jax.Array, s: jax.Array) -> list[jax.Array]:
        pairs = [jax.vjp(formula, x, s) for formula in formulas]
        return [part for value, pull in pairs for part in (value, *pull(0 * value + 1))]

    found, wanted = (
        values_and_gradients(*jax.device_put((logits, log_var), d)) for d in (device, reference)
    )
    return float(np.max(list(map(gap, found, wanted))))


class Update:
    """One step from the same weights and batch, on whichever devices."""

    def __init__(self, config: Config, train: LabelledSet) -> None:
        # Clipping would hide a gradient that is too large by the number of devices.
        self.config = config.updated({"optimizer.clip_norm": None})
        self.taxa, self.batch = train.taxa, Batches(train, config)[0]
        weights = initial_weights(config, train.taxa)
        self.start = jax.device_get(initial_state(weights, self.config))
        self._results: dict[tuple[object, ...], list[Any]] = {}

    def gap(self, devices: list[jax.Device], reference: list[jax.Device]) -> float:
        """The largest among the loss, the optimiser's moments and the change of the kernels."""
        return float(np.max(list(map(gap, self._on(devices), self._on(reference)))))

    def rounding_gaps(self, devices: list[jax.Device], precision: str) -> tuple[float, float]:
        """Of the loss and of the optimiser's moments, in `precision` against float32."""
        loss, moments, _ = map(gap, self._on(devices, precision), self._on(devices))
        return loss, moments

    def _on(self, devices: list[jax.Device], precision: str = "float32") -> list[Any]:
        if (key := (*devices, precision)) not in self._results:
            step = make_step(self.config, self.taxa, precision, devices)
            shards = sharded(self.batch, devices)
            start = replicated(jax.tree.map(np.copy, self.start), devices)
            state, metrics = jax.device_get(step(start, shards, Schedule.of(self.config, 1)))
            # Only kernels: Adam's first step is a sign, which rounding flips where it is near 0.
            kernels = [p for p, w in state.trained.items() if w.ndim == 4]
            moves = [state.trained[path] - self.start.trained[path] for path in kernels]
            self._results[key] = [metrics["loss"], state.opt_state.inner[1], moves]
        return self._results[key]
