"""Issued reports. Each revision is a folder that appears whole, and is never written to again."""

import contextlib
import datetime
import os
import re
import threading
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, ValidationError

from pollen_jax.errors import InputError, explained
from pollen_jax.files import new_folder
from pollen_jax.laboratory.stored import Stored, sha256_of
from pollen_jax.reports.options import Kind
from pollen_jax.reports.sheets.samples import Sample as SheetSample
from pollen_jax.reports.tallies import Line

REVISION, PAGE, RESULTS = "revision.json", "report.html", "results.json"
_FOLDER = re.compile(r"(\d{4})-(\d+)-r(\d+)")


class Contents(BaseModel):
    """What a sample's count and check rest on, mostly as digests."""

    images: dict[str, str] = {}  # the count's digest of each, by its name
    model: str = ""  # its name
    model_digest: str = ""
    count: str = ""
    decisions: str = ""
    second_check: str = ""


class Revision(Stored):
    """revision.json"""

    number: str  # of the report: its year, and its place in that year
    revision: int
    issued: datetime.datetime
    by: str
    sample: str  # its id
    name: str  # the sample's, then
    kind: Kind
    details: dict[str, str] = {}
    contents: Contents = Contents()
    taxa: dict[str, tuple[str, str, str]] = {}  # by the stored name: its name, role and group, then
    counts: dict[str, int] = {}
    concentration: str = ""  # of the pollen sum, with its unit
    digest: str = ""  # of the image files, the model, the decisions and the details
    reason: str = ""  # the person's, for a revision after the first
    changes: list[str] = []  # since the revision before, in words
    is_withdrawal: bool = False  # The report has no current revision then.
    is_lost: bool = False  # Its folder is gone or damaged, which counts as a withdrawal.
    files: dict[str, str] = {}  # the SHA-256 of each other file in its folder

    @property
    def folder_name(self) -> str:
        return f"{self.number}-r{self.revision}"


class Results(Stored):
    """results.json: a revision's numbers, for tables over many samples."""

    sample: SheetSample
    units: dict[str, str]
    lines: list[Line]
    unlisted: dict[str, Line]  # by role, the line of any taxon that the sample does not have
    warnings: list[str]  # the sample's own


class _Entry(BaseModel):
    """A line of the ledger, which tells of a revision even if its folder is lost."""

    number: str
    revision: int
    issued: datetime.datetime
    by: str
    sample: str
    name: str
    kind: Kind


class Register:
    def __init__(self, folder: Path, ledger: Path) -> None:
        self.folder, self._ledger, self._lock = folder, ledger, threading.Lock()
        self.faults: list[str] = []  # of the revisions of which nothing can be read
        self._read: dict[str, Revision] = {}  # by its folder's name
        self._version: object = None
        self._by_sample: dict[str, list[Revision]] = {}

    def by_sample(self) -> dict[str, list[Revision]]:
        """Each report's revisions in order, by its sample's id, in the order of the numbers."""
        names = os.listdir(self.folder) if self.folder.is_dir() else []  # noqa: PTH208 (quicker)
        version = names, self._ledger.stat().st_size if self._ledger.exists() else 0
        with self._lock:
            if version != self._version or self.faults:
                self._read_all(list(filter(_FOLDER.fullmatch, names)))
                self._version = version
            return self._by_sample

    def _read_all(self, names: list[str]) -> None:
        read, faults = {}, {}
        for name in names:
            try:
                read[name] = self._read.get(name) or Revision.read(self.folder / name / REVISION)
            except (InputError, OSError) as error:
                faults[name] = explained(error)
        self._read, by_sample = dict(read), dict[str, list[Revision]]()
        for line in self._ledger.read_bytes().splitlines() if self._ledger.exists() else ():
            with contextlib.suppress(ValidationError):  # A kill has cut it short.
                entry = _Entry.model_validate_json(line)
                if (name := f"{entry.number}-r{entry.revision}") not in read:
                    # So its number is not given out again, and no earlier revision is current.
                    read[name] = Revision(**dict(entry), is_withdrawal=True, is_lost=True)
        for name in sorted(read, key=_numbers):
            by_sample.setdefault(read[name].sample, []).append(read[name])
        self._by_sample = by_sample
        self.faults = [fault for name, fault in faults.items() if name not in read]

    @contextlib.contextmanager
    def adding(self, revision: Revision) -> Iterator[Path]:
        """Yields the folder for its files. The caller holds the laboratory's lock."""
        with new_folder(self.folder / revision.folder_name) as draft:
            yield draft
            revision.files = {file.name: sha256_of(file) for file in sorted(draft.iterdir())}
            revision.write(draft / REVISION)
            for path in draft.iterdir():  # A power cut must not leave a numbered report empty.
                with path.open("ab") as file:
                    os.fsync(file.fileno())
        with self._ledger.open("a", encoding="utf-8") as ledger:
            ledger.write(f"\n{revision.model_dump_json(include=set(_Entry.model_fields))}")

    def whole(self) -> dict[str, list[Revision]]:
        """As `by_sample`, where a revision that is passed over would give a wrong result."""
        by_sample = self.by_sample()
        if self.faults:
            raise InputError(self.faults[0])
        return by_sample

    def next_number(self, year: int) -> str:
        numbers = (_numbers(revisions[0].number) for revisions in self.whole().values())
        places = (place for own_year, place in numbers if own_year == year)
        return f"{year}-{max(places, default=0) + 1:04d}"

    def file(self, folder_name: str, name: str) -> Path:
        """It is as it was issued."""
        self.by_sample()
        if not (revision := self._read.get(folder_name)) or name not in revision.files:
            raise FileNotFoundError("There is no such report.")
        path = self.folder / folder_name / name
        if not path.is_file() or sha256_of(path) != revision.files[name]:
            raise InputError(
                f"The file {name} of report {revision.number}, revision {revision.revision}, was "
                "changed or deleted after it was issued. Take it from a backup."
            )
        return path


def current(revisions: list[Revision] | None) -> Revision | None:
    return revisions[-1] if revisions and not revisions[-1].is_withdrawal else None


def _numbers(folder_name: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", folder_name)]
