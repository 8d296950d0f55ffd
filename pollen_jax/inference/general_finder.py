"""The finder that ships with the package and needs no run. docs/finding.md says how it is made."""

import functools
from pathlib import Path

import jax
import numpy as np

from pollen_jax.console import log
from pollen_jax.data.images.slides import Slide
from pollen_jax.errors import InputError
from pollen_jax.inference.calibration import Calibration
from pollen_jax.inference.detector import Detector
from pollen_jax.inference.grouping import against_each_other, look_alike_groups
from pollen_jax.inference.namer import frozen_features
from pollen_jax.inference.slicer import Field
from pollen_jax.models.layers import Weights
from pollen_jax.ops.boxes import area
from pollen_jax.runs.packed import unpack
from pollen_jax.runs.pretrained import DINOV2, cached, download, pretrained_vit
from pollen_jax.structures import Floats, Guesses, Ints

WEIGHTS = Path(__file__).with_name("general_finder.safetensors")
WORKING_DIAMETER = 36  # to which it scales a typical grain, in the network's pixels
SMALL_TILE = 320  # Images up to this size, once scaled, get a small tile.
DIAMETERS = (8, 2000)
THRESHOLD = 0.5
VIEWS = 2
FEATURES_DEPTH = 0.5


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
        return look_alike_groups(against_each_other(features))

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
            file = cached(DINOV2) or download(DINOV2, "keep it in the Hugging Face cache.")
        except InputError as error:
            log.warning(f"Without DINOv2, grains are compared by their size alone. {error}")
            return None
        return jax.device_put(pretrained_vit(file, depth=FEATURES_DEPTH), jax.local_devices()[0])


def checked_diameter(diameter: float) -> float:
    if not DIAMETERS[0] <= diameter <= DIAMETERS[1]:
        raise InputError(
            f"--diameter {diameter:g} is not between {DIAMETERS[0]} and {DIAMETERS[1]}. It is a "
            "typical grain's width in pixels."
        )
    return diameter
