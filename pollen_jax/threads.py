"""Spreading work over threads."""

import contextlib
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(
    work: Callable[[Item], Result], items: Sequence[Item]
) -> Generator[Result, None, None]:
    """Results in order, computed only a few ahead, so that memory does not grow with `items`."""
    workers = min(8, cores())
    with ThreadPoolExecutor(workers) as pool:
        yield from ahead(pool, work, items, workers)


def ahead(
    pool: Executor, work: Callable[[Item], Result], items: Iterable[Item], lead: int
) -> Iterator[Result]:
    """Results in order, while the pool works on the next `lead` items."""
    pending: deque[Future[Result]] = deque()
    for item in items:
        pending.append(pool.submit(work, item))
        if len(pending) > lead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def share_out(items: Iterator[Item], workers: Sequence[Callable[[Iterator[Item]], None]]) -> None:
    """Each worker takes the next item when it is ready for one. If one fails, all get no more.

    The first runs in this thread, where Ctrl-C stops it at once.
    """
    turn, has_ended = threading.Lock(), threading.Event()

    def share() -> Iterator[Item]:
        while not has_ended.is_set():
            try:
                with turn:
                    item = next(items)
            except StopIteration:
                return
            yield item

    def run(worker: Callable[[Iterator[Item]], None]) -> None:
        try:
            worker(share())
        finally:
            has_ended.set()

    with one_blas_thread(), ThreadPoolExecutor(len(workers)) as pool:
        others = [pool.submit(run, worker) for worker in workers[1:]]
        run(workers[0])
        for other in others:
            other.result()


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """After each of NumPy's small products its other threads spin, on cores that XLA needs."""
    with threadpool_limits(1, "blas"):
        yield


def cores() -> int:
    """Those that this process may use, which under Slurm are not all of the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
