"""The `evaluate` command."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from pollen_jax.console import log
from pollen_jax.data.composing.mixed_slides import mounted
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.data.taxa import LATIN_NAMES, with_subset, with_table
from pollen_jax.detection.detector import Detector
from pollen_jax.detection.labelled_grains import opinions_at_labels
from pollen_jax.evaluation.figures import draw_uncertainty
from pollen_jax.evaluation.scoring import OUTPUTS, Scores, check_names, score, scored_part
from pollen_jax.evaluation.uncertainty import outcomes
from pollen_jax.files import output_folder, write_csv
from pollen_jax.runs.membership import with_remembered_splits
from pollen_jax.structures import Guesses, LabelledSet, Relabelling, corners
from pollen_jax.workflows.any_data import open_any


@contextlib.contextmanager
def open_for_run(
    run: Path, relabelling: Relabelling, source: Path, options: DataOptions, split: str
) -> Iterator[LabelledSet]:
    """One split of `source`, with the taxon table, the subset and the split that the run had."""
    with open_as_run_names(relabelling, source, options) as data:
        yield scored_part(with_remembered_splits(data, run, split), split)


@contextlib.contextmanager
def open_as_run_names(
    relabelling: Relabelling, source: Path, options: DataOptions
) -> Iterator[LabelledSet]:
    """All of `source`, with a run's taxon table and subset."""
    problems = Problems()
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
    scale: float | None = None,
) -> Scores:
    with open_for_run(run, detector.info.relabelling, source, options, split) as data:
        check_names(data, detector.taxa, f"The run {run}")
        if split == "all" and data.part("train").images:
            log.warning("--split all takes in training images, which flatter the score.")
        return evaluate_on(detector, data, split, out, scale)


def evaluate_on(
    detector: Detector, data: LabelledSet, split: str, out: Path, scale: float | None = None
) -> Scores:
    """Score all of `data`, and write the tables and figures."""
    with output_folder(out, (*OUTPUTS, "uncertainty.png", "candidates.csv")) as draft:
        if data.labels_from == "pictures":
            candidates = _named_pictures(detector, data, scale)
            counted = [detector.calibration.uncounted(g, detector.taxa) for g in candidates]
            counted = [replace(found, labels=found.likeliest) for found in counted]
        else:
            candidates = detector.search_labelled(data.images, scale)
            counted = [detector.grains(found) for found in candidates]
        ranked = [detector.ranked(found) for found in candidates]
        results = outcomes(data.images, counted)
        scores = score(data, ranked, counted, detector.taxa).adding(
            split=split if data.is_split else "all",
            step=detector.notes["step"],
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
        if log_var := detector.notes.get("log_var"):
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


def _named_pictures(detector: Detector, data: LabelledSet, scale: float | None) -> list[Guesses]:
    """Each picture's grain is given, so only its name is at stake."""
    scores, _ = opinions_at_labels(detector, mounted(data.images), scale)
    guesses, start = [], 0
    for image in data.images:
        boxes, own = corners(image.grains), scores[start : start + len(image.grains)]
        start += len(boxes)
        unmeasured = np.full((len(boxes), len(detector.calibration.distance_weights)), np.nan)
        own, is_cut = own / own.sum(axis=1, keepdims=True), np.zeros(len(boxes), bool)
        guesses.append(
            Guesses(boxes, own, 0 * boxes + 1e-9, boxes[:, :0], own.argmax(1), is_cut, unmeasured)
        )
    return guesses
