"""Boxes for a folder for each taxon: the general finder proposes, and the folder names them."""

import contextlib
import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, Self

import numpy as np
import platformdirs
from pydantic import BaseModel

from pollen_jax.console import log, tracked
from pollen_jax.data.images.frames import background_colour, resized
from pollen_jax.data.images.slides import as_slides
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.detection.detector import Detector
from pollen_jax.detection.diameters import SizeEstimate, estimate_sizes, usual_diameter
from pollen_jax.detection.general_finder import THRESHOLD, general_detector, shipped_digest
from pollen_jax.errors import InputError, some_of
from pollen_jax.files import write_text
from pollen_jax.ops.boxes import centres, sizes
from pollen_jax.structures import (
    PROGRAM_MADE,
    Box,
    Floats,
    LabelledImage,
    LabelledSet,
    Pixels,
    corners,
)
from pollen_jax.threads import in_threads
from pollen_jax.training.pseudolabels.strays import why_stray
from pollen_jax.version import VERSION

Kind = Literal["fields", "pictures"]

CACHE = platformdirs.user_cache_path("pollen-jax") / "proposals"
RULES = 2  # Raise it with any change to what is proposed, so that cached boxes are not used.
SAMPLED_IMAGES = 4  # of each taxon, for its diameter and its kind of image
PICTURE_FILL = 0.3  # A grain that is this share of its image's width is what the image shows.
SMALL_PICTURE = 400  # An image of this size or less, with no grain seen, is taken for a picture.
# A box that scores between the finder's threshold and this is neither grain nor background. Debris
# that is learnt as a taxon does more harm than a grain that is left out. A field of faint grains
# is judged against its best one.
SURE = 0.8
LEAST_IN_PICTURE = 0.25  # the score of a picture's grain
PICTURE_SIDES, PICTURE_CANVAS, PICTURE_BATCH = (24, 40, 64), 96, 16  # in the network's pixels
TIGHT_FILL = 0.88  # If most grains fill more of their pictures, the pictures were cut to them.


class Proposals(BaseModel):
    kind: Kind
    boxes: list[list[Box]]  # by image
    warnings: list[str]


def proposed(data: LabelledSet, options: DataOptions, problems: Problems) -> LabelledSet:
    """`data` is checked, and each image has one box around all of it, with its folder's name.

    Every command must come to the same boxes, and soon, so they are kept in the user's cache.
    """
    kind = options.format if options.format in ("fields", "pictures") else None
    listed = [(i.name, i.digest, i.microns_per_pixel, i.boxes[0].taxon) for i in data.images]
    content = [RULES, VERSION, shipped_digest(), kind, listed]
    key = hashlib.sha256(json.dumps(content).encode()).hexdigest()[:24]
    kept = CACHE / f"{key}.json"
    try:
        made = Proposals.model_validate_json(kept.read_bytes())
    except (OSError, ValueError):
        made = _proposals(data.images, kind)
        with contextlib.suppress(OSError):
            write_text(kept, made.model_dump_json())

    images = [replace(i, boxes=tuple(b)) for i, b in zip(data.images, made.boxes, strict=True)]
    data = replace(data, images=tuple(images), labels_from=made.kind)
    problems.warn(f"There is no label file, so the labels are {PROGRAM_MADE[made.kind]}.")
    problems.warnings += made.warnings
    if empty := [taxon for taxon, count in data.grain_counts().items() if not count]:
        problems.refuse(
            f"No grain was found in the folders of {some_of(empty)}. See what `find` makes of "
            "their images. If each shows a single grain, pass --format pictures."
        )
    return data


class _Preparation(NamedTuple):
    """The images of one taxon at one magnification, whose grains should be equally large."""

    taxon: str
    microns_per_pixel: float | None

    @classmethod
    def of(cls, image: LabelledImage) -> Self:
        microns = image.microns_per_pixel
        return cls(image.boxes[0].taxon, microns and float(f"{microns:.2g}"))


