"""Ctrl-C and SIGTERM."""

import _thread
import contextlib
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any

SECONDS_TO_INSIST = 1.0


def insist_on_interrupts() -> None:
    """Raise KeyboardInterrupt again and again after a Ctrl-C, until one is being handled.

    One is not enough: Python drops it in a callback of the garbage collector, which JAX has, and
    some libraries catch it while they load.
    """

    def interrupt(*_: Any) -> None:
        timer = threading.Timer(SECONDS_TO_INSIST, _thread.interrupt_main)
        timer.daemon = True
        timer.start()
        if not was_interrupted(sys.exception()):
            raise KeyboardInterrupt

    def report(lost: Any) -> None:
        if not was_interrupted(lost.exc_value):
            sys.__unraisablehook__(lost)

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # A shell may ignore it.
        signal.signal(signal.SIGINT, interrupt)
        sys.unraisablehook = report


def was_interrupted(error: BaseException | None) -> bool:
    """A compiled module that is interrupted while it loads raises ImportError in its place."""
    return error is not None and (
        isinstance(error, KeyboardInterrupt)
        or was_interrupted(error.__cause__ or error.__context__)
    )


@contextlib.contextmanager
def noting_signals() -> Iterator[list[int]]:
    """Collect SIGTERM and Ctrl-C, so that the loop can save first. A second Ctrl-C acts at once."""
    caught: list[int] = []

    def note(number: int, _: Any) -> None:
        if number == signal.SIGINT and number in caught:
            raise KeyboardInterrupt
        caught.append(number)

    on_main = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, note) for n in (signal.SIGINT, signal.SIGTERM) if on_main}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
