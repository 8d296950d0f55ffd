"""The `evaluate` command."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from pollen_jax.console import log
from pollen_jax.data.composing.mixed_slides import on_plain_background
from pollen_jax.data.opening import Data
from pollen_jax.data.options import DataOptions
from pollen_jax.data.splits.relatives import HeldOut
from pollen_jax.detection.detector import Detector
from pollen_jax.detection.loading import load_detector
from pollen_jax.detection.namers.base import Candidates
from pollen_jax.detections import Detections
from pollen_jax.evaluation.figures import draw_uncertainty
from pollen_jax.evaluation.scoring import OUTPUTS, Scores, check_names, score_held_out
from pollen_jax.evaluation.uncertainty import outcomes
from pollen_jax.files import output_folder, safe_file_name, write_csv
from pollen_jax.runs.folder import Run
from pollen_jax.structures import LabelledSet, corners
from pollen_jax.workflows.held_out import open_held_out


def evaluate(
    run: Run,
    source: Data,
    options: DataOptions,
    split: str = "test",
    checkpoint: str | int = "best",
    scale: float | None = None,
    views: int | None = None,
    out: Path | None = None,
) -> Scores:
    """By default, each checkpoint's tables and figures go into a folder of their own."""
    detector = load_detector(run.path, checkpoint, views).with_scale(scale)
    name = split if checkpoint == "best" else f"{split}-{checkpoint}"
    out = out or run.path / "evaluation" / safe_file_name(name)
    with open_held_out([run], source, options, split) as (_, held):
        check_names(held.data, detector.taxa, f"The run {run.path}")
        scores = evaluate_on(detector, held, split, out)
    log.info(f"Tables and figures are in {out}.")
    return scores


def detected(detector: Detector, data: LabelledSet) -> tuple[list[Detections], list[Detections]]:
    """For each image, all that is ranked for average precision, and what is counted."""
    if data.labels_from == "pictures":
        candidates = _named_pictures(detector, data)
        counted = [detector.calibration.calibrated(each.named) for each in candidates]
        counted = [replace(found, labels=found.likeliest) for found in counted]
    else:
        candidates = detector.candidates(data.images)
        counted = [detector.calibration.grains(each.named) for each in candidates]
    return [detector.ranked(each) for each in candidates], counted


def evaluate_on(detector: Detector, held: HeldOut, split: str, out: Path) -> Scores:
    """Score, and write the tables and figures."""
    with output_folder(out, (*OUTPUTS, "uncertainty.png", "candidates.csv")) as draft:
        data = held.data
        ranked, counted = detected(detector, data)
        results = outcomes(held.unseen().data.images, held.of_unseen(counted))
        scores = score_held_out(held, ranked, counted, detector.taxa).adding(
            split=split if data.is_split else "all",
            step=detector.provenance.step,
            uncertainty=results.summary(),
            labels_from=data.labels_from,
        )
        if data.labels_from == "pictures":
            right = sum(n for (truth, found), n in scores.confusion.items() if truth == found)
            grains = scores.summary["counts"]["grains"]
            scores = scores.adding(
                accuracy=right / grains if grains else None,
                uncertainty=results.summary() | {"box_coverage_90": None},
            )
        if log_var := dict(detector.provenance.log_var):
            scores = scores.adding(
                log_var=log_var, variance={k: math.exp(s) for k, s in log_var.items()}
            )

        scores.write(draft)
        if len(results.scores):
            draw_uncertainty(results, draft / "uncertainty.png")
        rows = [
            (image.name, *box, taxon, value)
            for image, found in zip(data.images, ranked, strict=True)
            for box, taxon, value in zip(
                found.boxes.round(3), found.labels, found.scores, strict=True
            )
        ]
        write_csv(
            draft / "candidates.csv", [("image", "x1", "y1", "x2", "y2", "taxon", "score"), *rows]
        )
    return scores


def _named_pictures(detector: Detector, data: LabelledSet) -> list[Candidates]:
    """Each picture's grain is given, so only its name is at stake."""
    probabilities = detector.classify_labelled(on_plain_background(data.images)).probabilities
    ends = np.cumsum([len(image.grains) for image in data.images])
    candidates = []
    for image, own in zip(
        data.images, np.split(probabilities.astype(float), ends[:-1]), strict=True
    ):
        boxes = corners(image.grains)
        named = Detections.of(
            boxes,
            own.max(axis=1),
            np.array(detector.taxa, object)[own.argmax(axis=1)],
            taxa=detector.taxa,
            probabilities=own,
            grain_probabilities=np.ones(len(boxes)),
            box_sigmas=np.full(boxes.shape, 1e-9),  # The boxes are exact, but σ is divided by.
        )
        candidates.append(Candidates(found=named, named=named))
    return candidates
