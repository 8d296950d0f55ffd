"""The samples: each entry of the folder `samples` is one, whoever has put it there.

What is known about a sample lies in a hidden folder of its own. So it follows the sample when that
is renamed or removed, and a new sample of the same name starts with nothing.
"""

import contextlib
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal, NamedTuple

import pathvalidate
from pydantic import BaseModel, StringConstraints

from pollen_jax.data.images.suffixes import IMAGE_SUFFIXES, is_image
from pollen_jax.errors import InputError, did_you_mean, explained, some_of
from pollen_jax.files import escaped, new_folder
from pollen_jax.laboratory.names import folded, natural, typed_name
from pollen_jax.laboratory.settings import Objective
from pollen_jax.laboratory.stored import Stored
from pollen_jax.reports.options import Kind

OWN, RECORD = ".pollen-jax", "sample.json"
MOST_NAME_BYTES = 200  # of the 255 that a file's name may have
Version = tuple[int, int, int]  # of a file: its inode, size and time


class CountOptions(BaseModel):
    objective: Objective | None = None  # as it was when the sample got it
    stack_pattern: str | None = None
    diameter: float | None = None  # for the general finder
    scale: float | None = None
    scale_model: str = ""  # the run to whose training images the scale is relative


class SampleRecord(Stored):
    """sample.json"""

    id: Annotated[str, StringConstraints(pattern="^[0-9a-z]{1,32}$")]
    name: str  # under which it was last seen, which tells it from a copy of its folder
    kind: Kind = "counts"
    options: CountOptions = CountOptions()
    details: dict[str, str] = {}  # the text of each cell, by its column
    by_eye: dict[str, int] = {}  # by taxon
    compare: Literal["totals", "shares"] = "totals"  # with the counts by eye
    awaited: list[str] = []  # the files of an upload, until it has ended


class Sample(NamedTuple):
    path: Path  # a folder of images, or one image
    record: SampleRecord

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def own_folder(self) -> Path:
        return own_folder(self.path)

    def files(self) -> dict[str, tuple[int, int]]:
        """The size and time of each, by its path within the sample. It must be quick."""
        found, seen = {}, set()
        folders = [("", os.fspath(self.path))] if self.path.is_dir() else []
        if self.path.is_file():
            found[self.path.name] = (status := self.path.stat()).st_size, status.st_mtime_ns
        for prefix, folder in folders:
            for entry in (e for e in os.scandir(folder) if not e.name.startswith((".", "__MAC"))):
                if entry.is_file():
                    status = entry.stat()
                    found[prefix + entry.name] = status.st_size, status.st_mtime_ns
                elif entry.is_dir() and (real := os.path.realpath(entry)) not in seen:
                    seen.add(real)
                    folders.append((f"{prefix}{entry.name}/", entry.path))
        return found

    def file(self, name: str) -> Path:
        return self.path / name if self.path.is_dir() else self.path


def image_names(names: Iterable[str]) -> list[str]:
    """As `is_image` would choose, without a path for each."""
    return [name for name in names if name[name.rfind(".") :].lower() in IMAGE_SUFFIXES]


def own_folder(path: Path) -> Path:
    """Beside a single image, and beside a link, whose target may not be ours to write in."""
    is_plain = path.is_dir() and not path.is_symlink()
    return path / OWN if is_plain else path.with_name(f"{OWN}-{path.name}")


