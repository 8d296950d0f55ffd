"""The `evaluate` command."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from pollen_jax.console import log
from pollen_jax.data.composing.mixed_slides import on_plain_background
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.data.taxa import LATIN_NAMES, with_subset, with_table
from pollen_jax.detection.detector import Detector
from pollen_jax.detection.namers.base import Candidates
from pollen_jax.detections import Detections
from pollen_jax.evaluation.figures import draw_uncertainty
from pollen_jax.evaluation.scoring import OUTPUTS, Scores, check_names, score, scored_part
from pollen_jax.evaluation.uncertainty import outcomes
from pollen_jax.files import output_folder, write_csv
from pollen_jax.runs.folder import Run
from pollen_jax.runs.membership import with_remembered_splits
from pollen_jax.structures import LabelledSet, corners
from pollen_jax.workflows.any_data import open_any


@contextlib.contextmanager
def open_for_run(
    run: Path, source: Path, options: DataOptions, split: str
) -> Iterator[LabelledSet]:
    """One split of `source`, with the taxon table, the subset and the split that the run had."""
    with open_as_run_names(run, source, options) as data:
        yield scored_part(with_remembered_splits(data, run, split), split)


@contextlib.contextmanager
def open_as_run_names(run: Path, source: Path, options: DataOptions) -> Iterator[LabelledSet]:
    """All of `source`, with a run's taxon table and subset."""
    problems, relabelling = Problems(), Run.open(run).info.relabelling
    with open_any(source, options, problems, split=options.asks_for_new_split) as data:
        problems.settle()
        if relabelling.table and not data.relabelling.table:
            data = with_table(data, relabelling.table)
        if (
            relabelling.subset
            and not data.relabelling.subset
            and set(data.taxa) <= set(LATIN_NAMES)
        ):
            data = with_subset(data, relabelling.subset)
        yield data


def evaluate(
    detector: Detector,
    run: Path,
    source: Path,
    options: DataOptions,
    split: str,
    out: Path,
) -> Scores:
    with open_for_run(run, source, options, split) as data:
        check_names(data, detector.taxa, f"The run {run}")
        if split == "all" and data.part("train").images:
            log.warning("--split all takes in training images, which flatter the score.")
        return evaluate_on(detector, data, split, out)


def evaluate_on(detector: Detector, data: LabelledSet, split: str, out: Path) -> Scores:
    """Score all of `data`, and write the tables and figures."""
    with output_folder(out, (*OUTPUTS, "uncertainty.png", "candidates.csv")) as draft:
        if data.labels_from == "pictures":
            candidates = _named_pictures(detector, data)
            counted = [detector.calibration.calibrated(each.named) for each in candidates]
            counted = [replace(found, labels=found.likeliest) for found in counted]
        else:
            candidates = detector.candidates(data.images)
            counted = [detector.calibration.grains(each.named) for each in candidates]
        ranked = [detector.ranked(each) for each in candidates]
        results = outcomes(data.images, counted)
        scores = score(data, ranked, counted, detector.taxa).adding(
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
