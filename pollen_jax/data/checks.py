"""Checking every image and box, and mending what can be mended without guessing."""

import hashlib
import re
from collections import Counter
from dataclasses import replace

import numpy as np

from pollen_jax.console import tracked
from pollen_jax.data.fields.pages import require_one_field
from pollen_jax.data.images.frames import ImageFiles
from pollen_jax.data.problems import Problems
from pollen_jax.data.splits.near_duplicates import thumbnail
from pollen_jax.errors import InputError, some_of
from pollen_jax.ops.boxes import iou, share_inside
from pollen_jax.structures import MAX_NAME, SPLITS, Box, LabelledImage, LabelledSet, corners
from pollen_jax.threads import in_threads

MAX_BOXES = 10_000  # in one image
MAX_TAXA = 2_000
RARE_GRAINS = 10
LEAST_FOLDER_GRAINS = 2
REPEAT_IOU = 0.9
DECIMALS = 3  # far below a pixel, and above the rounding of formats that store fractions
MAX_OUTSIDE_SHARE = 0.2  # more boxes than this off their images are not slips of the hand
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def checked(data: LabelledSet, problems: Problems) -> LabelledSet:
    """The set with each image's size, digest, thumbnail and pixel size, and its boxes mended."""
    if len(data.taxa) > MAX_TAXA:
        raise InputError(
            f"The labels have {len(data.taxa):,} classes; the limit is {MAX_TAXA:,}. "
            f"Is the right column read as the class? It holds {some_of(data.taxa)}."
        )
    for claimed in data.images:
        if len(claimed.boxes) > MAX_BOXES:
            raise InputError(
                f"{claimed.name} has {len(claimed.boxes):,} boxes; the limit for one image is "
                f"{MAX_BOXES:,}. Cut it into smaller images."
            )
    images = []
    looked = tracked(in_threads(_look, data.images), len(data.images), "Checking images")
    for claimed, image in zip(data.images, looked, strict=True):
        if isinstance(image, InputError):
            problems.refuse(str(image))
            images.append(replace(claimed, size=(0, 0)))
            continue
        if all(claimed.size) and claimed.size != image.size:
            problems.refuse(_size_mismatch(image, claimed.size))
        images.append(image)
    _check_units(images, problems)
    _note_recordings(images, problems)
    return replace(data, images=tuple(replace(i, boxes=_mended(i, problems)) for i in images))


def with_thumbnails(data: LabelledSet) -> LabelledSet:
    """For a prepared set, which was checked in full when it was made."""
    done = in_threads(lambda i: replace(i, thumbnail=thumbnail(i.picture.read())), data.images)
    return replace(data, images=tuple(tracked(done, len(data.images), "Checking images")))


def _look(image: LabelledImage) -> LabelledImage | InputError:
    try:
        pixels = np.ascontiguousarray(image.picture.read())
        if isinstance(image.picture, ImageFiles):
            require_one_field(image.picture)
    except InputError as error:
        return error
    digest = hashlib.sha256(pixels.data).hexdigest()[:20]
    size = (pixels.shape[1], pixels.shape[0])
    microns = image.microns_per_pixel
    if microns is None:
        microns = image.picture.microns_per_pixel
    return replace(
        image, size=size, digest=digest, thumbnail=thumbnail(pixels), microns_per_pixel=microns
    )


def _size_mismatch(image: LabelledImage, claimed: tuple[int, int]) -> str:
    cause = (
        "The labelling tool may have ignored its EXIF rotation: remove that tag"
        if claimed == image.size[::-1]
        else "It may have been resized after labelling: restore it"
    )
    return (
        f"{image.name} is {image.size[0]} × {image.size[1]} pixels, but its labels are for "
        f"{claimed[0]} × {claimed[1]}. {cause} or, if the boxes do fit, correct the labels' size."
    )


def _check_units(images: list[LabelledImage], problems: Problems) -> None:
    """Faults of the whole set, which mending box by box would turn into wrong labels."""
    pairs = [(box, image.size) for image in images if image.digest for box in image.boxes]
    pairs = [(box, size) for box, size in pairs if box.x1 < box.x2 and box.y1 < box.y2]
    if not pairs:
        return
    boxes = corners([box for box, _ in pairs])
    frames = np.array([(0, 0, *size) for _, size in pairs], dtype=float)
    outside = np.flatnonzero(share_inside(boxes, frames) < 0.1)
    if boxes.max() <= 1.01:
        problems.refuse(f"{pairs[0][0].origin}: the boxes are fractions. Give them in pixels.")
    elif len(outside) > max(2, MAX_OUTSIDE_SHARE * len(pairs)):
        problems.refuse(
            f"{pairs[outside[0]][0].origin}: {len(outside)} of {len(pairs)} boxes lie outside "
            "their images. Were the images resized or turned after labelling? Use the originals."
        )


