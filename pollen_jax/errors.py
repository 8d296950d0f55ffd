"""The exceptions that end a command without a traceback."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator, Sequence


class InputError(ValueError):
    """Bad input. The message names the file, the cause and the way out."""


class Stopped(BaseException):
    """A signal has ended the work, and what was done is saved."""

    def __init__(self, signal: int, message: str) -> None:
        super().__init__(message)
        self.signal = signal


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else all of them."""
    known = sorted(known)
    if nearest := difflib.get_close_matches(word, known, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(known)}."


def some_of(names: Sequence[str], most: int = 5) -> str:
    """The first few names of a list that may be too long for a message."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


@contextlib.contextmanager
def about(name: str) -> Iterator[None]:
    """Put `name` before the message of an `InputError` that does not know its file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the import of an optional package."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"This needs the extra '{extra}' ({error}). In pollen-jax's folder, run: "
            f"pip install '.[{extra}]'"
        ) from error
