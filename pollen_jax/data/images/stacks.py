"""Grouping the files of a focus stack into one field of view."""

import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from pollen_jax.data.images.frames import ImageFiles, is_image
from pollen_jax.errors import InputError

_LIKELY_PLANE = r"(?i)[-_ .](z|plane|focus|slice)[-_ ]?[0-9]+"


def field_name(name: str, pattern: str | None) -> str:
    """A file's name without the part that numbers its plane."""
    if not pattern:
        return name
    path = PurePosixPath(name)
    suffix = path.suffix if is_image(path) else ""
    return re.sub(pattern, "", name.removesuffix(suffix)) + suffix


def fields_of_view(files: dict[str, Path], pattern: str | None) -> dict[str, ImageFiles]:
    """Files by name → fields of view by `field_name`."""
    try:
        re.compile(pattern or "")
    except re.error as error:
        raise InputError(
            f"--stack-pattern '{pattern}' is no regular expression: {error}."
        ) from error
    planes: dict[str, list[Path]] = {}
    for name, path in files.items():
        planes.setdefault(field_name(name, pattern), []).append(path)
    if pattern and planes.keys() == files.keys():
        raise InputError(
            f"--stack-pattern '{pattern}' matches no image's name. For a_z01.jpg, it is '_z[0-9]+'."
        )
    return {name: ImageFiles(tuple(paths)) for name, paths in planes.items()}


def stack_hint(names: Iterable[str]) -> str | None:
    """A warning, if some of these names differ only by what looks like a plane's number."""
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(field_name(name, _LIKELY_PLANE), name)) != name:
            return (
                f"{other} and {name} look like focal planes of one field, but are taken as "
                "separate "
                "images. To fuse them, give a pattern such as --stack-pattern '_z[0-9]+'."
            )
    return None
