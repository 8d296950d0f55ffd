"""The note that goes with labels that the program made, in whatever format they are written."""

from pathlib import Path

from pollen_jax.data.labels.source import Source
from pollen_jax.errors import InputError
from pollen_jax.files import read_json, require_format, write_json
from pollen_jax.structures import PROGRAM_MADE, LabelOrigin

FORMAT = 1
NOTE = "program-made-labels.json"


def write_origin(origin: LabelOrigin, folder: Path) -> None:
    if origin in PROGRAM_MADE:
        text = (
            f"These are {PROGRAM_MADE[origin]}. Once a person has checked them, remove this file."
        )
        write_json(folder / NOTE, {"format": FORMAT, "labels_from": origin, "note": text})


def read_origin(source: Source) -> LabelOrigin:
    """If any part of a set is program-made, the whole counts as that."""
    for path in source.named(NOTE):
        require_format(content := read_json(path), FORMAT, path)
        if content.get("labels_from") not in PROGRAM_MADE:
            raise InputError(f"{path} is damaged. Convert the set again, or remove the file.")
        # Pictures that were merged with slides are no longer a set of single grains.
        is_alone = path.parent == source.root and len(source.named(NOTE)) == 1
        return content["labels_from"] if is_alone else "fields"
    return "people"
