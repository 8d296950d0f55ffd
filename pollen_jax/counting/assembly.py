"""From each searched image to the files of a count, which list each grain once."""

import hashlib
import shutil
from pathlib import Path

import numpy as np

from pollen_jax.counting import detection_files
from pollen_jax.counting.coverage import Boxes, Coverage, rings_of
from pollen_jax.counting.options import SearchOptions
from pollen_jax.counting.predictions import ImageBoxes, Predictions
from pollen_jax.counting.records import ImageRecord, LeftOutRecord, Overlap, file_facts
from pollen_jax.counting.search import ImageTask, draw
from pollen_jax.counting.workspace import Workspace
from pollen_jax.data.fields.survey import Survey
from pollen_jax.data.images.slides import WholeImage
from pollen_jax.detection.detector import Detector
from pollen_jax.detections import Detections
from pollen_jax.files import escaped, sampled_digest
from pollen_jax.structures import INDETERMINATE
from pollen_jax.threads import in_threads

MAX_NAME_BYTES = 255


def assemble(
    detector: Detector,
    surveyed: Survey,
    tasks: list[ImageTask],
    options: SearchOptions,
    work: Workspace,
    draft: Path,
) -> Predictions:
    """Write into `draft` what the settled `tasks` have left in `work`."""
    result = _described(detector, work, [task.record for task in tasks], surveyed)
    counted = {task.record.name: task for task in tasks if not task.record.problem}
    coverage = Coverage({name: task.record for name, task in counted.items()}, result.overlaps)

    def boxes_in(name: str) -> Detections:
        """From the disk, so that memory does not grow with the number of images."""
        return detection_files.load(work.boxes_file(counted[name].key))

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
        if (drawn := work.picture_file(counted[name].key)).exists():
            plain = name.endswith(".jpg") and name.removesuffix(".jpg") not in counted
            target = _shortened(draft / "pictures", name if plain else f"{name}.jpg")
            target.parent.mkdir(parents=True, exist_ok=True)
            if name in repeats:
                slide = WholeImage(counted[name].record.image_files.read())
                draw(slide, settled(name).grains, target, rings_of(coverage.ceded(name)))
            else:
                shutil.copyfile(drawn, target)

    list(in_threads(hand_over, [name for name in counted if name not in coverage.within]))
    return result


def _described(
    detector: Detector, work: Workspace, images: list[ImageRecord], surveyed: Survey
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
        folder=escaped(work.out.resolve()),
        key=work.key,
        run=escaped(model.run),
        step=model.step,
        model_digest=model.digest,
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
