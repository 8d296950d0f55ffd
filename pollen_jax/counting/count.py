"""Counting many images into the folder that `predict` and `find` write."""

import hashlib
import json
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from pollen_jax.console import in_threads, log
from pollen_jax.counting import detection_files, predictions
from pollen_jax.counting.coverage import Boxes, Coverage, rings_of
from pollen_jax.counting.options import SearchOptions
from pollen_jax.counting.predictions import ImageBoxes, Predictions
from pollen_jax.counting.records import ImageRecord, LeftOutRecord, Overlap, file_facts
from pollen_jax.counting.search import ImageTask, Search, draw
from pollen_jax.data.fields.survey import Survey
from pollen_jax.data.images.slides import Slide, WholeImage
from pollen_jax.data.tables import number
from pollen_jax.detection.detector import Detector
from pollen_jax.detection.slicer import Region
from pollen_jax.detections import Detections
from pollen_jax.errors import InputError, did_you_mean
from pollen_jax.files import escaped, output_folder, sampled_digest
from pollen_jax.structures import INDETERMINATE
from pollen_jax.version import VERSION

MAX_NAME_BYTES = 255


def count(
    detector: Detector,
    surveyed: Survey,
    out: Path,
    options: SearchOptions,
    region_of: Callable[[str, Slide], Region],
    usual_diameter: float | None = None,
) -> Predictions:
    """An unreadable image does not stop the rest: its record in the result has a `problem`.

    The tables list each grain once, as if all the images were one sample.

    `region_of` gives a named slide its scale. If that depends on the other images, it may do so
    only through `usual_diameter`, so that a resumed count knows which work still holds.
    """
    detector = _with_thresholds(detector, options.threshold)
    model = [detector.provenance.digest, repr(detector.calibration), repr(detector.scale_settings)]
    settings = json.dumps([VERSION, predictions.FORMAT, *model, repr(options), usual_diameter])
    tasks = [ImageTask.of(name, files, settings) for name, files in surveyed.fields.items()]
    work = out / ".unfinished"
    with output_folder(out, predictions.OUTPUTS) as draft:
        if any(work.glob("*.npz")):
            log.info("Resuming: what an earlier call has searched is kept.")
        Search(detector, region_of, options, work).run(tasks)

        result = _described(detector, out, [task.record for task in tasks], surveyed)
        counted = {task.record.name: task for task in tasks if not task.record.problem}
        coverage = Coverage({name: task.record for name, task in counted.items()}, result.overlaps)

        def boxes_in(name: str) -> Detections:
            """From the disk, so that memory does not grow with the number of images."""
            return detection_files.load(work / f"{counted[name].key}.npz")

        repeats = coverage.repeats({n: Boxes.of(boxes_in(n)) for n in coverage.overlapping})

        def settled(name: str) -> ImageBoxes:
            found = boxes_in(name)
            is_repeat = repeats.get(name, np.full(len(found), name in coverage.within))
            own, others = (found.select(rows).counted() for rows in (~is_repeat, is_repeat))
            return ImageBoxes(own, found.less_likely(), others)

        unnamed = []
        for name, task in counted.items():
            grains, _, others = settled(name)
            task.record.grains, task.record.repeats = len(grains), len(others)
            unnamed.append(grains.embeddings[grains.labels == INDETERMINATE])
        groups = detector.namer.groups(np.concatenate(unnamed)).tolist() if unnamed else []
        result.write_for_review(draft, map(settled, counted), unnamed[0].shape[1] if unnamed else 0)
        result.write(draft, (settled(name).grains for name in counted), groups, coverage.within)

        def hand_over(name: str) -> None:
            if options.qupath:
                path = _shortened(draft / "qupath", f"{name}.geojson")
                detection_files.write_geojson(settled(name).grains, path)
            if (drawn := work / f"{counted[name].key}.jpg").exists():
                plain = name.endswith(".jpg") and name.removesuffix(".jpg") not in counted
                target = _shortened(draft / "pictures", name if plain else f"{name}.jpg")
                target.parent.mkdir(parents=True, exist_ok=True)
                if name in repeats:
                    slide = WholeImage(counted[name].record.image_files.read())
                    draw(slide, settled(name).grains, target, rings_of(coverage.ceded(name)))
                else:
                    shutil.copyfile(drawn, target)

        list(in_threads(hand_over, [name for name in counted if name not in coverage.within]))
    shutil.rmtree(work, ignore_errors=True)
    return result


def _described(
    detector: Detector, folder: Path, images: list[ImageRecord], surveyed: Survey
) -> Predictions:
    for image in (image for image in images if image.name in surveyed.outlines):
        image.outline = list(map(tuple, surveyed.outlines[image.name].round(1).tolist()))
    left_out = [
        LeftOutRecord(
            **file_facts(name, files),
            digest=sampled_digest(files.paths) if same_as else "",
            reason=reason,
            same_as=same_as,
        )
        for name, (files, reason, same_as) in surveyed.left_out.items()
    ]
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
        warnings=list(model.doubts),
        has_embeddings=True,
        inputs=list(map(escaped, surveyed.inputs)),
        root=escaped(surveyed.root),
        images=images,
        left_out=left_out,
        overlaps=[
            Overlap(first=first, second=second, matrix=matrix[:2].round(6).tolist())
            for first, second, matrix in surveyed.overlaps
        ],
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
