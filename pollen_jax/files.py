"""Reading text, and writing so that a failure loses nothing."""

import contextlib
import csv
import hashlib
import itertools
import json
import os
import re
import shutil
import uuid
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock
import pathvalidate
import yaml
from charset_normalizer.utils import identify_sig_or_bom

from pollen_jax.errors import FolderBusy, InputError, explained, some_of, writing
from pollen_jax.yaml_text import parse_yaml

MAX_TEXT_BYTES = 1 << 30
MANIFEST = ".pollen-jax.json"
_JOURNAL = "journal.json"  # exists while a swap is under way
SAMPLES, SAMPLED_BYTES = 16, 1 << 18


def read_text(path: Path, encoding: str | None = None) -> str:
    """Text in the encoding given or named by a byte-order mark, else UTF-8. Nothing is guessed."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path}: a text file may hold {MAX_TEXT_BYTES >> 20} MiB at most.")
    try:
        return decoded(path.read_bytes(), encoding)
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not {error.encoding} text ({error}). Save it as UTF-8 (in Excel, "
            "'CSV UTF-8') or, for label files, name its encoding, as in --encoding cp1252."
        ) from error


def decoded(content: bytes, encoding: str | None, errors: str = "strict") -> str:
    encoding = identify_sig_or_bom(content)[0] or encoding or "utf-8"
    try:
        return content.decode(encoding, errors).removeprefix("\ufeff")
    except LookupError as error:
        raise InputError(f"Unknown encoding '{encoding}'. Try cp1252 or cp1251.") from error


def read_json(path: Path, encoding: str | None = None) -> Any:
    try:
        return json.loads(read_text(path, encoding))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error


def read_yaml(path: Path, encoding: str | None = None, *, all_text: bool = False) -> Any:
    try:
        return parse_yaml(read_text(path, encoding), all_text=all_text)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error


def escaped(path: Path | str) -> str:
    r"""Text that can be stored and shown. A byte of a name that is not UTF-8 becomes \xNN."""
    return os.fsencode(path).decode(errors="backslashreplace")


def unescaped(text: str) -> Path:
    """The inverse of `escaped`. On Windows, a real path may look like an escape."""
    restored = re.sub(r"\\x([89a-f][0-9a-f])", lambda byte: chr(0xDC00 + int(byte[1], 16)), text)
    return Path(restored if restored != text and os.path.lexists(restored) else text)


def sampled_digest(paths: Iterable[Path]) -> str:
    """Tells a file from another of its name, though not from a copy, without reading gigabytes."""
    hasher = hashlib.sha256()
    for path in paths:
        size = path.stat().st_size
        with path.open("rb") as file:
            for start in range(0, size, max(SAMPLED_BYTES, size // SAMPLES)):
                file.seek(start)
                hasher.update(file.read(SAMPLED_BYTES))
    return hasher.hexdigest()[:16]


def safe_file_name(text: str) -> str:
    """For any system. Windows keeps some names, such as AUX, for its devices."""
    plain = re.sub(r"[^\w-]+", "_", text)[:55]  # A name may have 255 bytes, and a letter 4.
    return pathvalidate.sanitize_filename(plain)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft that takes the place of `path` only once it is written whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        with writing(path):
            yield draft
        draft.replace(path)
    finally:
        with contextlib.suppress(OSError):  # It must not hide why the writing failed.
            draft.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


@contextlib.contextmanager
def output_folder(
    folder: Path, names: Collection[str], source: Path | None = None
) -> Iterator[Path]:
    """Yield an empty draft folder, whose content then replaces the entries `names` of `folder`.

    A manifest records each file that was written. A file that it does not list, or that has been
    edited since, is the user's, and is never replaced or removed. Nor is the job's own `source`.
    All entries are replaced, or none. A swap that a kill has cut short is undone by the next job.
    """
    if source and (holder := next((n for n in names if lies_in(source, folder / n)), None)):
        raise InputError(
            f"The results would replace {folder / holder}, which is read. Name another folder "
            "for the output."
        )
    with locked(folder, ".pollen-jax.lock"), writing(folder):
        for left_by_a_kill in list(folder.glob(".swap-*")):
            _clear(left_by_a_kill)
        _require_closed(folder, _replaceable(folder, names))  # before the work, not after it
        swap = folder / f".swap-{uuid.uuid4().hex[:8]}"
        try:
            (swap / "new").mkdir(parents=True)
            yield swap / "new"
            _swap_in(swap, names)
        finally:
            _clear(swap)


def is_complete(folder: Path, names: Collection[str]) -> bool:
    """Whether all that `output_folder` wrote under these entries is still there."""
    written = (name for name in _manifest(folder) if name.partition("/")[0] in names)
    return all((folder / name).exists() for name in written)


def unused(path: Path) -> Path:
    """`path` itself, or else the first that is free of it with _2, _3 and so on."""
    numbered = (path.with_name(f"{path.name}_{number}") for number in itertools.count(2))
    return next(each for each in itertools.chain([path], numbered) if not os.path.lexists(each))


def lies_in(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())


def _swap_in(swap: Path, names: Collection[str]) -> None:
    """Move the entries `names` of the folder around `swap` to swap/old, and swap/new's out."""
    folder, draft = swap.parent, swap / "new"
    old, manifest = _replaceable(folder, names), _manifest(folder)
    _require_closed(folder, old)
    new = {p.relative_to(draft).as_posix(): [digest(p)] for p in _all_files(draft)}
    # While files are being swapped, both their old and their new content count as ours.
    both = {name: manifest.get(name, []) + digests for name, digests in new.items()}
    write_json(folder / MANIFEST, manifest | both)
    journal = {
        "old": sorted({name for name in names if os.path.lexists(folder / name)}),
        "new": sorted(entry.name for entry in draft.iterdir()),
    }
    (swap / "old").mkdir()
    write_json(swap / _JOURNAL, journal)
    for source, target in _moves(swap, journal):
        with _moving(source if source.parent == folder else target):
            source.replace(target)
    (swap / _JOURNAL).unlink()
    with contextlib.suppress(OSError):  # The results are in place, and the manifest lists them.
        write_json(folder / MANIFEST, {k: v for k, v in manifest.items() if k not in old} | new)


