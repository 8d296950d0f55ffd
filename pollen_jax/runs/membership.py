"""Remembering which images a run has learnt from, so that they never slip into a test score."""

import csv
import hashlib
import io
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Self

from pollen_jax.console import log
from pollen_jax.errors import InputError, some_of
from pollen_jax.files import read_text, write_csv
from pollen_jax.runs.thumbnails import Thumbnail, read_thumbnails, write_thumbnails
from pollen_jax.structures import SPLITS, LabelledImage, LabelledSet

OWN = "splits.csv"
INHERITED = "earlier_splits.csv"  # from the runs whose weights it started from
TELLING_BOXES = 3  # so many in the same places mark an image even under another name
_COLUMNS = ("image", "split", "pixels", "layout", "slide")


@dataclass(frozen=True)
class StoredSplits:
    """The splits that images have had."""

    rows: tuple[dict[str, str], ...] = ()
    runs: tuple[Path, ...] = ()  # whose thumbnails are read only when they are needed

    @classmethod
    def of(cls, runs: Sequence[Path], tables: Iterable[str] = (OWN, INHERITED)) -> Self:
        files = [run / name for run in runs for name in tables]
        files = [file for file in files if file.name == OWN or file.exists()]
        return cls(tuple(row for file in files for row in _rows(file)), tuple(runs))

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        filled = [part for part in parts if part.rows]
        runs = dict.fromkeys(run for part in filled for run in part.runs)
        return cls(tuple(row for part in filled for row in part.rows), tuple(runs))

    def splits_in(self, data: LabelledSet) -> dict[str, str]:
        """By name, for each image that is known by its pixels or its boxes."""
        rows = sorted(self.rows, key=lambda row: -SPLITS.index(row["split"]))  # Training wins.
        by_pixels, by_layout = ({r[key]: r["split"] for r in rows} for key in ("pixels", "layout"))
        if data.labels_from == "pictures":  # Many share a size, a box and a name such as 1.png.
            by_layout = {}
        known = {
            image.name: by_pixels.get(image.digest)
            or (image.boxes and by_layout.get(_layout(image)))
            for image in data.images
        }
        return {name: split for name, split in known.items() if split}

    def thumbnails(self) -> dict[str, Thumbnail]:
        return {key: each for run in self.runs for key, each in read_thumbnails(run).items()}

    def images_in(self, splits: Collection[str], but: Collection[str]) -> list[LabelledImage]:
        """Stand-ins for the images of these splits, but for those with the digests `but`."""
        thumbnails = self.thumbnails()
        rows = {row["pixels"]: row for row in self.rows if row["split"] in splits}
        return [
            thumbnails[digest].as_image(row["image"], row["slide"])
            for digest, row in rows.items()
            if digest in thumbnails and digest not in but
        ]


def remember_splits(data: LabelledSet, run: Path, inherited: StoredSplits) -> None:
    rows = [(i.name, str(i.split), i.digest, _layout(i), i.group) for i in data.images]
    write_csv(run / OWN, [_COLUMNS, *rows])
    seen = (i for i in data.images if i.split != "test" and i.thumbnail is not None)
    write_thumbnails([*inherited.thumbnails().values(), *map(Thumbnail.of, seen)], run)
    if inherited.rows:
        distinct = dict.fromkeys(tuple(row[key] for key in _COLUMNS) for row in inherited.rows)
        write_csv(run / INHERITED, [_COLUMNS, *distinct])
    else:
        (run / INHERITED).unlink(missing_ok=True)


def with_remembered_splits(data: LabelledSet, stored: StoredSplits, asked: str) -> LabelledSet:
    """Give each image that a run knows the split that it had, and its slide if it has none."""
    if not (known := stored.splits_in(data)):
        return data
    if moved := [
        i.name
        for i in data.images
        if i.split == asked != "train" and known.get(i.name, asked) != asked
    ]:
        log.warning(
            f"{len(moved)} images of this {asked} split had another in the run, and are left out: "
            f"{some_of(moved)}."
        )
    slides = {row["pixels"]: row["slide"] for row in stored.rows}
    # An image that the run has never seen can only be tested on.
    images = (
        replace(
            i,
            split=known.get(i.name) or i.split or "test",
            group=i.group or slides.get(i.digest, ""),
        )
        for i in data.images
    )
    return replace(data, images=tuple(images))


def split_changes(data: LabelledSet, run: Path) -> str:
    """In words, how `data` differs from what the run remembers."""
    before = {
        row["image"]: (row["split"], row["pixels"], row["layout"]) for row in _rows(run / OWN)
    }
    after = {image.name: (image.split, image.digest, _layout(image)) for image in data.images}
    both = before.keys() & after.keys()
    changes = {"new images": after.keys() - both, "images that are gone": before.keys() - both}
    for part, what in enumerate(("another split", "other pixels", "other boxes")):
        changes[what] = {name for name in both if before[name][part] != after[name][part]}
    described = [
        f"{what} ({some_of(sorted(names), 3)})" for what, names in changes.items() if names
    ]
    return "; ".join(described) or "some boxes have other taxa, or have moved a little"


def _rows(file: Path) -> list[dict[str, str]]:
    table = csv.DictReader(io.StringIO(read_text(file), newline=""))
    rows = [{"slide": ""} | row for row in table]  # Before format 5 there was no such column.
    if not set(_COLUMNS[:-1]) <= set(table.fieldnames or ()) or any(
        row["split"] not in SPLITS or not row["layout"] for row in rows
    ):
        raise InputError(f"{file} was changed, and no longer tells what was trained on.")
    return rows


def _layout(image: LabelledImage) -> str:
    """Stays the same when an image is recompressed, or its labels go through another format."""
    name = PurePosixPath(image.name).stem if len(image.boxes) < TELLING_BOXES else ""
    boxes = sorted([round(edge + 0.01) for edge in box[:4]] for box in image.boxes)
    return hashlib.sha256(f"{name} {image.size} {boxes}".encode()).hexdigest()[:20]
