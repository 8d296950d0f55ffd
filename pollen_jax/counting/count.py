"""Counting many images into the folder that `predict` and `find` write."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np

from pollen_jax.console import log
from pollen_jax.counting import detection_files, predictions
from pollen_jax.counting.options import SearchOptions
from pollen_jax.counting.predictions import ImageRecord, Predictions
from pollen_jax.counting.search import ImageTask, Search
from pollen_jax.data.images.frames import ImageFiles
from pollen_jax.data.images.slides import Slide
from pollen_jax.data.images.stacks import stack_hint
from pollen_jax.data.tables import number
from pollen_jax.detection.detector import Detector
from pollen_jax.detection.slicer import Region
from pollen_jax.detections import Detections
from pollen_jax.errors import InputError, did_you_mean
from pollen_jax.files import escaped, output_folder
from pollen_jax.structures import INDETERMINATE

MAX_NAME_BYTES = 255


def count(
    detector: Detector,
    fields: dict[str, ImageFiles],
    out: Path,
    options: SearchOptions,
    region_of: Callable[[str, Slide], Region],
    usual_diameter: float | None = None,
) -> Predictions:
    """An unreadable image does not stop the rest: its record in the result has a `problem`.

    `region_of` gives a named slide its scale. If that depends on the other images, it may do so
    only through `usual_diameter`, so that a resumed count knows which work still holds.
    """
    detector = _with_thresholds(detector, options.threshold)
    hints = [hint] if not options.stack_pattern and (hint := stack_hint(fields)) else []
    for hint in hints:
        log.warning(hint)
    model = [detector.provenance.digest, repr(detector.calibration), repr(detector.scale_settings)]
    settings = json.dumps(
        [version("pollen-jax"), predictions.FORMAT, *model, repr(options), usual_diameter]
    )
    tasks = [ImageTask.of(name, files, settings) for name, files in fields.items()]
    work = out / ".unfinished"
    with output_folder(out, predictions.OUTPUTS) as draft:
        if any(work.glob("*.npz")):
            log.info("Resuming: what an earlier call has searched is kept.")
        Search(detector, region_of, options, work).run(tasks)
        result = _described(detector, out, [task.record for task in tasks], hints)
        counted = [task for task in tasks if not task.record.problem]

        def each_images_boxes() -> Iterator[Detections]:
            """From the disk, so that memory does not grow with the number of images."""
            return (detection_files.load(work / f"{task.key}.npz") for task in counted)

        def each_images_grains() -> Iterator[Detections]:
            return map(Detections.counted, each_images_boxes())

        unnamed = [g.embeddings[g.labels == INDETERMINATE] for g in each_images_grains()]
        groups = detector.namer.groups(np.concatenate(unnamed)).tolist() if unnamed else []
        result.write_for_review(draft, each_images_boxes(), unnamed[0].shape[1] if unnamed else 0)
        result.write(draft, each_images_grains(), groups)
        if options.qupath:
            for task, found in zip(counted, each_images_grains(), strict=True):
                path = _shortened(draft / "qupath", f"{task.record.name}.geojson")
                detection_files.write_geojson(found, path)
        for task in tasks:
            if (drawn := work / f"{task.key}.jpg").exists():
                name = task.record.name
                plain = name.endswith(".jpg") and name.removesuffix(".jpg") not in fields
                target = _shortened(draft / "pictures", name if plain else f"{name}.jpg")
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(drawn, target)
    shutil.rmtree(work, ignore_errors=True)
    return result


def _described(
    detector: Detector, folder: Path, images: list[ImageRecord], warnings: list[str]
) -> Predictions:
    model, validation = detector.provenance, detector.provenance.validation
    return Predictions(
        folder=escaped(folder.resolve()),
        run=escaped(model.run),
        step=model.step,
        taxa=detector.taxa,
        threshold=detector.calibration.threshold,
        taxon_thresholds=detector.calibration.taxon_thresholds,
        validation=validation.val_counts if validation else None,
        confusion=validation.confusion if validation else [],
        validation_applies=model.validation_applies,
        expected_error=validation.expected_error
        if validation and model.validation_applies
        else None,
        labels_from=model.labels_from,
        taught=dict(model.taught),
        warnings=[*model.doubts, *warnings],
        has_embeddings=True,
        images=images,
    )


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


def _with_thresholds(detector: Detector, texts: Sequence[str]) -> Detector:
    """A plain number replaces all the run's thresholds, and TAXON=number then sets that taxon's."""
    shared, by_taxon = detector.calibration.threshold, dict(detector.calibration.taxon_thresholds)
    for text in sorted(texts, key=lambda text: "=" in text):
        taxon, _, value = text.rpartition("=")
        if taxon and taxon not in detector.taxa:
            raise InputError(
                f"--threshold: the run has no taxon '{taxon}'. {did_you_mean(taxon, detector.taxa)}"
            )
        if not 0 <= (threshold := number(value, "--threshold")) <= 1:
            raise InputError(f"--threshold {text}: a threshold lies between 0 and 1.")
        if taxon:
            by_taxon[taxon] = threshold
        else:
            shared, by_taxon = threshold, {}
    return detector.with_thresholds(shared, by_taxon)
