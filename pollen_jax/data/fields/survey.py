"""The one step that decides, from pixels and metadata, which fields of view some files show."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2

from pollen_jax.data.fields import merging
from pollen_jax.data.fields.image_files import absolute, named_images
from pollen_jax.data.fields.mosaics import mosaic_links
from pollen_jax.data.fields.overlaps import overlaps_among
from pollen_jax.data.fields.shots import shots_of
from pollen_jax.data.images.frames import ImageFiles
from pollen_jax.data.images.stacks import fields_of_view
from pollen_jax.errors import InputError, some_of
from pollen_jax.structures import Floats
from pollen_jax.threads import one_blas_thread

MOST_IMAGES = 100_000  # Their previews take about 5 GB.
MOST_TOLD = 10


class LeftOut(NamedTuple):
    files: ImageFiles
    reason: str
    same_as: str = ""  # the name of the field that it shows


@dataclass
class Survey:
    inputs: list[Path]
    root: Path  # from which the images are named
    fields: dict[str, ImageFiles]  # each once. One that cannot be read is among them.
    left_out: dict[str, LeftOut]
    outlines: dict[str, Floats]  # [N, 2], within a black ring
    # Two names, and the matrix [3, 3] from the first one's coordinates to the second's.
    overlaps: list[tuple[str, str, Floats]]

    def in_words(self) -> list[str]:
        """What will be left out, and what overlaps."""
        texts = [f"{name} is left out. {entry.reason}" for name, entry in self.left_out.items()]
        if more := len(texts[MOST_TOLD:]):
            texts[MOST_TOLD:] = [f"{more} more are left out."]
        joined = list(dict.fromkeys(name for overlap in self.overlaps for name in overlap[:2]))
        return texts + [f"{len(joined)} images overlap others: {some_of(joined)}."] * bool(joined)


def survey(paths: Sequence[Path], pattern: str | None = None, out: Path | None = None) -> Survey:
    """`pattern` names focal planes, whatever they show. `out` is where results will be written."""
    root, images, passed_over = named_images(paths, out)
    if len(listed := fields_of_view(images, pattern)) > MOST_IMAGES:
        raise InputError(
            f"There are {len(listed):,} images, and a count may have {MOST_IMAGES:,}. Count some "
            "of the samples at a time."
        )
    left_out = {
        name: LeftOut(ImageFiles((file,)), why) for name, (file, why) in passed_over.items()
    }
    with _own_threads_only():
        listed, shots = shots_of(listed)
        frames = merging.same_frames(shots)
        shots = [each.best for each in frames]
        links = overlaps_among([shot.preview for shot in shots])
        found = {frozenset(link[:2]): link for link in (*links, *mosaic_links(shots, links))}
        fields = list(merging.photographed_again(frames, list(found.values())))
        for each in fields:
            listed[name := each.best.name], planes = merging.fused(each)
            for shot in each.others:
                reason = f"It shows the same field as {name}."
                if shot in planes:
                    reason = f"It is a focal plane of {name}, and is fused with it."
                left_out[shot.name] = LeftOut(listed.pop(shot.name), reason, name)
    named = ((shots[a].name, shots[b].name, matrix) for a, b, matrix in found.values())
    return Survey(
        list(map(absolute, paths)),
        root,
        listed,
        dict(sorted(left_out.items())),
        {best.name: best.preview.outline for best, _ in fields if best.preview.has_ring},
        [each for each in named if each[0] in listed and each[1] in listed],
    )


@contextlib.contextmanager
def _own_threads_only() -> Iterator[None]:
    """On arrays this small, the libraries' threads cost more than they give."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with one_blas_thread():
            yield
    finally:
        cv2.setNumThreads(before)
