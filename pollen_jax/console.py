"""Progress and warnings, which go to standard error."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import rich.progress
from rich.console import Console

Item = TypeVar("Item")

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
    """Only work that the main thread has begun is shown, whichever thread then takes the items."""
    is_main = threading.current_thread() is threading.main_thread()
    return _shown(items, total, description) if is_main else iter(items)


def _shown(items: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    tell_progress(description, 0, total)
    shown = rich.progress.track(
        items, description, total, console=stderr, transient=True, disable=not stderr.is_terminal
    )
    for done, item in enumerate(shown, start=1):
        yield item
        tell_progress(description, done, total)
