"""Counting many images into the folder that `predict` and `find` write."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from pollen_jax.console import log
from pollen_jax.counting import predictions
from pollen_jax.counting.options import SearchOptions
from pollen_jax.counting.predictions import Predictions
from pollen_jax.counting.search import Scaler, Search, job_for, load_grains
from pollen_jax.data.images.frames import ImageFiles
from pollen_jax.data.images.stacks import stack_hint
from pollen_jax.data.labels.geojson import feature_of, write_features
from pollen_jax.data.tables import number
from pollen_jax.detection.detector import Detector
from pollen_jax.detection.grouping import MOST_CLUSTERED, likeness_like
from pollen_jax.errors import InputError, did_you_mean
from pollen_jax.files import output_folder
from pollen_jax.structures import INDETERMINATE, Box, Grains

MAX_NAME_BYTES = 255


def count(
    detector: Detector,
    scaled: Scaler,
    fields: dict[str, ImageFiles],
    out: Path,
    options: SearchOptions,
) -> Predictions:
    """An unreadable image does not stop the rest: its record in the result has a `problem`."""
    _set_thresholds(options.threshold, detector)
    hints = [hint] if not options.stack_pattern and (hint := stack_hint(fields)) else []
    detector.log_once(hints)
    settings = json.dumps([detector.notes, detector.config.flat(), str(options), detector.source])
    jobs = [job_for(name, files, settings) for name, files in fields.items()]
    work = out / ".unfinished"
    with output_folder(out, predictions.OUTPUTS) as draft:
        if any(work.glob("*.npz")):
            log.info("Resuming: what an earlier call has searched is kept.")
        Search(detector, scaled, options, work).run(jobs)
        result = Predictions.describe(detector, out, [job.record for job in jobs], hints)

        def each_images_grains() -> Iterator[Grains]:
            for job in (job for job in jobs if not job.record.problem):
                yield load_grains(work / f"{job.key}.npz", detector.taxa)

        unnamed, sampled = [], []
        step = 1 + sum(job.record.grains for job in jobs) // MOST_CLUSTERED
        for found in each_images_grains():
            unnamed.append(found.features[found.labels == INDETERMINATE])
            sampled.append(found.features[::step].copy())
        if any(features.size for features in sampled):
            shortened = likeness_like(np.concatenate(sampled))
            likeness = [shortened(found.features) for found in each_images_grains()]
            np.save(draft / predictions.LIKENESS, np.concatenate(likeness))
        groups = detector.groups(np.concatenate(unnamed)).tolist() if unnamed else []
        result.write(draft, each_images_grains(), groups)
        for job in (job for job in jobs if options.qupath and not job.record.problem):
            path = _shortened(draft / "qupath", f"{job.record.name}.geojson")
            _write_for_qupath(load_grains(work / f"{job.key}.npz", detector.taxa), path)
        for job in jobs:
            if (drawn := work / f"{job.key}.jpg").exists():
                name = job.record.name
                plain = name.endswith(".jpg") and name.removesuffix(".jpg") not in fields
                target = _shortened(draft / "pictures", name if plain else f"{name}.jpg")
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(drawn, target)
    shutil.rmtree(work, ignore_errors=True)
    return result


def _write_for_qupath(found: Grains, path: Path) -> None:
    rows = zip(found.boxes.round(2).tolist(), found.labels, found.scores.tolist(), strict=True)
    features = [feature_of(Box(x1, y1, x2, y2, t), score=s) for (x1, y1, x2, y2), t, s in rows]
    write_features(features, path)


def _shortened(folder: Path, name: str) -> Path:
    """A name that the file system would not take is cut, and kept apart by its digest."""
    parts = [
        part
        if len(part.encode()) <= MAX_NAME_BYTES
        else f"{part[:50]}-{_short_digest(part)}{Path(name).suffix}"
        for part in name.split("/")
    ]
    return folder.joinpath(*parts)


def _short_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _set_thresholds(texts: Sequence[str], detector: Detector) -> None:
    for text in sorted(texts, key=lambda text: "=" in text):
        taxon, _, value = text.rpartition("=")
        if taxon and taxon not in detector.taxa:
            raise InputError(
                f"--threshold: the run has no taxon '{taxon}'. {did_you_mean(taxon, detector.taxa)}"
            )
        if not 0 <= (threshold := number(value, "--threshold")) <= 1:
            raise InputError(f"--threshold {text}: a threshold lies between 0 and 1.")
        if taxon:
            detector.calibration.taxon_thresholds[taxon] = threshold
        else:
            detector.calibration.threshold, detector.calibration.taxon_thresholds = threshold, {}
