"""The files under a folder that a user names, told apart from what pollen-jax has written there."""

import os
from pathlib import Path
from typing import NamedTuple

from pollen_jax.errors import InputError
from pollen_jax.files import MANIFEST, digest, read_json

_SLIDE_FOLDERS = ("images", "JPEGImages", "train", "valid", "test")  # of a set that we have written
_DRAWN_SUFFIXES = (".jpg", ".png")


class Listing(NamedTuple):
    inputs: list[Path]
    results: list[Path]


def input_files(folder: Path) -> list[Path]:
    return listing(folder).inputs


def listing(folder: Path) -> Listing:
    """Every file at any depth, but for hidden ones.

    Our drawings are results wherever they lie. A labelled set that we have written is one only
    beside other things: alone in its parent, as in a zip of it, it is what the user means.
    """
    found, seen, runs = [], set(), set()
    written = {
        p: own for parent in folder.resolve().parents for p, own in _drawings(parent).items()
    }
    among = {folder: 1}
    for name, folders, names in os.walk(folder, followlinks=True):
        seen.add(resolved := (parent := Path(name)).resolve())
        is_beside_others = among[parent] > 1
        written |= _written(resolved) if is_beside_others else _drawings(resolved)
        if parent.parent in runs or (is_beside_others and _is_run(parent)):
            runs.add(parent)
        visible = sum(not name.startswith((".", "__MACOSX")) for name in folders + names)
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith((".", "__MACOSX")) and (parent / name).resolve() not in seen
        )
        among |= {parent / name: visible for name in folders}
        found += [(parent / n, resolved / n) for n in names if not n.startswith((".", "~$"))]
    files = Listing([], [])
    for path, resolved in sorted(pair for pair in found if pair[0].is_file()):
        # A picture that has other content than we gave it is the user's.
        is_ours = resolved in written and (
            path.suffix not in _DRAWN_SUFFIXES or digest(path) in written[resolved]
        )
        (files.results if is_ours or path.parent in runs else files.inputs).append(path)
    return files


def _written(folder: Path) -> dict[Path, list[str]]:
    """With the digests that each may have."""
    return {folder / name: own for name, own in _json_object(folder / MANIFEST).items()}


def _drawings(folder: Path) -> dict[Path, list[str]]:
    def is_drawing(name: Path) -> bool:
        holds_slides = not set(name.parts[:2]).isdisjoint(_SLIDE_FOLDERS) and name.parts[0] not in (
            "pictures",
        )
        return name.suffix in _DRAWN_SUFFIXES and not holds_slides

    return {p: own for p, own in _written(folder).items() if is_drawing(p.relative_to(folder))}


def _is_run(folder: Path) -> bool:
    return {"format", "taxa"} <= _json_object(folder / "run.json").keys()


def _json_object(path: Path) -> dict:
    """Empty for a file that is missing, or is another program's."""
    try:
        content = read_json(path)
    except (InputError, OSError):
        return {}
    return content if isinstance(content, dict) else {}
