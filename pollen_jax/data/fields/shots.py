"""Every picture that some files hold, read as a preview, before any are found to be one field."""

import contextlib
import itertools
import re
from collections.abc import Hashable
from dataclasses import dataclass

from pollen_jax.console import tracked
from pollen_jax.data.fields.pages import previewed
from pollen_jax.data.fields.previews import Preview, shared_scales
from pollen_jax.data.images.frames import ImageFiles
from pollen_jax.errors import InputError
from pollen_jax.threads import in_threads


@dataclass(eq=False)
class Shot:
    name: str
    files: ImageFiles
    preview: Preview
    place: Hashable = None  # by its file, if that has several recordings
    microns_per_pixel: float | None = None


def shots_of(listed: dict[str, ImageFiles]) -> tuple[dict[str, ImageFiles], list[Shot]]:
    """`listed`, with pages apart that show different fields; and those that can be read, in the
    order in which a camera would have named them."""
    sizes = {}
    for name, files in listed.items():
        with contextlib.suppress(InputError):  # It is reported when the image is counted.
            sizes[name] = files.size()
    scales = shared_scales(list(sizes.values()))

    def read(name: str) -> list[Shot]:
        with contextlib.suppress(InputError):
            files = listed[name]
            parts, microns = previewed(files, scales[sizes[name]]), files.microns_per_pixel
            is_recorded_again = files.field is not None and len(parts) == 1
            place = (files.paths, files.recording().place) if is_recorded_again else None
            names = [f"{name}#{n + 1}" for n in range(len(parts))] if len(parts) > 1 else [name]
            return [
                Shot(own, *part, place, microns) for own, part in zip(names, parts, strict=True)
            ]
        return []

    each = tracked(in_threads(read, list(sizes)), len(sizes), "Comparing images")
    by_name, fields = dict(zip(sizes, each, strict=True)), dict[str, ImageFiles]()
    for name, files in listed.items():
        fields |= {shot.name: shot.files for shot in by_name.get(name, ())} or {name: files}
    return fields, sorted(itertools.chain(*by_name.values()), key=lambda shot: _as_taken(shot.name))


def _as_taken(name: str) -> list[str | int]:
    """So that 2 comes before 10."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split("([0-9]{1,30})", name))]
