"""Making batches ahead of the step. Threads would take turns at Python, so a GPU gets processes."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor

import cv2
import jax
import numpy as np

from pollen_jax.console import ahead, cores
from pollen_jax.data.pipeline.batches import Batches
from pollen_jax.errors import InputError
from pollen_jax.structures import Batch

WORKERS_PER_DEVICE, MOST_WORKERS = 4, 16

# JAX has threads running, which a fork would leave holding their locks.
_SPAWN = multiprocessing.get_context("spawn")


class _Slots:
    """Shared memory for a few batches. One pipe from all workers would limit their sum."""

    def __init__(self, sample: Batch, count: int) -> None:
        arrays = jax.tree.leaves(sample)
        self.sample, self.count = sample, count
        self.buffers = [_SPAWN.RawArray("B", count * array.nbytes) for array in arrays]

    def _views(self, step: int) -> list[np.ndarray]:
        return [
            np.frombuffer(buffer, like.dtype).reshape(self.count, *like.shape)[step % self.count]
            for buffer, like in zip(self.buffers, jax.tree.leaves(self.sample), strict=True)
        ]

    def put(self, step: int, batch: Batch) -> None:
        for view, array in zip(self._views(step), jax.tree.leaves(batch), strict=True):
            view[...] = array

    def take(self, step: int) -> Batch:
        """A copy, since the slot is used again."""
        return jax.tree.unflatten(jax.tree.structure(self.sample), map(np.copy, self._views(step)))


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
    with ProcessPoolExecutor(workers, _SPAWN, _begin, (batches, slots)) as pool:
        try:
            yield map(slots.take, ahead(pool, _make, steps, lead))
        except BrokenExecutor as error:
            raise InputError(
                "A worker that makes batches has died, perhaps for lack of memory. The same "
                f"command resumes; give it more memory, or a train.workers below {workers}."
            ) from error


def _begin(batches: Batches, slots: _Slots) -> None:
    global _batches, _slots
    _batches, _slots = batches, slots
    # Slurm and a terminal signal every process, and the loop still needs a batch or two to stop.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    cv2.setNumThreads(1)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _make(step: int) -> int:
    _slots.put(step, _batches[step])
    return step
