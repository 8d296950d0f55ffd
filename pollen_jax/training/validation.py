"""Scoring the weights on validation data during a run, and deciding when to stop."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np

from pollen_jax.config import TrainConfig
from pollen_jax.console import log, tracked
from pollen_jax.data.splits.relatives import HeldOut
from pollen_jax.detection.calibration import Calibration
from pollen_jax.detection.detector import Detector
from pollen_jax.detection.loading import assembled
from pollen_jax.detection.namers.base import Candidates
from pollen_jax.detections import Detections
from pollen_jax.evaluation.counts import Confusion, confusion, count_errors
from pollen_jax.evaluation.expected_error import expected_error
from pollen_jax.evaluation.precision import mean_average_precision, precision_curves
from pollen_jax.models.layers import Weights
from pollen_jax.runs.folder import Run
from pollen_jax.runs.records import CalibrationParameters, Validation, counting_settings
from pollen_jax.structures import Floats, Ints, LabelledImage, LabelledSet, corners
from pollen_jax.training import cluster
from pollen_jax.training.score_fit import THRESHOLDS, fit_calibration

FOLDS = 5
# Strangeness is measured before a threshold is fitted, so for every box that one may let through.
LENIENT_THRESHOLD = 0.6 * float(THRESHOLDS[0])
KNOWN_GRAINS = 1000  # that the namer's statistics are fitted to, shared evenly among the taxa
LEAST_KNOWN_GRAINS = 20  # a taxon, however many taxa there are


class Validator:
    def __init__(self, run: Run, data: LabelledSet, vit: Weights | None) -> None:
        self.run, self.vit, self.held = run, vit, _validation_images(data)
        self.images = self.held.data.images
        per_taxon = max(LEAST_KNOWN_GRAINS, KNOWN_GRAINS // len(data.taxa))
        self.examples = data.part("train").sample_of_grains(per_taxon, run.config.seed)
        self.held_out = self.held.data.sample_of_grains(per_taxon, run.config.seed)
        self.statistics: Weights = {}  # the namer's, as of the last call

    def __call__(self, weights: Weights, step: int, log_var: dict[str, float]) -> Validation:
        config, images, first = self.run.config, self.images, jax.local_devices()[0]
        detectors = self._detectors(weights)
        if detectors[first].namer.fits_statistics:
            self.statistics |= detectors[first].namer.fit(*self._measured(detectors, self.examples))
            detectors = self._detectors(weights)
            if self.held_out:
                measured = self._measured(detectors, self.held_out)
                self.statistics |= detectors[first].namer.fit_held_out(*measured)
                detectors = self._detectors(weights)
        candidates = self._candidates(detectors)

        named, default = (
            [each.named for each in candidates],
            detectors[first].namer.default_calibration,
        )
        calibration = fit_calibration(images, named, default, config.namer.false_alarms)
        detector = replace(detectors[first], calibration=calibration)
        curves = precision_curves(images, [detector.ranked(each) for each in candidates])
        slides = held_out_confusions(
            images, self.held.families, named, default, config.namer.false_alarms
        )
        cells: Confusion = sum(slides, Counter())
        # Labels that the program made miss the grains that it misses, so they cannot tell.
        # Nor can the slides that were trained on.
        can_tell_error = self.run.info.labels_from == "people" and not self.held.leaks
        return Validation(
            step=step,
            val_map50=mean_average_precision(curves) or 0.0,
            val_ap50={taxon: curves[taxon].average_precision for taxon in sorted(curves)},
            calibration=CalibrationParameters(**dict(calibration)),
            val_counts=count_errors(cells),
            confusion=[(*cell, cells[cell]) for cell in sorted(cells, key=str)],
            expected_error=expected_error(slides) if can_tell_error else None,
            log_var=log_var,
            settings=counting_settings(config),
        )

    def _detectors(self, weights: Weights) -> dict[jax.Device, Detector]:
        """One on each of this process's devices. A run's own images are all at its scale."""
        run, weights = self.run, weights | self.statistics
        return {
            device: assembled(run.config, run.info, weights, self.vit, device)
            .with_scale(1, microns_per_pixel=0)
            .with_thresholds(LENIENT_THRESHOLD, {})
            for device in jax.local_devices()
        }

    def _measured(
        self, detectors: dict[jax.Device, Detector], examples: Sequence[LabelledImage]
    ) -> tuple[dict[str, Floats], Ints]:
        """The namer's measures of each grain, and its taxon's index."""

        def measured(
            device: jax.Device, images: Sequence[LabelledImage]
        ) -> list[dict[str, Floats]]:
            detector = detectors[device]
            regions = tracked(detector.regions_of(images), len(images), "Describing grains")
            pairs = zip(images, regions, strict=True)
            return [
                detector.namer.measure(region, corners(image.grains)) for image, region in pairs
            ]

        parts = cluster.on_all_devices(measured, examples)
        measures = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        taxa = self.run.info.taxa
        return measures, np.array([taxa.index(box.taxon) for i in examples for box in i.grains])

    def _candidates(self, detectors: dict[jax.Device, Detector]) -> list[Candidates]:
        """Only arrays can pass between processes."""

        def as_arrays(device: jax.Device, images: Sequence[LabelledImage]) -> list[list[dict]]:
            found = detectors[device].candidates(images)
            return [[part.to_arrays() for part in each] for each in found]

        gathered = cluster.on_all_devices(as_arrays, self.images)
        return [Candidates(*map(Detections.from_arrays, each)) for each in gathered]


def _validation_images(data: LabelledSet) -> HeldOut:
    """Without the relatives of training images, unless they are most of it."""
    held = HeldOut.of(data.part("val"), data.part("train").images)
    if not held.leaks:
        return held
    told = (
        f"{len(held.leaks)} of {len(held.data.images)} validation images share a slide or a field "
        "of view with training images"
    )
    if held.is_unseen.mean() >= 0.5:
        log.info(f"{told}, and are left out.")
        return held.unseen()
    log.warning(f"{told}, so validation flatters the model, and the run states no expected error.")
    return held


def held_out_confusions(
    images: Sequence[LabelledImage],
    families: Ints,
    named: Sequence[Detections],
    default: Calibration,
    false_alarms: float,
) -> list[Confusion]:
    """One for each slide, counted under a calibration that was fitted to other slides.

    `families` [N] tell each image's slide. The other arguments are `fit_calibration`'s.
    """
    _, slides = np.unique(families, return_inverse=True)
    cells: list[Confusion] = [Counter() for _ in range(slides.max() + 1)]
    for fold in np.unique(slides % FOLDS):
        others = np.flatnonzero(slides % FOLDS != fold).tolist()
        calibration = fit_calibration(
            [images[n] for n in others], [named[n] for n in others], default, false_alarms
        )
        for n in np.flatnonzero(slides % FOLDS == fold).tolist():
            cells[slides[n]] += confusion([images[n]], [calibration.grains(named[n])])
    return cells


def is_out_of_patience(scores: Sequence[float], settings: TrainConfig) -> bool:
    """Whether the last `patience` validations have all failed to gain `min_gain`."""
    best, waited = -1.0, 0
    for score in scores:
        best, waited = (score, 0) if score > best + settings.min_gain else (best, waited + 1)
    return settings.patience is not None and waited >= settings.patience
