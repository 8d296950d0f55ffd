"""Where a run stands when a process takes it up."""

from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from pollen_jax.runs.folder import Run
from pollen_jax.training import cluster
from pollen_jax.training.initial_weights import initial_weights, weight_shapes
from pollen_jax.training.saving import from_arrays
from pollen_jax.training.step import TrainState, initial_state


class Progress(NamedTuple):
    step: int
    unlogged: list[dict[str, Any]]  # the metrics of the steps since the last line
    best: dict[str, Any]  # the best checkpoint's step and notes
    val_scores: list[float]


def taken_up(run: Run, optimizer: optax.GradientTransformation) -> tuple[TrainState, Progress]:
    """From the latest checkpoint, or else from the start.

    Only the first process reads, since a network's file system may show the others an older state.
    """
    config, taxa = run.config, run.info.taxa

    def shapes() -> TrainState:
        weights = weight_shapes(config, len(taxa))
        return jax.eval_shape(lambda w: initial_state(w, config, optimizer), weights)

    progress = Progress(0, [], {}, [])
    if not cluster.is_first():
        state = jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes())
    elif latest := run.checkpoints("latest").newest():
        state = from_arrays(latest.arrays, shapes())
        lines = [line for line in run.metrics() if line["step"] <= latest.step]
        scores = [line["val_map50"] for line in lines if "val_map50" in line]
        progress = Progress(latest.step, latest.notes["unlogged"], {}, scores)
    else:
        weights = initial_weights(config, taxa, run.info.labels_from)
        state = initial_state(weights, config, optimizer)
    if cluster.is_first() and (best := run.checkpoints("best").newest()):
        progress = progress._replace(best={"step": best.step, **best.notes})
    return cluster.firsts_arrays(state), Progress(*cluster.firsts_json(progress))
