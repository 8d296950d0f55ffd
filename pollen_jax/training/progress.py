"""The state that a process starts or resumes a run from."""

import jax
import numpy as np
from pydantic import BaseModel

from pollen_jax.runs.folder import Run
from pollen_jax.runs.records import Validation
from pollen_jax.training import cluster
from pollen_jax.training.initial_weights import initial_weights, weight_shapes
from pollen_jax.training.saving import from_arrays
from pollen_jax.training.step import TrainState, initial_state


class Progress(BaseModel):
    step: int = 0
    unlogged: list[dict[str, float]] = []  # the metrics of the steps since the last line
    best: Validation | None = None
    val_scores: list[float] = []


def restored_or_initial(run: Run) -> tuple[TrainState, Progress]:
    """From the latest checkpoint, or else from the start.

    Only the first process reads, since a network's file system may show the others an older state.
    """
    config, taxa = run.config, run.info.taxa

    def shapes() -> TrainState:
        weights = weight_shapes(config, taxa)
        return jax.eval_shape(lambda w: initial_state(w, config), weights)

    progress = Progress()
    if not cluster.is_first():
        state = jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes())
    elif latest := run.checkpoints("latest").newest():
        state = from_arrays(latest.arrays, shapes())
        lines = [line for line in run.metrics() if line["step"] <= latest.step]
        scores = [line["val_map50"] for line in lines if "val_map50" in line]
        progress = Progress(step=latest.step, unlogged=list(latest.unlogged), val_scores=scores)
    else:
        weights = initial_weights(config, taxa)
        state = initial_state(weights, config)
    if cluster.is_first() and (best := run.checkpoints("best").newest()):
        progress.best = best.validation
    return cluster.firsts_arrays(state), Progress(**cluster.firsts_json(progress.model_dump()))
