"""What has become of a count's images since it was made."""

import os
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

from pollen_jax.counting.predictions import Predictions
from pollen_jax.counting.records import FileRecord, LeftOutRecord, stamp_of
from pollen_jax.data.fields.image_files import is_drawn, name_of
from pollen_jax.data.images.suffixes import images_among
from pollen_jax.files import escaped, sampled_digest, unescaped
from pollen_jax.listing import input_files

Change = Literal["added", "changed", "removed"]
Record = TypeVar("Record", bound=FileRecord)
ADDED = "It was added after the count."


class Count(NamedTuple):
    folder: Path
    predictions: Predictions  # with the files where they are now, and added ones as left out
    changes: dict[str, Change]  # by the image's name


def open_count(folder: Path, moves_with_images: bool = False) -> Count:
    """With `moves_with_images`, they are never sought where the folder was before."""
    stored = Predictions.read(folder)

    def moved(text: str) -> str:
        return os.path.normpath(folder.resolve() / os.path.relpath(text, stored.folder))

    # The images may have been moved or copied along with the predictions.
    has_moved = unescaped(stored.folder) != folder.resolve() and (
        moves_with_images or any(unescaped(moved(i.files[0])).exists() for i in stored.images)
    )
    located = moved if has_moved else str

    def relocated(record: Record) -> Record:
        return record.model_copy(update={"files": list(map(located, record.files))})

    now = stored.model_copy(
        update={
            "images": list(map(relocated, stored.images)),
            "left_out": list(map(relocated, stored.left_out)),
        }
    )
    fields = [*now.images, *(entry for entry in now.left_out if entry.same_as)]
    changes = {record.name: change for record in fields if (change := _change_of(record))}
    known = {file for record in now.records for file in record.files}
    for path in (unescaped(located(text)) for text in stored.inputs):
        for file in images_among(input_files(path))[0] if path.is_dir() else ():
            if escaped(file) not in known and not is_drawn(file):
                known.add(escaped(file))
                changes[name := name_of(file, unescaped(located(stored.root)))] = "added"
                now.left_out.append(LeftOutRecord(name=name, files=[escaped(file)], reason=ADDED))
    return Count(folder, now, changes)


def _change_of(record: FileRecord) -> Change | None:
    paths = record.image_files.paths
    try:
        if stamp_of(paths) == record.stamp:
            return None
        # One that could not be read has no digest, and the first release kept neither.
        is_same = sampled_digest(paths) == record.digest if record.digest else not record.stamp
    except OSError:
        return "changed" if any(path.exists() for path in paths) else "removed"
    return None if is_same else "changed"
