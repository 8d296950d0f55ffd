"""Issued reports. Each revision is a folder that appears whole, and is never written to again."""

import datetime
import os
import re
import threading
from pathlib import Path

from pydantic import BaseModel

from pollen_jax.errors import InputError, explained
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
    details: dict[str, str]
    contents: Contents
    taxa: dict[str, tuple[str, str, str]]  # by the stored name: its name, role and group, then
    counts: dict[str, int]
    digest: str  # of the image files, the model, the decisions and the details
    reason: str = ""  # the person's, for a revision after the first
    changes: list[str] = []  # since the revision before, in words
    is_withdrawal: bool = False  # The report has no current revision then.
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


class Register:
    def __init__(self, folder: Path) -> None:
        self.folder, self._lock = folder, threading.Lock()
        self.faults: list[str] = []  # of the revisions that cannot be read
        self._read: dict[str, Revision] = {}  # by its folder's name
        self._names: list[str] = []
        self._by_sample: dict[str, list[Revision]] = {}

    def by_sample(self) -> dict[str, list[Revision]]:
        """Each report's revisions in order, by its sample's id, in the order of the numbers."""
        names = self._folder_names()
        with self._lock:
            if names != self._names or self.faults:
                faults, by_sample = [], dict[str, list[Revision]]()
                for name in sorted(names, key=_numbers):
                    try:
                        if name not in self._read:
                            self._read[name] = Revision.read(self.folder / name / REVISION)
                    except (InputError, OSError) as error:
                        faults.append(explained(error))
                        continue
                    by_sample.setdefault(self._read[name].sample, []).append(self._read[name])
                self._names, self._by_sample, self.faults = names, by_sample, faults
            return self._by_sample

    def whole(self) -> dict[str, list[Revision]]:
        """As `by_sample`, where a revision that is passed over would give a wrong result."""
        by_sample = self.by_sample()
        if self.faults:
            raise InputError(self.faults[0])
        return by_sample

    def next_number(self, year: int) -> str:
        places = (place for own, place, _ in map(_numbers, self._folder_names()) if own == year)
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

    def _folder_names(self) -> list[str]:
        names = os.listdir(self.folder) if self.folder.is_dir() else []  # noqa: PTH208 (quicker)
        return list(filter(_FOLDER.fullmatch, names))


def current(revisions: list[Revision] | None) -> Revision | None:
    return revisions[-1] if revisions and not revisions[-1].is_withdrawal else None


def _numbers(folder_name: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", folder_name)]
