"""Bringing a training set to one magnification, by the microns a pixel that its files state."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pollen_jax.config import Config
from pollen_jax.console import log
from pollen_jax.data.images.frames import MAX_PIXELS, encode_png, resized_to, scaled_size
from pollen_jax.detection.scale import ScaleSettings, scale_of, why_not_pollen
from pollen_jax.errors import InputError
from pollen_jax.structures import Box, LabelledImage, LabelledSet, Picture, Pixels

KEYS = ("input.microns_per_pixel", "input.resample")
SAME_OBJECTIVE = 0.02  # Two calibrations of one objective differ by less than this share.
_WAY_OUT = (
    "Microns a pixel are measured on the slide, and are usually the size of the camera's own "
    "pixels divided by the magnification. Give the true value as input.microns_per_pixel, or 0 if "
    "it is unknown."
)


class OneMagnification(NamedTuple):
    config: Config  # with `KEYS` set
    data: LabelledSet  # whose grains are all at `input.microns_per_pixel`
    misstated_microns: tuple[float, ...]  # what files state, where the user has overruled them


def at_one_magnification(config: Config, data: LabelledSet) -> OneMagnification:
    given, resample = config.input.microns_per_pixel, config.input.resample
    stated = sorted({image.microns_per_pixel for image in data.images if image.microns_per_pixel})
    overrules = given is not None and not resample and not any(_same(given, m) for m in stated)
    misstated = _misstated(data, believed=[] if overrules else stated)
    microns = _usual_microns(data) if given is None else given
    others = [m for m in stated if not _same(m, microns)] if microns and not overrules else []
    if resample is None:
        resample = bool(others)
    if others and not resample:
        microns = given  # No one value would be true of all the images.
    elif microns and others:
        log.info(
            f"The files state {_listed(stated)} µm a pixel. For training, all are resampled to "
            f"{microns:g}."
        )
        data = _resampled(data, microns)

    if microns:
        settings = ScaleSettings(
            grain_size=data.part("train").median_grain_size(), given_microns=given
        )
        if fault := why_not_pollen(settings.grain_size, microns, settings):
            raise InputError(f"{fault} {_WAY_OUT}")
    config = config.updated({"input.microns_per_pixel": microns, "input.resample": resample})
    return OneMagnification(config, data, misstated)


def _misstated(data: LabelledSet, believed: Sequence[float]) -> tuple[float, ...]:
    """What files state and no image is taken to have, by the config or by a reviewed count."""
    in_files = {microns for image in data.images if (microns := image.picture.microns_per_pixel)}
    misstated = sorted(m for m in in_files if not any(_same(m, other) for other in believed))
    if misstated:
        log.warning(
            f"The {_listed(misstated)} µm a pixel that the files state are overruled. The run will "
            "ignore them in later images too."
        )
    return tuple(misstated)


def _listed(microns: Sequence[float]) -> str:
    return ", ".join(f"{each:g}" for each in microns[:5])


def _same(microns: float, other: float) -> bool:
    return math.isclose(microns, other, rel_tol=SAME_OBJECTIVE)


def _usual_microns(data: LabelledSet) -> float | None:
    """The commonest, and of two the finer. An image that states none is taken to have it."""
    stated = Counter(image.microns_per_pixel for image in data.images if image.microns_per_pixel)
    if not stated:
        return None
    is_usual = 2 * stated.total() > len(data.images)
    if unstated := len(data.images) - stated.total():
        outcome = (
            "they are taken to have the commonest. If they have another, leave them out"
            if is_usual
            else "the run records none. If all have the same, give it as input.microns_per_pixel"
        )
        log.warning(
            f"{unstated} of {len(data.images)} images do not state their microns a pixel, so "
            f"{outcome}."
        )
    return min(stated, key=lambda microns: (-stated[microns], microns)) if is_usual else None


def _resampled(data: LabelledSet, microns: float) -> LabelledSet:
    def is_at_reference(image: LabelledImage) -> bool:
        return _same(image.microns_per_pixel or microns, microns)

    usual = replace(data, images=tuple(filter(is_at_reference, data.images)))
    measured = usual if any(image.grains for image in usual.images) else data
    settings = ScaleSettings(grain_size=measured.median_grain_size(), training_microns=microns)

    def resampled(image: LabelledImage) -> LabelledImage:
        try:
            size = scaled_size(image.size, 1 / scale_of(image, settings).factor)
        except InputError as error:
            raise InputError(
                f"{image.name} states {image.microns_per_pixel:g} µm a pixel, which is too far "
                f"from the set's {microns:g}. Correct the file, or leave it out. {_WAY_OUT}"
            ) from error
        if math.prod(size) > MAX_PIXELS:
            raise InputError(f"{image.name} is too large at {microns:g} µm a pixel. Cut it up.")
        x, y = (after / before for after, before in zip(size, image.size, strict=True))
        boxes = tuple(Box(b.x1 * x, b.y1 * y, b.x2 * x, b.y2 * y, *b[4:]) for b in image.boxes)
        picture = _Resampled(image.picture, size, microns)
        return replace(image, picture=picture, boxes=boxes, size=size, microns_per_pixel=microns)

    images = (image if is_at_reference(image) else resampled(image) for image in data.images)
    return replace(data, images=tuple(images))


@dataclass(frozen=True)
class _Resampled:
    original: Picture
    size: tuple[int, int]
    microns_per_pixel: float

    def read(self) -> Pixels:
        return resized_to(self.original.read(), self.size)

    def encoded(self) -> bytes:
        return encode_png(self.read())
