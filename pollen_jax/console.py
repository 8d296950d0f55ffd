"""Progress and warnings, which go to standard error."""

import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import rich.progress
from rich.console import Console

Item = TypeVar("Item")
Result = TypeVar("Result")

log = logging.getLogger("pollen_jax")
stderr = Console(stderr=True, markup=False, emoji=False, highlight=False)


def tracked(items: Iterable[Item], total: int, description: str) -> Iterable[Item]:
    return rich.progress.track(
        items, description, total, console=stderr, transient=True, disable=not stderr.is_terminal
    )


def in_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Results in order, computed only a few ahead, so that memory does not grow with `items`."""
    workers = min(8, os.cpu_count() or 1)
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
