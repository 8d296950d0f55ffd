"""How large an image's grains are, beside those that a model was trained on.

`scale_of` decides that for every command: train, find, predict, evaluate, audit, embed, teach and
export.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from pollen_jax.errors import InputError

SCALES = (0.1, 30.0)  # Below them grains are a blur, and above them a tile takes gigabytes.
DIAMETERS = (8, 2000)  # of a typical grain, in pixels
# The width of a sample's typical grain, in µm. A file that implies another is not believed: many
# cameras write the size of their sensor's pixels, whatever the objective.
USUAL_POLLEN = (5, 160)
# A person's word is taken up to these, for a slide of pumpkin pollen or of fungal spores.
ANY_POLLEN = (1, 500)
# A sensor's pixels are ten times too large or more, but may still give a believable grain. So a
# file's pixels are refused if they are coarser than training's by more than this. If they are
# finer by more, they get a warning: no camera's mistake makes them so.
UNASKED_FACTOR = 5
SAME_SCALE = 0.1  # People round a scale, so one this near to the file's agrees with it.
LIKE_SIZE = 0.1  # An image whose sides are this near to a training image's is from that camera.


class Image(Protocol):
    @property
    def size(self) -> tuple[int, int]: ...

    @property
    def microns_per_pixel(self) -> float | None:
        """As its file states it."""


@dataclass(frozen=True, kw_only=True)
class ScaleSettings:
    """What a model knows about its training images, and what the user says about the new ones."""

    grain_size: float  # of the median training grain, in pixels
    training_microns: float | None = None  # a pixel
    training_sizes: tuple[tuple[int, int], ...] = ()  # None are known if it learnt from pictures.
    misstated_microns: tuple[float, ...] = ()  # Training files stated them, and were overruled.
    given_scale: float | None = None
    given_microns: float | None = None  # a pixel, in place of the files' own; 0 for "unknown"

    def __post_init__(self) -> None:
        if self.given_scale is not None and not SCALES[0] <= self.given_scale <= SCALES[1]:
            raise InputError(
                f"A scale of {self.given_scale:g} is not between {SCALES[0]:g} and {SCALES[1]:g}. "
                "It is the width of grains in pixels, over their width in the training files."
            )
        for microns in (self.given_microns, self.training_microns):
            if not 0 <= (microns or 0) < np.inf:
                raise InputError(
                    f"Microns a pixel cannot be {microns:g}. Give a number above 0, or 0 if they "
                    "are unknown."
                )

    @property
    def can_use_microns(self) -> bool:
        """An image's microns a pixel say nothing about its scale without one of these."""
        return bool(self.given_scale or self.training_microns)


class Scale(NamedTuple):
    factor: float = 1.0  # the grains' width in pixels, over that in the training images
    microns_per_pixel: float | None = None
    warnings: tuple[str, ...] = ()


def scale_of(
    image: Image,
    settings: ScaleSettings,
    diameter: float | None = None,
    assumed: float | None = None,
) -> Scale:
    """The factor comes from the first of these that is known:

    1. `diameter`, the width in pixels that a typical grain was measured to have;
    2. the scale that the user gave;
    3. the microns a pixel of the image and of training;
    4. `assumed`, or else 1. An image's size says nothing sure, so it only leads to a warning.

    Raises:
        InputError: If, by the microns a pixel, the grains could not be pollen.
    """
    microns, trained = pixel_size_of(image, settings), settings.training_microns
    warnings: tuple[str, ...] = ()
    if diameter:
        factor = diameter / settings.grain_size
    elif settings.given_scale:
        factor, microns, warnings = _given(settings.given_scale, microns, settings)
    elif microns and trained:
        return _from_microns(microns, trained, settings)
    elif assumed:
        factor = assumed
    else:
        factor, warnings = 1.0, _doubts_about_size(image.size, settings)

    if microns and (fault := why_not_pollen(factor * settings.grain_size, microns, settings)):
        raise InputError(f"{fault} {_way_out(settings, is_measured=bool(diameter))}")
    # Where the scale is in doubt, no size in microns may rest on it.
    if not microns and trained and not warnings and settings.given_microns is None:
        microns = trained / factor
    return Scale(factor, microns, warnings)


