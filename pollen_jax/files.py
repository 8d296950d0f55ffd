"""Reading text, and writing so that a failure loses nothing."""

import contextlib
import csv
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml
from charset_normalizer.utils import identify_sig_or_bom

from pollen_jax.errors import InputError, some_of

MAX_TEXT_BYTES = 1 << 30
MANIFEST = ".pollen-jax.json"


def read_text(path: Path, encoding: str | None = None) -> str:
    """Text in the encoding given or named by a byte-order mark, else UTF-8. Nothing is guessed."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path}: a text file may hold {MAX_TEXT_BYTES >> 20} MiB at most.")
    content = path.read_bytes()
    encoding = identify_sig_or_bom(content)[0] or encoding or "utf-8"
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except LookupError as error:
        raise InputError(f"Unknown encoding '{encoding}'. Try cp1252 or cp1251.") from error
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding} text ({error}). Save it as UTF-8 (in Excel, 'CSV UTF-8') "
            "or, for label files, name its encoding, as in --encoding cp1252."
        ) from error


def read_json(path: Path, encoding: str | None = None) -> Any:
    try:
        return json.loads(read_text(path, encoding))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error


def read_yaml(path: Path, encoding: str | None = None, *, all_text: bool = False) -> Any:
    """`all_text` keeps names such as 007 and NO from turning into a number or a truth value."""
    try:
        return yaml.load(read_text(path, encoding), yaml.BaseLoader if all_text else yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error


def files_below(folder: Path) -> list[Path]:
    """Every file at any depth, without the hidden ones that systems and editors leave."""
    found, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        seen.add(Path(parent).resolve())
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith((".", "__MACOSX")) and Path(parent, name).resolve() not in seen
        )
        found += [Path(parent, name) for name in names if not name.startswith((".", "~$"))]
    return sorted(found)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft that takes the place of `path` only once it is written whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


@contextlib.contextmanager
def output_folder(folder: Path, command: str) -> Iterator[Path]:
    """Yield an empty draft folder whose files then replace those of `command`'s last result.

    A manifest records each file that was written. A file that it does not list, or that has been
    edited since, is the user's, and is never replaced or removed.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the output.")
    ours = _own_files(folder, command)
    existed = folder.exists()
    draft = folder / f".draft-{uuid.uuid4().hex[:8]}"
    draft.mkdir(parents=True)
    try:
        yield draft
        made = {p.relative_to(draft).as_posix(): _digest(p) for p in files_below(draft)}
        for name in ours.keys() - made.keys():
            (folder / name).unlink()
        for name in made:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).replace(folder / name)
        write_json(folder / MANIFEST, {"command": command, "files": made})
    finally:
        shutil.rmtree(draft)
        if not existed and not any(folder.iterdir()):
            folder.rmdir()


def _own_files(folder: Path, command: str) -> dict[str, str]:
    manifest = read_json(folder / MANIFEST) if (folder / MANIFEST).exists() else {}
    listed = manifest["files"] if manifest.get("command") == command else {}
    present = {p.relative_to(folder).as_posix(): p for p in files_below(folder)}
    if foreign := [n for n, p in present.items() if n not in listed or listed[n] != _digest(p)]:
        raise InputError(
            f"{folder} holds files that `{command}` did not write, or that were edited since: "
            f"{some_of(foreign)}. Name a new or empty folder, or move them away."
        )
    return {name: listed[name] for name in present}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
