"""Removing a sample, an image or examples. Nothing is deleted, and each can be put back."""

import itertools
import os
from pathlib import Path
from typing import NamedTuple

from pollen_jax.errors import InputError
from pollen_jax.files import escaped, unused
from pollen_jax.laboratory.folder import EXAMPLE_FOLDERS, Laboratory
from pollen_jax.laboratory.samples import Sample, move


class Removed(NamedTuple):
    key: str  # its path under `removed`
    name: str  # that it had
    path: Path
    folder: str = ""  # that it came from, unless it is an image


def remove(lab: Laboratory, path: Path) -> str:
    """An entry of `samples` or of the examples. Returns its key."""
    with lab.lock:
        if not os.path.lexists(path):
            raise InputError(f"{escaped(path.name)} is gone already.")
        top, bins = path.parent.name, lab.root / "removed"
        # It keeps its name, which may be that of a taxon.
        folders = (bins / (f"{top}_{n}" if n > 1 else top) for n in itertools.count(1))
        aside = next(f / path.name for f in folders if not os.path.lexists(f / path.name))
        move(path, aside)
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
    bins = (b for b in lab.entries("removed") if _origin(b) in ("samples", *EXAMPLE_FOLDERS))
    paths = (path for each in bins for path in lab.entries(f"removed/{each.name}"))
    return [Removed(_key(lab, p), escaped(p.name), p, _origin(p.parent)) for p in paths]


def _origin(bin_: Path) -> str:
    return bin_.name.partition("_")[0]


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
        if sample:
            within = found.path.relative_to(_images_folder(lab, sample)).parts[1:]
            target = sample.path.joinpath(*within)
        elif found.folder == "samples":
            target = lab.samples.folder / lab.samples.unused_name(found.name)
        else:
            target = lab.root / found.folder / found.path.name
        if os.path.lexists(target):
            raise InputError(f"There is another {found.name} now. Remove that first.")
        move(found.path, target)
        return target


def _images_folder(lab: Laboratory, sample: Sample) -> Path:
    return lab.root / "removed" / "images" / sample.id


def _key(lab: Laboratory, path: Path) -> str:
    return escaped(path.relative_to(lab.root / "removed").as_posix())
