"""The detector that ships with the package. docs/finding.md says how it is made."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import cv2
import jax
import numpy as np

from pollen_jax.data.images.slides import WholeImage
from pollen_jax.detection.calibration import Calibration
from pollen_jax.detection.detector import Detector
from pollen_jax.detection.finder import Finder
from pollen_jax.detection.namers.base import NamerInputs
from pollen_jax.detection.namers.frozen import FrozenNamer
from pollen_jax.detection.provenance import Provenance, model_digest
from pollen_jax.detection.scale import ScaleSettings
from pollen_jax.detection.slicer import Region, Tiling
from pollen_jax.detections import Detections
from pollen_jax.runs.checkpoints import Checkpoint
from pollen_jax.runs.downloads import DINOV2, published_file
from pollen_jax.runs.folder import Run
from pollen_jax.runs.membership import StoredSplits, remember_splits
from pollen_jax.runs.packed import unpack
from pollen_jax.runs.pretrained import pretrained_vit
from pollen_jax.runs.records import FORMAT
from pollen_jax.structures import INDETERMINATE, LabelledSet, Pixels

WEIGHTS = Path(__file__).with_name("general_finder.safetensors")
WORKING_DIAMETER = 36  # An image is scaled so that a typical grain is this many pixels wide.
SMALL_TILE = 320  # Images up to this size, once scaled, get a small tile.
THRESHOLD = 0.5
VIEWS = 2
FEATURES_DEPTH = 0.5
CLEAR = 0.9  # One grain that scores this much shows that an image is of pollen.
NO_FIELD = (
    "It has neither a plain background nor one clear grain, so it seems to be no microscope field, "
    "and nothing in it is counted. To count it anyway, lower --threshold."
)


def general_detector(views: int | None = None) -> Detector:
    """Every grain that it finds is indeterminate. Give `region_of` the grains' diameter."""
    config, info, weights = unpack(WEIGHTS)
    config, taxa = config.updated({"detect.views": views or VIEWS}), (INDETERMINATE,)
    vit = pretrained_vit(published_file(DINOV2), depth=FEATURES_DEPTH)
    tiling = Tiling.of(config, info.largest_grain, usual_size=(SMALL_TILE, SMALL_TILE))
    device = jax.local_devices()[0]
    finder = Finder.of(config, taxa, weights, tiling, device)
    inputs = NamerInputs(
        config=config,
        taxa=taxa,
        grain_size=WORKING_DIAMETER,
        weights=weights,
        vit=vit,
        finder=finder,
        device=device,
        sizes_in_pixels=True,
    )
    return Detector(
        finder=finder,
        namer=FrozenNamer(inputs),
        calibration=Calibration(threshold=THRESHOLD),
        scale_settings=ScaleSettings(grain_size=WORKING_DIAMETER),
        provenance=Provenance(step=config.train.steps, digest=model_digest(config, weights, vit)),
        image_checks=(_none_unless_a_microscope_field,),
    )


def write_general_run(
    path: Path, diameter: float, sizes: Sequence[tuple[int, int]], microns_per_pixel: float | None
) -> None:
    """As a run that knows no taxon, for `teach` to start from.

    It is as if trained on images of these `sizes`, whose typical grain is `diameter` pixels wide.
    No `sizes` stand for pictures of single grains.
    """
    config, info, weights = unpack(WEIGHTS)
    scale = WORKING_DIAMETER / diameter
    settings = {
        "input.scale": scale,
        "input.microns_per_pixel": microns_per_pixel,
        "augment.compose": "never" if sizes else "replace",
        "namer.kind": "frozen",
        "detect.views": VIEWS,
    }
    facts = {
        "format": FORMAT,
        "taxa": (),
        "labels_from": "review",
        "has_vit": True,
        "grain_size": diameter,
        "largest_grain": info.largest_grain / scale,
        "image_sizes": [size for size, _ in Counter(sizes).most_common(20)] or info.image_sizes,
    }
    run = Run(path, config.updated(settings), info.model_copy(update=facts))
    run.write()
    run.write_vit(pretrained_vit(published_file(DINOV2), depth=FEATURES_DEPTH))
    run.checkpoints("best").save(Checkpoint(config.train.steps, {"weights": weights}, None, {}))
    remember_splits(LabelledSet((), ()), path, StoredSplits())


def _none_unless_a_microscope_field(
    region: Region, grains: Detections, calibration: Calibration
) -> Detections:
    if (
        calibration.lowest_threshold >= THRESHOLD
        and 0 < grains.grain_probabilities.max(initial=0) < CLEAR
        and isinstance(region.slide, WholeImage)
        and not _has_plain_background(region.slide.pixels)
    ):
        return grains.select(np.zeros(0, int)).with_warnings(NO_FIELD)
    return grains


def _has_plain_background(pixels: Pixels) -> bool:
    """Whether half of it has nearly one colour, but for any black of an eyepiece's ring."""
    colours = cv2.resize(pixels, (48, 48), interpolation=cv2.INTER_AREA).reshape(-1, 3)
    is_lit = colours.max(axis=1) > 30
    colours = colours[is_lit] if is_lit.mean() > 0.3 else colours
    return bool((np.abs(colours - np.median(colours, axis=0)).max(axis=1) < 30).mean() > 0.5)
