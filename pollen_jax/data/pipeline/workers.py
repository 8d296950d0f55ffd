"""Making batches ahead of the step. Threads would take turns at Python, so a GPU gets processes."""

import contextlib
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import types
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing.context import SpawnContext, SpawnProcess
from typing import Any

import cv2
import jax
import numpy as np

from pollen_jax.data.pipeline.batches import Batches
from pollen_jax.errors import InputError
from pollen_jax.structures import Batch
from pollen_jax.threads import ahead, cores

WORKERS_PER_DEVICE, MOST_WORKERS = 4, 16


class _Worker(SpawnProcess):
    """Spawned, since JAX has threads running, which a fork would leave holding their locks."""

    def start(self) -> None:
        # Python would run the user's script again in each worker, and its `train` with it.
        main, sys.modules["__main__"] = sys.modules["__main__"], types.ModuleType("__main__")
        try:
            super().start()
        finally:
            sys.modules["__main__"] = main

    def terminate(self) -> None:
        """Once a worker has died, the pool ends the others so, and waits. They ignore SIGTERM."""
        self.kill()


class _Context(SpawnContext):
    Process = _Worker


_SPAWN = _Context()


class _Slots:
    """Shared memory for a few batches. One pipe from all workers would limit their sum."""

    def __init__(self, sample: Batch, count: int) -> None:
        self.layout = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype), sample)
        self.count = count
        self.buffers = [_SPAWN.RawArray("B", count * a.nbytes) for a in jax.tree.leaves(sample)]

    def _views(self, step: int) -> list[np.ndarray]:
        return [
            np.frombuffer(buffer, like.dtype).reshape(self.count, *like.shape)[step % self.count]
            for buffer, like in zip(self.buffers, jax.tree.leaves(self.layout), strict=True)
        ]

    def put(self, step: int, batch: Batch) -> None:
        for view, array in zip(self._views(step), jax.tree.leaves(batch), strict=True):
            view[...] = array

    def take(self, step: int) -> Batch:
        """A copy, since the slot is used again."""
        return jax.tree.unflatten(jax.tree.structure(self.layout), map(np.copy, self._views(step)))


_batches: Batches  # a worker's own copy
_slots: _Slots


def usual_workers() -> int:
    """None on a CPU, where they would only take cores from the step."""
    if jax.default_backend() == "cpu":
        return 0
    return min(cores() - 1, WORKERS_PER_DEVICE * jax.local_device_count(), MOST_WORKERS)


@contextlib.contextmanager
def prefetched(batches: Batches, start: int, workers: int) -> Iterator[Iterator[Batch]]:
    """The batches from `start` on. With no workers, one thread makes them."""
    steps = range(start, len(batches))
    if not workers:
        with ThreadPoolExecutor(1) as thread:
            yield ahead(thread, batches.__getitem__, steps, 2)
        return
    lead = 2 * workers
    slots = _Slots(batches[start], lead + 1)
    with ProcessPoolExecutor(workers, _SPAWN, _begin, (_shared(batches), slots)) as pool:
        try:
            yield map(slots.take, ahead(pool, _make, steps, lead))
        except BrokenExecutor as error:
            raise InputError(
                "A worker that makes batches has died, perhaps for lack of memory. The same "
                f"command resumes; give it more memory, or a train.workers below {workers}."
            ) from error


def _shared(batches: Batches) -> Any:
    """Through a worker's pipe, the writing would never end if the worker died while it read."""
    content = pickle.dumps(batches)
    memory = _SPAWN.RawArray("c", len(content))
    memory.raw = content
    return memory


def _begin(batches: Any, slots: _Slots) -> None:
    global _batches, _slots
    # Slurm and a terminal signal every process, and the loop still needs a batch or two to stop.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    cv2.setNumThreads(1)
    _batches, _slots = pickle.loads(batches), slots


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _make(step: int) -> int:
    _slots.put(step, _batches[step])
    return step