def _note_recordings(images: list[LabelledImage], problems: Problems) -> None:
    stacks = []
    for image in images:
        if image.digest and isinstance(files := image.picture, ImageFiles):
            stacks += [image.name] * (files.plane_count() > 1)
            problems.warnings += [f"{image.name}: {text}" for text in files.recording().warnings]
    if stacks:
        problems.warn(f"The focal planes of {len(stacks)} stacks are fused: {some_of(stacks)}.")


def _mended(image: LabelledImage, problems: Problems) -> tuple[Box, ...]:
    width, height = image.size if image.digest else (np.inf, np.inf)
    kept: list[Box] = []
    for box in image.boxes:
        where = f"{box.origin}: the box {_shown(box)} of {image.name}"
        (x1, x2), (y1, y2) = sorted((box.x1, box.x2)), sorted((box.y1, box.y2))
        inside = max(x1, 0), max(y1, 0), min(x2, width), min(y2, height)
        left, top, right, bottom = (float(round(edge, DECIMALS)) for edge in inside)
        if right <= left or bottom <= top:
            fault = "lies outside the image" if x1 < x2 and y1 < y2 else "has no area"
            problems.warn(f"{where} {fault}, and is dropped.")
            continue
        if not 0 < len(box.taxon) <= MAX_NAME or _CONTROL_CHARACTER.search(box.taxon):
            problems.refuse(
                f"{where} has no usable class ({box.taxon[:40]!r}). Give it one, of at most "
                f"{MAX_NAME} letters."
            )
        if (x1, y1) != (box.x1, box.y1):
            problems.warn(f"{where} ends before it begins; its corners are swapped.")
        if max(-x1, -y1, x2 - width, y2 - height) > 0.5:
            problems.warn(f"{where} reaches outside the image, and is clipped to it.")
        kept.append(box._replace(x1=left, y1=top, x2=right, y2=bottom))
    return _without_repeats(kept, image.name, problems)


def _without_repeats(boxes: list[Box], name: str, problems: Problems) -> tuple[Box, ...]:
    """Two boxes that are nearly the same hold one grain, which must not be learnt twice."""
    edges = corners(boxes)
    kept: dict[int, Box] = {}
    for index, box in enumerate(boxes):
        overlapping = (iou(edges[:index], edges[index]) > REPEAT_IOU).nonzero()[0].tolist()
        others = [n for n in overlapping if n in kept and boxes[n].role == box.role]
        if not others:
            kept[index] = box
        elif (first := boxes[others[0]]).taxon == box.taxon or box.role == "ignored":
            problems.warn(f"{box.origin}: a box of {name} repeats {first.origin}, and is dropped.")
        else:
            kept[others[0]] = first._replace(role="ignored")
            problems.warn(
                f"{box.origin}: '{box.taxon}' in {name} repeats the box of '{first.taxon}' "
                f"({first.origin}). The grain is ignored until one of them is removed."
            )
    return tuple(kept.values())


def _shown(box: Box) -> str:
    return ",".join(f"{edge:g}" for edge in box[:4])


def _check_folders(data: LabelledSet, training: Counter[str], problems: Problems) -> None:
    if len(data.taxa) < 2:
        problems.refuse(
            f"There is no label file, and only one taxon's folder ({some_of(data.taxa)}). Training "
            "needs two or more. `find` counts grains without naming them, and `teach` adds one "
            "taxon to a run."
        )
    elif few := [f"{t} ({training[t]})" for t in data.taxa if training[t] < LEAST_FOLDER_GRAINS]:
        problems.refuse(
            f"Too few training grains to learn from, under {LEAST_FOLDER_GRAINS}: {some_of(few)}. "
            "Add images to those folders, or remove them."
        )


def check_taxa(data: LabelledSet, problems: Problems) -> None:
    """Report taxa that a split set can hardly teach or score."""
    counts = {split: Counter(data.part(split).grain_counts()) for split in SPLITS}
    training = counts["train"]
    if not training.total():
        problems.refuse("The training split holds no grain. Label more images, or split anew.")
    if data.labels_from in ("fields", "pictures"):
        _check_folders(data, training, problems)
    if rare := [f"{t} ({training[t]})" for t in data.taxa if 0 < training[t] < RARE_GRAINS]:
        problems.warn(
            f"Too rare to learn well, with under {RARE_GRAINS} training grains: {', '.join(rare)}. "
            "Label more, or merge or ignore them with a --taxa table."
        )
    for split in SPLITS:
        if not data.part(split).images:
            problems.warn(f"The {split} split has no images.")
        elif absent := [taxon for taxon in data.taxa if not counts[split][taxon]]:
            problems.warn(f"Absent from the {split} split: {', '.join(absent)}.")
