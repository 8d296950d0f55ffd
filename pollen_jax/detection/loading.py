"""Putting a detector together from what a run holds."""

import functools
import os
from dataclasses import replace
from pathlib import Path

import jax

from pollen_jax.config import Config
from pollen_jax.console import log
from pollen_jax.detection import prototypes
from pollen_jax.detection.appearance import warn_of_strange_grains, warn_of_unusual_image
from pollen_jax.detection.calibration import Calibration
from pollen_jax.detection.detector import Detector, ImageCheck
from pollen_jax.detection.finder import Finder
from pollen_jax.detection.namers import namer_class
from pollen_jax.detection.namers.base import NamerInputs
from pollen_jax.detection.provenance import Provenance, model_digest
from pollen_jax.detection.scale import ScaleSettings
from pollen_jax.detection.slicer import Tiling
from pollen_jax.detection.taught import Taught
from pollen_jax.models.layers import Weights
from pollen_jax.runs.doubts import doubts_about
from pollen_jax.runs.folder import Run
from pollen_jax.runs.plugins import require_plugins
from pollen_jax.runs.records import RunInfo, counting_settings


def load_detector(
    path: str | os.PathLike[str], which: str | int = "best", views: int | None = None
) -> Detector:
    """`views` takes the place of the run's own `detect.views` and `namer.views`."""
    run = Run.open(Path(path))
    require_plugins(run.config, run.info.plugins, run.path)
    checkpoint, config, vit = run.checkpoint(which), run.config, run.vit()
    weights, validation = checkpoint.arrays["weights"], checkpoint.validation
    if views is not None:
        config = config.updated({"detect.views": views, "namer.views": views})
    validated_with = (validation and validation.settings) or counting_settings(run.config)
    provenance = Provenance(
        run=str(run.path.resolve()),
        step=checkpoint.step,
        digest=model_digest(config, weights, vit),
        labels_from=run.info.labels_from,
        taught=run.info.taught,
        log_var=checkpoint.log_var,
        validation=validation,
        validation_applies=counting_settings(config) == validated_with and not run.info.rejected,
        doubts=tuple(doubts_about(run, checkpoint)),
    )
    for doubt in provenance.doubts:
        log.warning(doubt)
    detector = assembled(config, run.info, weights, vit, jax.local_devices()[0])
    fitted = Calibration(**dict(validation.calibration)) if validation else detector.calibration
    return replace(detector, calibration=fitted, provenance=provenance)


def assembled(
    config: Config, info: RunInfo, weights: Weights, vit: Weights | None, device: jax.Device
) -> Detector:
    """With its namer's default calibration, and no provenance."""
    tiling = Tiling.of(config, info.largest_grain, usual_size=info.image_sizes[0])
    finder = Finder.of(config, info.taxa, weights, tiling, device)
    inputs = NamerInputs(
        config=config,
        taxa=info.taxa,
        grain_size=info.grain_size,
        weights=weights,
        vit=vit,
        finder=finder,
        device=device,
    )
    taught = Taught.stored(info.taxa, weights := prototypes.converted(inputs))
    trained_taxa = taught.trained_taxa if taught else info.taxa
    namer = namer_class(config)(replace(inputs, weights=weights, taxa=trained_taxa))
    # The size of a composed slide says nothing about the user's camera.
    has_real_images = config.augment.compose != "replace"
    scale = ScaleSettings(
        grain_size=info.grain_size,
        training_microns=config.input.microns_per_pixel or None,
        training_sizes=tuple(info.image_sizes) if has_real_images else (),
        misstated_microns=info.misstated_microns,
    )
    checks: list[ImageCheck] = [warn_of_strange_grains]
    if info.appearance:
        checks.append(functools.partial(warn_of_unusual_image, info.appearance))
    return Detector(
        finder=finder,
        namer=namer,
        taught=taught,
        calibration=namer.default_calibration,
        scale_settings=scale,
        provenance=Provenance(),
        image_checks=tuple(checks),
    )
