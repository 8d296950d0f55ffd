"""Scoring the weights on validation data during a run, and deciding when to stop."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from pollen_jax.config import Config, TrainConfig
from pollen_jax.console import tracked
from pollen_jax.data.images.slides import as_slides
from pollen_jax.detection.calibration import Calibration
from pollen_jax.detection.detector import Detector
from pollen_jax.detection.judging import VOTE, Seen
from pollen_jax.detection.namer import Namer
from pollen_jax.detection.strangeness import fit_known_sizes, fit_known_taxa
from pollen_jax.evaluation.counts import Confusion, confusion, count_errors
from pollen_jax.evaluation.expected_error import expected_error
from pollen_jax.evaluation.precision import mean_average_precision, precision_curves
from pollen_jax.models.layers import Weights
from pollen_jax.runs.folder import Run
from pollen_jax.structures import Guesses, LabelledImage, LabelledSet, corners
from pollen_jax.training import cluster
from pollen_jax.training.score_fit import THRESHOLDS, fit_calibration

FOLDS = 5
# Strangeness is measured before a threshold is fitted, so for every box that one may let through.
LENIENT_THRESHOLD = 0.6 * float(THRESHOLDS[0])
KNOWN_GRAINS = 1000  # that are described, shared evenly among the taxa
LEAST_KNOWN_GRAINS = 20  # a taxon, however many taxa there are
# A folder for each taxon has few examples, or has them from few slides. Even from six pictures a
# taxon the namer beats the frozen features, so their vote is a small one.
FROZEN_VOTE = 0.015


class Validator:
    def __init__(self, run: Run, data: LabelledSet, vit: Weights | None) -> None:
        self.run, self.vit, self.images = run, vit, data.part("val").images
        per_taxon = max(LEAST_KNOWN_GRAINS, KNOWN_GRAINS // len(data.taxa))
        self.examples = data.part("train").sample_of_grains(per_taxon, run.config.seed)
        self.known: Weights = {}  # the arrays that describe the known taxa, as of the last call

    def __call__(self, weights: Weights) -> dict[str, Any]:
        """A checkpoint's notes."""
        config, taxa, images = self.run.config, self.run.info.taxa, self.images
        if config.has_namer and config.namer.false_alarms:
            self.known |= self._known_taxa(weights)
        lenient = Calibration.unfitted(config.has_namer)
        lenient.threshold = LENIENT_THRESHOLD
        detectors = {
            device: Detector(config, self.run.info, weights | self.known, lenient, self.vit, device)
            for device in jax.local_devices()
        }
        found = cluster.on_all_devices(lambda d, own: detectors[d].search_labelled(own, 1), images)
        detector = detectors[jax.local_devices()[0]]
        distinct = [detector.distinct(guesses) for guesses in found]
        detector.calibration = fit_calibration(images, distinct, taxa, config)
        curves = precision_curves(images, [detector.ranked(guesses) for guesses in found])
        slides = held_out_confusions(images, distinct, taxa, config)
        has_true_labels = self.run.info.labels_from == "people"
        return {
            "val_map50": mean_average_precision(curves),
            "calibration": detector.calibration.model_dump(mode="json"),
            "val_counts": count_errors(sum(slides, Counter())),
            # Labels that the program made miss the grains that it misses, so they cannot tell.
            "expected_error": expected_error(slides) if has_true_labels else None,
        }

    def _known_taxa(self, weights: Weights) -> Weights:
        # What a frozen network makes of the grains never changes.
        vit = None if self.known else self.vit

        def described(device: jax.Device, images: Sequence[LabelledImage]) -> list[Seen]:
            namer = Namer(self.run.config, self.run.info, weights, vit, device)
            slides = tracked(as_slides(images), len(images), "Describing grains")
            return [
                namer.seen(s, corners(i.grains), 1) for i, s in zip(images, slides, strict=True)
            ]

        seen, taxa = (
            Seen.joined(cluster.on_all_devices(described, self.examples)),
            self.run.info.taxa,
        )
        labels = np.array([taxa.index(box.taxon) for i in self.examples for box in i.grains])
        known = fit_known_sizes(seen.log_sizes, labels, len(taxa))
        for space, features in seen.spaces().items():
            # A network that is diverging gives NaN. The loop stops that run with the cause.
            known |= fit_known_taxa(space, np.nan_to_num(features), labels, len(taxa))
        if vit and self.run.info.labels_from != "people":
            known[VOTE] = np.array([FROZEN_VOTE], np.float32)
        return known


def held_out_confusions(
    images: Sequence[LabelledImage], guesses: Sequence[Guesses], taxa: Sequence[str], config: Config
) -> list[Confusion]:
    """One for each slide, counted under a calibration that was fitted to other slides.

    A slide is a group of images, or else one image.
    """
    _, slides = np.unique([image.group or image.name for image in images], return_inverse=True)
    cells: list[Confusion] = [Counter() for _ in range(slides.max() + 1)]
    for fold in np.unique(slides % FOLDS):
        others = np.flatnonzero(slides % FOLDS != fold).tolist()
        calibration = fit_calibration(
            [images[n] for n in others], [guesses[n] for n in others], taxa, config
        )
        for n in np.flatnonzero(slides % FOLDS == fold).tolist():
            cells[slides[n]] += confusion([images[n]], [calibration.grains(guesses[n], taxa)])
    return cells


def is_out_of_patience(scores: Sequence[float], settings: TrainConfig) -> bool:
    """Whether the last `patience` validations have all failed to gain `min_gain`."""
    best, waited = -1.0, 0
    for score in scores:
        best, waited = (score, 0) if score > best + settings.min_gain else (best, waited + 1)
    return settings.patience is not None and waited >= settings.patience
