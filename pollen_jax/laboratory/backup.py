"""One zip with all of a laboratory's work, and a working folder from it again."""

import io
import os
import shutil
import uuid
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pollen_jax.data.archives import unpack
from pollen_jax.errors import InputError
from pollen_jax.files import lies_in, replacing
from pollen_jax.laboratory.counts import UNFINISHED
from pollen_jax.laboratory.folder import SETTINGS, Laboratory
from pollen_jax.laboratory.stored import Stored

MANIFEST = "backup.json"
CHUNK_BYTES = 1 << 20
ALLOWANCE = 100  # on the limits of other zips, which makes 10 TiB
_PASSING = (UNFINISHED, ".draft-", ".swap-", "open-the-app-")  # The last holds the app's token.
_TEXT = (".json", ".jsonl", ".csv", ".html", ".yaml")


class Manifest(Stored):
    """backup.json"""

    times: dict[str, int] = {}  # by file, in nanoseconds. A zip rounds them, and counts go by them.
    links: list[str] = []  # that lead out of the working folder, and are left out


class _Pipe(io.RawIOBase):
    """It holds what a zip writes until that is taken."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def write(self, content: Any) -> int:
        self._parts.append(bytes(content))
        return len(self._parts[-1])

    def taken(self) -> bytes:
        parts, self._parts = self._parts, []
        return b"".join(parts)


def backup_chunks(lab: Laboratory, manifest: Manifest) -> Iterator[bytes]:
    """The zip, piece by piece, so that a download needs no room on this disk. It fills `manifest`.

    Work may go on meanwhile. The issued reports come first and the decisions last, so the backup
    has every decision that its reports rest on.
    """
    pipe = _Pipe()
    entries = [path for path in lab.root.iterdir() if path.name != "jobs"]  # which are only logs
    entries.sort(key=lambda path: (path.name != "issued", path.suffix == ".jsonl", path.name))
    with zipfile.ZipFile(pipe, "w") as archive:
        for path in (file for entry in entries for file in _files(lab, entry, manifest)):
            info = zipfile.ZipInfo.from_file(path, lab.name_of(path), strict_timestamps=False)
            info.filename = lab.name_of(path).replace(
                "\\", "%"
            )  # A zip parts folders at those too.
            info.compress_type = (
                zipfile.ZIP_DEFLATED if path.suffix in _TEXT else zipfile.ZIP_STORED
            )
            with path.open("rb") as file, archive.open(info, "w", force_zip64=True) as copy:
                manifest.times[lab.name_of(path)] = os.fstat(file.fileno()).st_mtime_ns
                while chunk := file.read(CHUNK_BYTES):
                    copy.write(chunk)
                    yield pipe.taken()
        archive.writestr(MANIFEST, manifest.model_dump_json(), zipfile.ZIP_DEFLATED)
    yield pipe.taken()


def _files(lab: Laboratory, path: Path, manifest: Manifest) -> Iterator[Path]:
    if path.name.startswith(_PASSING) or path.name.endswith(".lock"):
        return
    if path.is_symlink() and (not lies_in(path, lab.root) or lies_in(path.parent, path)):
        manifest.links.append(lab.name_of(path))
    elif path.is_dir():
        for entry in sorted(path.iterdir()):
            yield from _files(lab, entry, manifest)
    elif path.is_file():
        yield path


def back_up(lab: Laboratory, out: Path) -> Manifest:
    if os.path.lexists(out):
        raise InputError(f"{out} exists already. Name a new file for the backup.")
    if lies_in(out, lab.root):
        raise InputError("A backup would be lost with the working folder. Put it somewhere else.")
    manifest = Manifest()
    with replacing(out) as draft, draft.open("wb") as file:
        file.writelines(backup_chunks(lab, manifest))
        file.flush()
        os.fsync(file.fileno())
    return manifest


def is_unused(root: Path) -> bool:
    """Whether it holds nothing but what an app writes when it starts."""
    entries = root.iterdir() if root.is_dir() else ()
    own = (path for path in entries if not path.name.startswith((".", *_PASSING)))
    return all(path.name == SETTINGS for path in own) and not root.is_file()


def restore(archive: Path, root: Path) -> Manifest:
    if not is_unused(root):
        raise InputError(f"{root} is in use already. Restore a backup into a new folder.")
    if not archive.is_file():
        raise InputError(f"{archive}: no such file.")
    (draft := root / f".draft-{uuid.uuid4().hex[:8]}").mkdir(parents=True)
    try:
        unpack(archive, draft, ALLOWANCE)
        if not all((draft / name).is_file() for name in (MANIFEST, SETTINGS)):
            raise InputError("That file is no backup of pollen-jax's, or is cut off.")
        manifest = Manifest.read(draft / MANIFEST)
        (draft / MANIFEST).unlink()
        for name, time in manifest.times.items():
            if lies_in(path := draft / name, draft) and path.is_file():
                os.utime(path, ns=(time, time))
        for entry in sorted(draft.iterdir(), key=lambda path: path.name == SETTINGS):
            entry.replace(root / entry.name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return manifest