def _proposals(images: Sequence[LabelledImage], kind: Kind | None) -> Proposals:
    # Whether the files' microns a pixel can be believed is for the command to judge.
    detector = general_detector().with_scale(microns_per_pixel=0)
    if kind == "pictures":
        return _in_pictures(images, detector)
    preparations: dict[_Preparation, list[LabelledImage]] = {}
    for image in images:
        preparations.setdefault(_Preparation.of(image), []).append(image)

    samples = {b: own[:: math.ceil(len(own) / SAMPLED_IMAGES)] for b, own in preparations.items()}
    estimates = {
        preparation: [estimate_sizes(slide, detector) for slide in as_slides(sample)]
        for preparation, sample in tracked(samples.items(), len(samples), "Looking at the folders")
    }
    shares = {b: np.mean(list(map(_is_picture, samples[b], estimates[b]))) for b in samples}
    are_pictures = not kind and np.mean(list(shares.values())) > 0.5
    if are_pictures:
        made = _in_pictures(images, detector)
    else:
        made = _in_fields(images, {b: usual_diameter(s) for b, s in estimates.items()}, detector)
    others = sorted(
        {preparation.taxon for preparation, share in shares.items() if share == (not are_pictures)}
    )
    if others and not kind:
        seen = "fields of several grains" if are_pictures else "pictures of single grains"
        made.warnings.append(
            f"The folders of {some_of(others)} seem to hold {seen}, but are read as {made.kind}, "
            "like the rest. If they do, move them out, and add them later with `teach`."
        )
    return made


def _is_picture(image: LabelledImage, estimate: SizeEstimate) -> bool:
    if diameter := estimate.diameter:
        return diameter > PICTURE_FILL * min(image.size)
    return max(image.size) <= SMALL_PICTURE


def _in_fields(
    images: Sequence[LabelledImage], diameters: dict[_Preparation, float | None], detector: Detector
) -> Proposals:
    log.info(f"Finding the grains of {len(images)} fields, which is done only once.")
    boxes, features, is_cut = _found(images, diameters, detector)
    groups = np.repeat([str(_Preparation.of(i)) for i in images], [len(own) for own in boxes])
    is_sure = np.array([box.role == "grain" for own in boxes for box in own])
    reasons = iter(why_stray(features, groups, is_cut, is_sure))
    boxes = [[kept for box in own if (kept := _unless_stray(box, next(reasons)))] for own in boxes]
    warnings = []
    if aside := sum(box.role != "grain" for own in boxes for box in own):
        warnings.append(
            f"{aside} of {sum(map(len, boxes))} proposed grains are set aside, as unsure or unlike "
            "their slide's pollen. `train` and `inspect --sheets` list them in set_aside.csv."
        )
    return Proposals(kind="fields", boxes=boxes, warnings=warnings)


def _unless_stray(box: Box, why_stray: str) -> Box | None:
    """What is both unsure and unlike the slide's pollen is debris, and is learnt as background."""
    if not why_stray:
        return box
    return box._replace(role="ignored", origin=why_stray) if box.role == "grain" else None


def _found(
    images: Sequence[LabelledImage], diameters: dict[_Preparation, float | None], detector: Detector
) -> tuple[list[list[Box]], Floats, np.ndarray]:
    """Each image's boxes, and for all of them their features [N, D] and whether they are cut."""
    boxes: list[list[Box]] = []
    features, is_cut = [], []
    slides = tracked(as_slides(images), len(images), "Finding grains")
    for image, slide in zip(images, slides, strict=True):
        taxon = image.boxes[0].taxon
        if not (diameter := diameters[_Preparation.of(image)]):
            boxes.append([])
            continue
        ((_, found),) = detector.search([detector.region_of(slide, diameter)])
        if isinstance(found, InputError):
            raise found
        # Whole pixels, so that the last digits of another processor seldom change a label.
        found = replace(found, boxes=found.boxes.round().astype(float))
        found = found.select((found.scores >= THRESHOLD) & (sizes(found.boxes) > 1).all(axis=1))
        is_sure = found.scores >= min(SURE, 0.9 * float(found.scores.max(initial=0)))
        boxes.append(
            [
                Box(x1, y1, x2, y2, taxon, "grain", "proposed by the program")
                if sure
                else Box(x1, y1, x2, y2, taxon, "ignored", "perhaps no grain")
                for (x1, y1, x2, y2), sure in zip(found.boxes.tolist(), is_sure, strict=True)
            ]
        )
        features.append(found.embeddings)
        is_cut.append(found.is_cut)
    if not features:
        return boxes, np.zeros((0, 1)), np.zeros(0, bool)
    return boxes, np.concatenate(features), np.concatenate(is_cut)


