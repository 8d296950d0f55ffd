"""Scoring the weights on validation data during a run, and deciding when to stop."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from pollen_jax.config import Config, TrainConfig
from pollen_jax.console import tracked
from pollen_jax.data.images.slides import as_slides
from pollen_jax.evaluation.counts import Confusion, confusion, count_errors
from pollen_jax.evaluation.expected_error import expected_error
from pollen_jax.evaluation.precision import mean_average_precision, precision_curves
from pollen_jax.inference.calibration import Calibration
from pollen_jax.inference.detector import Detector
from pollen_jax.inference.namer import Namer
from pollen_jax.inference.strangeness import Space, fit_known_sizes, fit_known_taxa
from pollen_jax.models.layers import Weights
from pollen_jax.runs.folder import Run
from pollen_jax.structures import Floats, Guesses, LabelledImage, LabelledSet, corners
from pollen_jax.training import cluster
from pollen_jax.training.score_fit import THRESHOLDS, fit_calibration

FOLDS = 5
# Strangeness is measured before a threshold is fitted, so for every box that one may let through.
LENIENT_THRESHOLD = 0.6 * float(THRESHOLDS[0])
KNOWN_GRAINS = 1000  # that are described, shared evenly among the taxa
LEAST_KNOWN_GRAINS = 20  # a taxon, however many taxa there are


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
        detector = Detector(config, self.run.info, weights | self.known, lenient, self.vit)
        if len(images) >= jax.process_count():
            found = cluster.gathered(detector.search_labelled(cluster.own_share(images), scale=1))
        else:
            found = detector.search_labelled(images, scale=1)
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
        namer = Namer(self.run.config, self.run.info, weights, self.vit)
        slides = tracked(as_slides(self.examples), len(self.examples), "Describing grains")
        features: dict[Space, list[Floats]] = defaultdict(list)
        for image, slide in zip(self.examples, slides, strict=True):
            boxes = corners(image.grains)
            features["tuned"].append(namer.name(slide, boxes, 1)[1])
            # What a frozen network makes of them never changes.
            if not self.known and (frozen := namer.frozen(slide, boxes)) is not None:
                features["frozen"].append(frozen)
        taxa = self.run.info.taxa
        grains = [box for image in self.examples for box in image.grains]
        labels = np.array([taxa.index(box.taxon) for box in grains])
        known = fit_known_sizes(namer.log_sizes(corners(grains), 1), labels, len(taxa))
        for space, parts in features.items():
            # A network that is diverging gives NaN. The loop stops that run with the cause.
            finite = np.nan_to_num(np.concatenate(parts))
            known |= fit_known_taxa(space, finite, labels, len(taxa))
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
