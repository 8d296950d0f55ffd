"""The training state as a checkpoint's arrays and back, and writing while training goes on."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

import jax
import numpy as np

from pollen_jax.errors import InputError
from pollen_jax.training.step import TrainState

MOST_WAITING = 3  # One step may write two checkpoints and the run's description.


class Writer:
    """Does its jobs in the background, in order.

    The order matters: were `latest` on the disk before `best` of the same step, a kill between the
    two would lose that best for good. Orbax's own threads keep no order between two series.
    """

    def __enter__(self) -> Self:
        self._thread, self._jobs = ThreadPoolExecutor(1), deque[Future[None]]()
        self._has_failed = False
        return self

    def __exit__(self, kind: Any, *_: Any) -> None:
        self._thread.shutdown()
        if not kind:
            self.check()

    def later(self, job: Callable[..., None], *arguments: Any) -> None:
        def unless_failed() -> None:
            if not self._has_failed:
                self._has_failed = True
                job(*arguments)
                self._has_failed = False

        if len(self._jobs) >= MOST_WAITING:  # Each holds a copy of the weights.
            self._jobs.popleft().result()
        self._jobs.append(self._thread.submit(unless_failed))

    def check(self) -> None:
        """Raise the error of a job that has failed."""
        while self._jobs and self._jobs[0].done():
            self._jobs.popleft().result()


def to_arrays(state: TrainState) -> dict[str, dict[str, np.ndarray]]:
    """`weights` are those to detect with, so that a reader needs no other part."""
    state = jax.device_get(state)
    return {
        "weights": state.weights,
        "unaveraged": state.trained if state.averaged else {},
        "opt_state": _by_path(state.opt_state),
        "counters": {"skipped_in_a_row": np.asarray(state.skipped_in_a_row)},
    }


def from_arrays(arrays: dict[str, dict[str, np.ndarray]], shapes: TrainState) -> TrainState:
    weights, moments = arrays["weights"], arrays["opt_state"]
    if moments.keys() != _by_path(shapes.opt_state).keys():
        raise InputError(
            "This checkpoint's optimiser does not match the installed optax. Install the version "
            "that began the run, or start a new run from it with model.weights=RUN."
        )
    return TrainState(
        trained=arrays["unaveraged"] or {path: weights[path] for path in shapes.trained},
        frozen={path: weights[path] for path in shapes.frozen},
        averaged={path: weights[path] for path in shapes.averaged},
        opt_state=jax.tree.map_with_path(lambda path, _: moments[_name(path)], shapes.opt_state),
        skipped_in_a_row=jax.numpy.asarray(arrays["counters"]["skipped_in_a_row"]),
    )


def _by_path(tree: Any) -> dict[str, Any]:
    return {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")