def _in_pictures(images: Sequence[LabelledImage], detector: Detector) -> Proposals:
    whole = corners([image.boxes[0] for image in images])
    starts = range(0, len(images), PICTURE_BATCH)
    parts = tracked(starts, len(starts), "Finding each picture's grain")
    found = np.vstack([_main_grains(images[n : n + PICTURE_BATCH], detector) for n in parts])
    found = np.where(np.isnan(found), whole, found.round().clip(0, whole[:, [2, 3, 2, 3]]))
    are_tight = np.median((sizes(found) / sizes(whole)).min(axis=1)) > TIGHT_FILL
    edges, warnings = whole if are_tight else found, []
    taxa = {image.boxes[0].taxon for image in images}
    if len(taxa) > 1 and np.log(sizes(edges).max(axis=1)).std() < 0.05:
        warnings.append(
            "The grains of all pictures are equally large, so they seem to have been rescaled. A "
            "model takes size into account: use pictures at the magnification of your slides."
        )
    boxes = [
        [image.boxes[0]._replace(x1=x1, y1=y1, x2=x2, y2=y2)]
        for image, (x1, y1, x2, y2) in zip(images, edges.tolist(), strict=True)
    ]
    return Proposals(kind="pictures", boxes=boxes, warnings=warnings)


def _main_grains(images: Sequence[LabelledImage], detector: Detector) -> Floats:
    """[N, 4] The sure, large box near each picture's middle, or NaN where none is found.

    Seen too near, an air sac or one cell of a tetrad passes for the grain. So several sizes
    are tried.
    """
    pictures = list(in_threads(lambda image: image.picture.read(), images))
    grains, best = np.full((len(images), 4), np.nan), np.zeros(len(images))
    for side in PICTURE_SIDES:
        canvases = np.zeros((PICTURE_BATCH, PICTURE_CANVAS, PICTURE_CANVAS, 3), np.uint8)
        placed = [_centred(p, side, canvas) for p, canvas in zip(pictures, canvases, strict=False)]
        raw = detector.finder.raw_predictions(canvases)
        for n, (offset, factors) in enumerate(placed):
            boxes, scores = raw.boxes[n], raw.scores[n].max(axis=1)
            off_centre = np.linalg.norm(centres(boxes) - PICTURE_CANVAS / 2, axis=1) / side
            fill = (sizes(boxes).max(axis=1) / side).clip(max=1)
            merits = (
                (scores / 2 + fill - 2 * off_centre)
                * (fill > PICTURE_FILL)
                * (scores > LEAST_IN_PICTURE)
            )
            if merits.max() > best[n]:
                grains[n], best[n] = (boxes[merits.argmax()] - offset) / factors, merits.max()
    return grains


def _centred(picture: Pixels, side: int, canvas: Pixels) -> tuple[Floats, Floats]:
    """Draw it `side` wide on `canvas`. Returns the offset [4] and factors [4] of boxes there."""
    pixels, factors = resized(picture, side / max(picture.shape[:2]))
    height, width = pixels.shape[:2]
    x, y = (PICTURE_CANVAS - width) // 2, (PICTURE_CANVAS - height) // 2
    canvas[:] = background_colour(pixels[[0, 0, -1, -1], [0, -1, 0, -1]][None])
    canvas[y : y + height, x : x + width] = pixels
    return np.array([x, y, x, y], float), factors
