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

from pollen_jax.console import ahead, cores
from pollen_jax.data.pipeline.batches import Batches
from pollen_jax.errors import InputError
from pollen_jax.structures import Batch

WORKERS_PER_DEVICE, MOST_WORKERS = 4, 16

_batches: Batches  # a worker's own copy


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
    # JAX has threads running, which a fork would leave holding their locks.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(workers, context, _begin, (batches,)) as pool:
        try:
            yield ahead(pool, _make, steps, 2 * workers)
        except BrokenExecutor as error:
            raise InputError(
                "A worker that makes batches has died, perhaps for lack of memory. The same "
                f"command resumes; give it more memory, or a train.workers below {workers}."
            ) from error


def _begin(batches: Batches) -> None:
    global _batches
    _batches = batches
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


def _make(step: int) -> Batch:
    return _batches[step]