def _moves(swap: Path, journal: dict[str, list[str]]) -> list[tuple[Path, Path]]:
    """All old entries leave first, so that old and new never stand side by side."""
    old, new = ([Path(name).name for name in journal[key]] for key in ("old", "new"))
    leaving = [(swap.parent / name, swap / "old" / name) for name in old]
    return leaving + [(swap / "new" / name, swap.parent / name) for name in new]


def _clear(swap: Path) -> None:
    """Undo the swap unless it was finished, and remove its folder. This too may be cut short."""
    if (swap / _JOURNAL).exists():
        journal = read_json(swap / _JOURNAL)
        _replaceable(swap.parent, journal["old"] + journal["new"])  # The user may have been here.
        for source, target in reversed(_moves(swap, journal)):
            if os.path.lexists(target) and not os.path.lexists(source):
                target.replace(source)
        (swap / _JOURNAL).unlink()
    shutil.rmtree(swap, ignore_errors=True)


def _require_closed(folder: Path, names: Iterable[str]) -> None:
    """Windows will not rename a file that Excel has open, even to the name that it has."""
    for path in (folder / name for name in sorted(names)):
        with _moving(path):
            path.replace(path)


@contextlib.contextmanager
def _moving(entry: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = explained(
            OSError(error.errno, error.strerror, str(entry)) if error.errno else error
        )
        raise InputError(f"{cause} The earlier results are unchanged.") from error


def try_lock(path: Path) -> filelock.BaseFileLock | None:
    """A lock that any thread may release, or None if it is taken. It ends with its process."""
    lock = filelock.FileLock(path, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        return None
    return lock


@contextlib.contextmanager
def locked(folder: Path, name: str) -> Iterator[None]:
    """Make `folder`, and keep other jobs out of it. If nothing is written, none is left behind."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the output.")
    existed = folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    if not (lock := try_lock(folder / name)):
        raise FolderBusy(
            f"Another process is writing in {folder}. Wait for it, or name another folder."
        )
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # Windows removes no open file, but `release` does then.
            (folder / name).unlink()
        lock.release()
        if not existed and not any(folder.iterdir()):
            folder.rmdir()


def require_new_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists already. Name a new folder for the output.")


@contextlib.contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yield a draft that becomes `folder` only once it is written whole."""
    folder = folder.resolve()
    draft = folder.with_name(f".draft-{uuid.uuid4().hex[:8]}")
    draft.mkdir(parents=True)
    try:
        with writing(folder):
            yield draft
        require_new_folder(folder)
        if folder.exists():  # Windows moves no folder onto another, even an empty one.
            folder.rmdir()
        draft.replace(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _manifest(folder: Path) -> dict[str, list[str]]:
    return read_json(folder / MANIFEST) if (folder / MANIFEST).exists() else {}


def _replaceable(folder: Path, names: Collection[str]) -> set[str]:
    manifest = _manifest(folder)
    present = {p.relative_to(folder).as_posix(): p for n in names for p in _all_files(folder / n)}
    if foreign := [n for n, p in present.items() if digest(p) not in manifest.get(n, [])]:
        raise InputError(
            f"{folder} holds {some_of(foreign)}, which pollen-jax did not write or which was "
            "edited since. Name another folder for the output, or move it away."
        )
    return set(present)


def _all_files(path: Path) -> list[Path]:
    entries = [path, *path.rglob("*")]
    return sorted(p for p in entries if p.is_file() and p.name != ".DS_Store")


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def require_format(content: Any, newest: int, path: Path) -> None:
    """Refuse a file of ours that is damaged, or comes from a later release."""
    version = content.get("format") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path} is damaged, or is not pollen-jax's: it names no format.")
    if version > newest:
        raise InputError(
            f"{path} has format {version}, and this pollen-jax reads up to {newest}. "
            "Upgrade pollen-jax."
        )
