"""The `compare` command: runs and other detectors' results, scored on the same images."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pollen_jax.console import log
from pollen_jax.data.opening import Data
from pollen_jax.data.options import DataOptions
from pollen_jax.data.splits.relatives import HeldOut
from pollen_jax.detection.loading import load_detector
from pollen_jax.detections import Detections
from pollen_jax.errors import InputError
from pollen_jax.evaluation.comparison import LEAST_SLIDES, jackknife, paired_gain
from pollen_jax.evaluation.precision import curves_of, matches_by_taxon
from pollen_jax.evaluation.results_files import read_results
from pollen_jax.evaluation.scoring import check_names
from pollen_jax.runs.folder import Run
from pollen_jax.version import software
from pollen_jax.workflows.evaluate import detected
from pollen_jax.workflows.held_out import open_held_out

FEW_SLIDES = 10


def compare(names: Sequence[str], source: Data, options: DataOptions, split: str) -> dict[str, Any]:
    """Each name is a run folder, or a file of results. Returns what `--json` prints."""
    if len(set(names)) < max(2, len(names)):
        raise InputError("Name two or more different runs, or files of results, to compare.")
    if missing := [name for name in names if not Path(name).exists()]:
        raise InputError(f"{missing[0]}: no such run folder or file.")
    runs = {name: Run.open(Path(name)) for name in names if Path(name).is_dir()}
    detectors = {name: load_detector(run.path) for name, run in runs.items()}
    has_others = len(runs) < len(names)
    with open_held_out([*runs.values()], source, options, split, has_others) as (data, held):
        # The files come first, since their faults are found in a moment.
        ranked = {
            name: read_results(Path(name), data, held.data, options)[0]
            for name in names
            if name not in runs
        }
        for name, detector in detectors.items():
            check_names(held.data, detector.taxa, f"The run {name}")
            ranked[name] = detected(detector, held.data)[0]
    unseen = _compared(held.unseen(), {name: held.of_unseen(ranked[name]) for name in names})
    whole = _compared(held, {name: ranked[name] for name in names}) if held.leaks else None
    if unseen["slides"] < FEW_SLIDES:
        log.warning(
            f"The images are of only {unseen['slides']} slides. An interval needs {LEAST_SLIDES} "
            f"with grains, and is rough with under {FEW_SLIDES}."
        )
    shown = split if held.data.is_split else "all"
    return unseen | {"split": shown, "left_out": held.leaks, "whole_split": whole, **software()}


def _compared(held: HeldOut, ranked: Mapping[str, Sequence[Detections]]) -> dict[str, Any]:
    matches = {name: matches_by_taxon(held.data.images, found) for name, found in ranked.items()}
    scored = {name: found for name in ranked if (found := jackknife(matches[name], held.families))}
    models = [
        {
            "name": name,
            "map50": scored[name].map50 if scored else None,
            "per_class": {t: c.average_precision for t, c in sorted(curves_of(own).items())},
        }
        for name, own in matches.items()
    ]
    pairs = []
    for a, b in itertools.combinations(ranked, 2):
        gain, low, high = paired_gain([scored[a]], [scored[b]]) if scored else (None,) * 3
        pairs.append({"a": a, "b": b, "difference": gain, "low": low, "high": high})
    return {
        "images": len(held.data.images),
        "slides": len(np.unique(held.families)),
        "grains": sum(held.data.grain_counts().values()),
        "models": models,
        "pairs": pairs,
    }