def move(source: Path, target: Path) -> None:
    """A file or a folder, with what is known about it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    own = own_folder(source)
    source.rename(target)
    if own.parent != source and own.exists():
        own.rename(target.with_name(f"{OWN}-{target.name}"))


class Samples:
    def __init__(
        self, folder: Path, lock: AbstractContextManager[Any], usual_kind: Callable[[], Kind]
    ) -> None:
        """An entry that is seen for the first time gets the `usual_kind`."""
        self.folder, self._lock, self._usual_kind = folder, lock, usual_kind
        self.faults: list[str] = []  # of the entries that the last `all` could not open
        self._records: dict[str, tuple[str, Version, Sample]] = {}  # by the entry's name
        self._entries: dict[str, str] = {}  # by the sample's id

    def all(self) -> list[Sample]:
        """In natural order."""
        with self._lock:
            faults, by_id, moved = [], dict[str, Sample](), list[tuple[str, Sample | None]]()
            for name in self._names():
                try:
                    sample = self._read(name)
                except (InputError, OSError) as error:
                    faults.append(
                        f"{escaped(name)} cannot be opened. Take its hidden folder from a backup, "
                        f"or delete that to start the sample anew. {explained(error)}"
                    )
                    continue
                if sample and sample.name == escaped(name) and sample.id not in by_id:
                    by_id[sample.id] = sample
                else:
                    moved.append((name, sample))
            # Of two folders with one record and new names, the copy was made later.
            moved.sort(key=lambda m: (m[1].own_folder / RECORD).stat().st_ctime_ns if m[1] else 0)
            for name, sample in moved:
                record = SampleRecord(id=_new_id(), name=escaped(name), kind=self._usual_kind())
                if sample:  # It has been renamed, or else it is a copy, and keeps only its options.
                    kept = {"kind", "options"} if sample.id in by_id else set(dict(record))
                    own = {key: getattr(sample.record, key) for key in kept - {"name"}}
                    record = record.model_copy(update=own)
                try:
                    record.write(own_folder(self.folder / name) / RECORD)
                    by_id[record.id] = Sample(self.folder / name, record)
                except OSError as error:
                    faults.append(explained(error))
            self.faults, self._entries = faults, {i: each.path.name for i, each in by_id.items()}
        return sorted(by_id.values(), key=lambda sample: natural(sample.name))

    def get(self, id_: str) -> Sample:
        with self._lock:
            sample = self._read(name) if (name := self._entries.get(id_)) else None
            if not sample or sample.id != id_:
                sample = next((each for each in self.all() if each.id == id_), None)
        if not sample:
            raise InputError("That sample has been removed.")
        return sample

    def called(self, names: Sequence[str]) -> list[Sample]:
        known = {sample.name: sample for sample in self.all()}
        for name in (name for name in names if name not in known):
            raise InputError(f"There is no sample '{name}'. {did_you_mean(name, known)[:200]}")
        return [known[name] for name in dict.fromkeys(names)]

    def add(self, files: dict[str, list[str]], kind: Kind, options: CountOptions) -> list[Sample]:
        """`files` are those that each new sample awaits, by its name. All are added, or none."""
        with self._lock:
            added = []
            for name, awaited in zip(self._free(list(files)), files.values(), strict=True):
                facts: dict[str, Any] = {"kind": kind, "options": options, "awaited": awaited}
                record = SampleRecord(id=_new_id(), name=name, **facts)
                with new_folder(self.folder / name) as draft:
                    record.write(draft / OWN / RECORD)
                added.append(Sample(self.folder / name, record))
                self._entries[record.id] = name
            return added

    @contextlib.contextmanager
    def changing(self, id_: str) -> Iterator[SampleRecord]:
        """What the block does to the record is saved."""
        with self._lock:
            sample = self.get(id_)
            yield (record := sample.record.model_copy(deep=True))
            SampleRecord.model_validate(record.model_dump()).write(sample.own_folder / RECORD)

    def rename(self, id_: str, text: str) -> None:
        with self._lock:
            path = self.get(id_).path
            suffix = path.suffix if path.is_file() else ""
            (name,) = self._free([text.strip().removesuffix(suffix) + suffix], but=path.name)
            move(path, self.folder / name)
            self.all()

    def unused_name(self, name: str) -> str:
        taken, stem, suffix = set(map(folded, self._names())), name, ""
        if is_image(path := PurePath(name)):
            stem, suffix = path.stem, path.suffix
        numbered = (f"{stem} ({number}){suffix}" for number in range(2, len(taken) + 3))
        return next(each for each in (name, *numbered) if folded(each) not in taken)

    def _free(self, texts: Sequence[str], but: str = "") -> list[str]:
        taken = {folded(name): escaped(name) for name in self._names() if name != but}
        names, clashes = [typed_name(text, "the sample") for text in texts], []
        for name in names:
            is_valid = pathvalidate.is_valid_filename(name, platform="universal")
            if not is_valid or name.startswith(".") or len(name.encode()) > MOST_NAME_BYTES:
                raise InputError(
                    f"A sample cannot be called '{name}'. Its name is also that of a folder, so it "
                    'may not be very long, hold / \\ : * ? " < > |, or begin or end with a full '
                    "stop."
                )
            if folded(name) in taken:
                clashes.append(taken[folded(name)])
            taken[folded(name)] = name
        if clashes:
            raise InputError(
                f"There is already a sample called {some_of(clashes)}, and upper and lower case "
                "count as the same. Choose another name, or add the images on that sample's page."
            )
        return names

    def _names(self) -> list[str]:
        entries = os.scandir(self.folder) if self.folder.is_dir() else ()
        visible = (entry for entry in entries if not entry.name.startswith((".", "__MACOSX")))
        return sorted(e.name for e in visible if e.is_dir() or is_image(PurePath(e.name)))

    def _read(self, name: str) -> Sample | None:
        """None if it has no record. One that has not been written since is not parsed again."""
        if (known := self._records.get(name)) and _version(known[0]) == known[1]:
            return known[2]
        file = own_folder(path := self.folder / name) / RECORD
        if not (version := _version(file)) or not path.exists():
            return None
        self._records[name] = os.fspath(file), version, Sample(path, SampleRecord.read(file))
        return self._records[name][2]


def _version(file: str | Path) -> Version | None:
    try:
        status = os.stat(file)  # noqa: PTH116 (A Path for each of thousands is slow.)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _new_id() -> str:
    return uuid.uuid4().hex[:12]