def _given(factor: float, microns: float | None, settings: ScaleSettings) -> Scale:
    """The user's scale overrules a file's microns a pixel, but not those that the user gave."""
    if not microns:
        return Scale(factor)
    trained = settings.training_microns
    disagrees = trained and not math.isclose(microns, trained / factor, rel_tol=SAME_SCALE)
    if settings.given_microns:
        doubt = (
            f"--scale {factor:g} does not agree with {microns:g} µm a pixel. One of them is wrong."
        )
        return Scale(factor, microns, (doubt,) if disagrees else ())
    is_overruled = disagrees or why_not_pollen(factor * settings.grain_size, microns, settings)
    return Scale(factor, None if is_overruled else microns)


def pixel_size_of(image: Image, settings: ScaleSettings) -> float | None:
    """In microns: the user's word, or else the file's."""
    if settings.given_microns is not None:
        return settings.given_microns or None
    stated = image.microns_per_pixel
    return None if stated in settings.misstated_microns else stated


def why_not_pollen(diameter: float, microns: float, settings: ScaleSettings) -> str:
    """A sentence if grains of `diameter` pixels cannot be pollen at `microns` a pixel, or ""."""
    low, high = ANY_POLLEN if settings.given_microns else USUAL_POLLEN
    if low <= diameter * microns <= high:
        return ""
    return (
        f"{_at(microns, settings)}, a typical grain would be {diameter * microns:.3g} µm wide, but "
        f"most pollen is {USUAL_POLLEN[0]} to {USUAL_POLLEN[1]} µm."
    )


def _from_microns(microns: float, trained: float, settings: ScaleSettings) -> Scale:
    factor = trained / microns
    diameter = factor * settings.grain_size
    is_blur = diameter < min(DIAMETERS[0], settings.grain_size / 2)
    least = SCALES[0] if settings.given_microns else 1 / UNASKED_FACTOR
    if is_blur or not least <= factor <= SCALES[1]:
        raise InputError(
            f"{_at(microns, settings)}, the model's typical grain would be {diameter:.1f} pixels "
            f"wide, where in training it was {settings.grain_size:.0f}. "
            f"{_way_out(settings, is_measured=False)}"
        )
    if settings.given_microns or factor <= UNASKED_FACTOR:
        return Scale(factor, microns)
    doubt = (
        f"{_at(microns, settings)}, its grains are taken to be {factor:.2g} times as wide as in "
        f"training. Confirm that with --scale {factor:.2g}, or give their scale."
    )
    return Scale(factor, microns, (doubt,))


def _at(microns: float, settings: ScaleSettings) -> str:
    source = "were given" if settings.given_microns else "the file states"
    return f"At the {microns:g} µm a pixel that {source}"


def _way_out(settings: ScaleSettings, is_measured: bool) -> str:
    cause = (
        "Microns a pixel are measured on the slide, and are usually the size of the camera's own "
        "pixels divided by the magnification."
    )
    if settings.given_microns:
        return cause
    if is_measured:
        return f"{cause} Give the true value with --microns-per-pixel, or 0 if it is unknown."
    return (
        f"{cause} Give --scale, which is 1 if the grains are as many pixels wide as in training. "
        "With `predict`, add the true --microns-per-pixel to have their sizes."
    )


def _doubts_about_size(size: tuple[int, int], settings: ScaleSettings) -> tuple[str, ...]:
    advice = (
        f"about {settings.grain_size:.0f} pixels wide. Confirm that with --scale 1, or give their "
        "scale."
    )
    if not (known := settings.training_sizes):
        return (
            f"Its grains are taken to be as large as those in the pictures of training, {advice}",
        )
    if any(np.allclose(sorted(size), sorted(other), rtol=LIKE_SIZE) for other in known):
        return ()
    return (
        f"Its size is unlike that of training ({known[0][0]} × {known[0][1]} pixels), and its "
        f"grains are taken to be as large as there, {advice}",
    )


def checked_diameter(diameter: float) -> float:
    if not DIAMETERS[0] <= diameter <= DIAMETERS[1]:
        raise InputError(
            f"--diameter {diameter:g} is not between {DIAMETERS[0]} and {DIAMETERS[1]}. It is a "
            "typical grain's width in pixels."
        )
    return diameter
