"""The exceptions that end a command without a traceback."""

import contextlib
import difflib
import errno
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

Entry = TypeVar("Entry")

_NO_ROOM = {
    errno.ENOSPC: "The disk that holds {} is full. Free some of it, or write to another disk.",
    errno.EDQUOT: "Your quota on the disk that holds {} is used up. Remove files of yours there, "
    "ask for a larger quota, or write to another disk.",
    errno.EFBIG: "A file is too large to be written at {}. Write to a disk that takes larger "
    "files (FAT32 stops at 4 GiB), or lift the limit that `ulimit -f` shows.",
    errno.EROFS: "The disk that holds {} is read-only. Write to another disk.",
}
_WORKING_FILES = (".draft-", ".swap-", ".pollen-jax")  # ours, which a user never sees


class InputError(ValueError):
    """Bad input. The message names the file, the cause and the way out."""


class FolderBusy(InputError):
    """Another process is writing there."""


class Diverged(InputError):
    """Training has stopped, since its loss or gradient is no longer finite."""


class UnsupportedImage(ValueError):
    """A sound file, past a limit or of a layout that is not read. The message has the way out."""


class Stopped(BaseException):
    """A signal has ended the work, and what was done is saved."""

    def __init__(self, signal: int, message: str) -> None:
        super().__init__(message)
        self.signal = signal


def explained(error: Exception) -> str:
    """The message for a user. For a fault of the disk, it has the place and the way out."""
    if not isinstance(error, OSError):
        return str(error)
    name = error.filename2 or error.filename  # A copy or a move names its target second.
    place = _visible(Path(name)) if isinstance(name, str | Path) else None
    if error.errno in _NO_ROOM:
        return _NO_ROOM[error.errno].format(place or "the output")
    if place and error.errno in (errno.EACCES, errno.EPERM, errno.EBUSY):
        if os.path.isfile(place):  # noqa: PTH113 (Path's raises in a closed folder)
            return (
                f"{place} is open in another program, or is protected. Close it there, or get "
                "permission to use it, and try again."
            )
        return (
            f"{place} is read-only or closed to you, or a file in it is open in another program. "
            "Close that file, get permission, or use another folder."
        )
    return str(error)


def _visible(path: Path) -> Path:
    hidden = [each for each in (path, *path.parents) if each.name.startswith(_WORKING_FILES)]
    return hidden[-1].parent if hidden else path


@contextlib.contextmanager
def writing(place: Path) -> Iterator[None]:
    """Give `place` to an error for lack of room, since a failed write names no file."""
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM and not error.filename:
            error.filename = str(place)
        raise


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else all of them."""
    known = sorted(known)
    if nearest := difflib.get_close_matches(word, known, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(known)}."


def chosen(table: Mapping[str, Entry], name: str, key: str) -> Entry:
    """The entry that the config's `key` names, in a table that plugins can add to."""
    if name not in table:
        raise InputError(
            f"{key}: unknown '{name}'. {did_you_mean(name, table)} If it is your own, pass the "
            "file that defines it with --plugin."
        )
    return table[name]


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
