"""Scoring the weights on validation data during a run, and deciding when to stop."""

from collections.abc import Sequence
from typing import Any

import jax

from pollen_jax.config import TrainConfig
from pollen_jax.evaluation.counts import confusion, count_errors
from pollen_jax.evaluation.precision import mean_average_precision, precision_curves
from pollen_jax.inference.detector import Detector
from pollen_jax.models.layers import Weights
from pollen_jax.runs.folder import Run
from pollen_jax.structures import LabelledImage
from pollen_jax.training import cluster
from pollen_jax.training.score_fit import fit_calibration


def validate(run: Run, weights: Weights, images: Sequence[LabelledImage]) -> dict[str, Any]:
    """A checkpoint's notes: the mAP50, the calibration, and the count errors under it."""
    detector, taxa = Detector(run.config, run.info, weights), run.info.taxa
    if len(images) >= jax.process_count():
        found = cluster.gathered(detector.search_labelled(cluster.own_share(images), scale=1))
    else:
        found = detector.search_labelled(images, scale=1)
    distinct = [each.distinct(run.config.detect.suppression_iou) for each in found]
    calibration = fit_calibration(images, distinct, taxa)
    counted = [calibration.grains(guesses, taxa) for guesses in distinct]
    return {
        "val_map50": mean_average_precision(
            precision_curves(images, [f.ranked(taxa) for f in found])
        ),
        "calibration": calibration.model_dump(mode="json"),
        "val_counts": count_errors(confusion(images, counted)),
    }


def is_out_of_patience(scores: Sequence[float], settings: TrainConfig) -> bool:
    """Whether the last `patience` validations have all failed to gain `min_gain`."""
    best, waited = -1.0, 0
    for score in scores:
        best, waited = (score, 0) if score > best + settings.min_gain else (best, waited + 1)
    return settings.patience is not None and waited >= settings.patience
