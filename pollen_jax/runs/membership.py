"""Remembering which images a run has learnt from, so that they never slip into a test score."""

import csv
import hashlib
import io
from dataclasses import replace
from pathlib import Path, PurePosixPath

from pollen_jax.console import log
from pollen_jax.errors import InputError, some_of
from pollen_jax.files import read_text, write_csv
from pollen_jax.structures import SPLITS, LabelledImage, LabelledSet

TELLING_BOXES = 3  # so many in the same places mark an image even under another name


def remember_splits(data: LabelledSet, run: Path, earlier: Path | None = None) -> None:
    """With `earlier`, `run` also remembers the images of that run."""
    rows = [tuple(row.values()) for row in _remembered(earlier)] if earlier else []
    rows += [(image.name, str(image.split), image.digest, _layout(image)) for image in data.images]
    write_csv(run / "splits.csv", [("image", "split", "pixels", "layout"), *rows])


def with_remembered_splits(data: LabelledSet, run: Path, asked: str) -> LabelledSet:
    """Give each image that the run knows, by its pixels or its boxes, the split that it had."""
    rows = _remembered(run)
    rows.sort(key=lambda row: -SPLITS.index(row["split"]))  # in doubt, training wins
    by_pixels, by_layout = (
        {row[key]: row["split"] for row in rows} for key in ("pixels", "layout")
    )
    if data.labels_from == "pictures":  # Many share a size, a box and a name such as 1.png.
        by_layout = {}
    known = [
        by_pixels.get(image.digest) or (by_layout.get(_layout(image)) if image.boxes else None)
        for image in data.images
    ]
    if not any(known):
        return data
    pairs = list(zip(data.images, known, strict=True))
    if moved := [
        i.name for i, split in pairs if i.split == asked != "train" and split not in (None, asked)
    ]:
        log.warning(
            f"{len(moved)} images of this {asked} split had another in the run, and are left out: "
            f"{some_of(moved)}."
        )
    # An image that the run has never seen can only be tested on.
    images = tuple(replace(image, split=split or image.split or "test") for image, split in pairs)
    return replace(data, images=images)


def split_changes(data: LabelledSet, run: Path) -> str:
    """In words, how `data` differs from what the run remembers."""
    before = {
        row["image"]: (row["split"], row["pixels"], row["layout"]) for row in _remembered(run)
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


def _remembered(run: Path) -> list[dict[str, str]]:
    rows = list(csv.DictReader(io.StringIO(read_text(run / "splits.csv"), newline="")))
    if not rows or any(row.get("split") not in SPLITS or not row.get("layout") for row in rows):
        raise InputError(
            f"{run / 'splits.csv'} was changed, and no longer tells what was trained on."
        )
    return rows


def _layout(image: LabelledImage) -> str:
    """Stays the same when an image is recompressed, or its labels go through another format."""
    name = PurePosixPath(image.name).stem if len(image.boxes) < TELLING_BOXES else ""
    boxes = sorted([round(edge + 0.01) for edge in box[:4]] for box in image.boxes)
    return hashlib.sha256(f"{name} {image.size} {boxes}".encode()).hexdigest()[:20]
