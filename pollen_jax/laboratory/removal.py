"""Removing a sample, an image or examples. Nothing is deleted, and each can be put back."""

import contextlib
import os
from pathlib import Path
from typing import NamedTuple

from pollen_jax.errors import InputError
from pollen_jax.files import escaped, unused
from pollen_jax.laboratory.folder import EXAMPLE_FOLDERS, Laboratory
from pollen_jax.laboratory.samples import RECORD, Sample, SampleRecord, move, own_folder


class Removed(NamedTuple):
    key: str  # its path under `removed`
    name: str  # that it had
    path: Path


def remove(lab: Laboratory, path: Path) -> str:
    """An entry of `samples` or of the examples. Returns its key."""
    with lab.lock:
        if not os.path.lexists(path):
            raise InputError(f"{escaped(path.name)} is gone already.")
        move(path, aside := unused(lab.root / "removed" / path.relative_to(lab.root)))
        return _key(lab, aside)


def remove_image(lab: Laboratory, sample: Sample, name: str) -> None:
    with lab.lock, lab.samples.changing(sample.id) as record:
        if not (own := [each for each in sample.files() if escaped(each) == name]):
            raise InputError(f"{name} is gone already.")
        if not sample.path.is_dir():
            raise InputError("This image is the whole sample. Remove the sample instead.")
        aside = unused(_images_folder(lab, sample) / "image") / own[0]
        move(lab.inside(f"samples/{sample.path.name}/{own[0]}", "samples"), aside)
        record.awaited = [each for each in record.awaited if each != own[0]]


def removed_entries(lab: Laboratory) -> list[Removed]:
    folders = ("samples", *EXAMPLE_FOLDERS)
    paths = (path for folder in folders for path in lab.entries(f"removed/{folder}"))
    return [Removed(_key(lab, path), _earlier_name(path), path) for path in paths]


def removed_images(lab: Laboratory, sample: Sample) -> list[Removed]:
    return [
        Removed(_key(lab, file), escaped(file.relative_to(folder).as_posix()), file)
        for folder in sorted(_images_folder(lab, sample).glob("*"))
        for file in folder.rglob("*")
        if file.is_file()
    ]


def put_back(lab: Laboratory, key: str, sample: Sample | None = None) -> Path:
    """With `sample`, one of its images. A sample whose name has been taken since gets a number."""
    with lab.lock:
        listed = removed_images(lab, sample) if sample else removed_entries(lab)
        if not (found := next((each for each in listed if each.key == key), None)):
            raise InputError("It has been put back already.")
        folder = found.path.parent.name
        if sample:
            within = found.path.relative_to(_images_folder(lab, sample)).parts[1:]
            target = sample.path.joinpath(*within)
        elif folder == "samples":
            target = lab.samples.folder / lab.samples.unused_name(found.name)
        else:
            target = lab.root / folder / found.path.name
        if os.path.lexists(target):
            raise InputError(f"There is another {found.name} now. Remove that first.")
        move(found.path, target)
        return target


def _earlier_name(path: Path) -> str:
    with contextlib.suppress(InputError):
        return Path(SampleRecord.read(own_folder(path) / RECORD).name).name
    return escaped(path.name)


def _images_folder(lab: Laboratory, sample: Sample) -> Path:
    return lab.root / "removed" / "images" / sample.id


def _key(lab: Laboratory, path: Path) -> str:
    return escaped(path.relative_to(lab.root / "removed").as_posix())
