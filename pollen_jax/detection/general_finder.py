"""The finder that ships with the package and needs no run. docs/finding.md says how it is made."""

import functools
from dataclasses import replace
from pathlib import Path

import cv2
import jax
import numpy as np

from pollen_jax.console import log
from pollen_jax.data.images.slides import Slide, WholeImage
from pollen_jax.detection.calibration import Calibration
from pollen_jax.detection.detector import Detector
from pollen_jax.detection.grouping import groups_without_taxa
from pollen_jax.detection.namer import frozen_features
from pollen_jax.detection.slicer import Field
from pollen_jax.errors import InputError
from pollen_jax.models.layers import Weights
from pollen_jax.ops.boxes import area
from pollen_jax.runs.packed import unpack
from pollen_jax.runs.pretrained import dinov2_file, pretrained_vit
from pollen_jax.structures import Floats, Grains, Guesses, Ints, Pixels

WEIGHTS = Path(__file__).with_name("general_finder.safetensors")
WORKING_DIAMETER = 36  # to which it scales a typical grain, in the network's pixels
SMALL_TILE = 320  # Images up to this size, once scaled, get a small tile.
DIAMETERS = (8, 2000)
THRESHOLD = 0.5
VIEWS = 2
FEATURES_DEPTH = 0.5
CLEAR = 0.9  # One grain that scores this much shows that an image is of pollen.
NO_FIELD = (
    "It has neither a plain background nor one clear grain, so it seems to be no microscope field, "
    "and nothing in it is counted. To count it anyway, lower --threshold."
)


class GeneralFinder(Detector):
    """Every grain is indeterminate. Its `features` are a frozen ViT's, and then its log size."""

    def __init__(self, views: int | None = None) -> None:
        config, info, weights = unpack(WEIGHTS)
        facts = {"grain_size": WORKING_DIAMETER, "image_sizes": [(SMALL_TILE, SMALL_TILE)]}
        super().__init__(
            config.updated({"detect.views": views or VIEWS}),
            info.model_copy(update=facts),
            weights,
            Calibration(threshold=THRESHOLD),
        )
        self.notes = {"step": config.train.steps, "calibration": self.calibration.model_dump()}

    def field_at(self, slide: Slide, diameter: float) -> Field:
        """A whole slide, whose typical grain is `diameter` pixels wide."""
        return Field(slide, diameter / WORKING_DIAMETER, warnings=set(slide.warnings))

    def groups(self, features: Floats) -> Ints:
        return groups_without_taxa(features)

    def with_warnings(self, field: Field, found: Grains) -> Grains:
        if (
            self.calibration.lowest_threshold >= THRESHOLD
            and 0 < found.grain_probabilities.max(initial=0) < CLEAR
            and isinstance(field.slide, WholeImage)
            and not _has_plain_background(field.slide.pixels)
        ):
            found = replace(found.select(np.zeros(0, int)), warnings=(NO_FIELD,))
        return super().with_warnings(field, found)

    def described(self, slide: Slide, boxes: Floats) -> Floats:
        """The features [N, D] of `boxes` [N, 4]."""
        looks = [frozen_features(self._vit, slide, boxes)] if self._vit else []
        return np.column_stack([*looks, np.log(area(boxes)) / 2]).astype(np.float32)

    def _named(self, field: Field, found: Guesses, with_unlikely: bool) -> Guesses | InputError:
        found = self.distinct(found)
        if with_unlikely:
            return found._replace(features=found.features[:, :0])
        found = found.at(found.class_scores >= 0.99 * self.calibration.lowest_threshold)
        try:
            return found._replace(features=self.described(field.slide, found.boxes))
        except InputError as error:
            return error

    @functools.cached_property
    def _vit(self) -> Weights | None:
        try:
            file = dinov2_file("keep it in the Hugging Face cache.")
        except InputError as error:
            log.warning(f"Without DINOv2, grains are compared by their size alone. {error}")
            return None
        return jax.device_put(pretrained_vit(file, depth=FEATURES_DEPTH), jax.local_devices()[0])


def _has_plain_background(pixels: Pixels) -> bool:
    """Whether half of it has nearly one colour, but for any black of an eyepiece's ring."""
    colours = cv2.resize(pixels, (48, 48), interpolation=cv2.INTER_AREA).reshape(-1, 3)
    is_lit = colours.max(axis=1) > 30
    colours = colours[is_lit] if is_lit.mean() > 0.3 else colours
    return bool((np.abs(colours - np.median(colours, axis=0)).max(axis=1) < 30).mean() > 0.5)


def checked_diameter(diameter: float) -> float:
    if not DIAMETERS[0] <= diameter <= DIAMETERS[1]:
        raise InputError(
            f"--diameter {diameter:g} is not between {DIAMETERS[0]} and {DIAMETERS[1]}. It is a "
            "typical grain's width in pixels."
        )
    return diameter
