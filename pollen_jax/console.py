"""Progress and warnings, which go to standard error."""

import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TypeVar

import rich.progress
from rich.console import Console

Item = TypeVar("Item")
Result = TypeVar("Result")

log = logging.getLogger("pollen_jax")
stderr = Console(stderr=True, markup=False, emoji=False, highlight=False)
# A job of the app adds one. Each is told what is being done, how much of it is, and of how much.
watchers: list[Callable[[str, int, int], None]] = []


class OnceLog:
    """Logs each warning only the first time that it is given."""

    def __init__(self) -> None:
        self._logged: set[str] = set()

    def warn(self, texts: Iterable[str]) -> None:
        for text in texts:
            if text not in self._logged:
                self._logged.add(text)
                log.warning(text)


def tell_progress(description: str, done: int, total: int) -> None:
    for watcher in watchers:
        watcher(description, done, total)


def tracked(items: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    if threading.current_thread() is not threading.main_thread():
        yield from items
        return
    tell_progress(description, 0, total)
    shown = rich.progress.track(
        items, description, total, console=stderr, transient=True, disable=not stderr.is_terminal
    )
    for done, item in enumerate(shown, start=1):
        yield item
        tell_progress(description, done, total)


def in_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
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


def cores() -> int:
    """Those that this process may use, which under Slurm are not all of the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
