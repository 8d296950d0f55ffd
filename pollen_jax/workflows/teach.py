"""The `teach` command."""

import contextlib
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pollen_jax.console import OnceLog, log, tracked
from pollen_jax.data.composing.mixed_slides import on_plain_background
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.data.taxa import IGNORE, with_table
from pollen_jax.detection.detector import Detector
from pollen_jax.detection.judging import GrainEmbeddings
from pollen_jax.detection.loading import load_detector
from pollen_jax.detection.namers.crop import CropNamer
from pollen_jax.detection.scale import scale_of
from pollen_jax.detection.slicer import Region
from pollen_jax.errors import InputError, about, some_of
from pollen_jax.files import new_folder, require_new_folder
from pollen_jax.ops.boxes import sizes
from pollen_jax.review.applying import apply_decisions
from pollen_jax.review.decision_files import DecisionFiles
from pollen_jax.review.loading import load_predictions, reopened
from pollen_jax.runs.checkpoints import Checkpoint
from pollen_jax.runs.folder import BATCH_PICTURE, VIT_FILE, Run
from pollen_jax.runs.membership import StoredSplits, remember_splits
from pollen_jax.structures import INDETERMINATE, Box, LabelledSet, corners
from pollen_jax.training.teaching import LEAST_EXAMPLES, Lesson, with_prototypes
from pollen_jax.workflows.any_data import open_any

MOST_EXAMPLES = 200  # of one taxon. More would hardly move their mean.


class _Examples(NamedTuple):
    """Those of one image."""

    region: Region
    grains: list[Box]


def teach(
    path: Path,
    source: Path,
    options: DataOptions,
    out: Path,
    decisions: Sequence[Path] = (),
    scale: float | None = None,
) -> list[Lesson]:
    """Write a copy of the run at `path` that also knows the examples in `source`."""
    require_new_folder(out)
    run, detector = Run.open(path), load_detector(path).with_scale(scale)
    if not isinstance(namer := detector.namer, CropNamer) or not namer.statistics:
        raise InputError(
            f"{path} cannot be taught: that takes a run with a crop namer, validated with "
            "namer.false_alarms above 0. Train one with `quick` or `best`."
        )
    if not namer.vit:
        log.warning(
            f"{path} has no frozen features (namer.features), so it may often miss a new taxon. "
            "Check the new run's first counts on the review page."
        )
    parts, names, largest, doubts = [], [], run.info.largest_grain, OnceLog()
    with _examples(run, detector, source, options, decisions) as (examples, data):
        for region, grains in examples:
            if data.labels_from != "pictures":  # The size of a picture says nothing.
                doubts.warn(f"An image's scale is in doubt. {w}" for w in region.scale.warnings)
            parts.append(namer.embeddings(region, corners(grains)))
            names += [box.taxon for box in grains]
            longest = sizes(corners(grains)).max() / region.scale.factor
            largest = max(largest, round(float(longest), 1))
    kept = np.isin(names, _learnable(Counter(names), run))
    labels = [name for name, is_kept in zip(names, kept, strict=True) if is_kept]
    embeddings = GrainEmbeddings.concatenated(parts).at(kept)
    statistics, taxa, lessons = with_prototypes(
        namer.statistics, run.info.taxa, embeddings, labels, detector.calibration
    )
    _warn_of_sizes(lessons, run)

    checkpoint = run.checkpoint()
    validation = checkpoint.validation and checkpoint.validation.model_copy(
        update={"expected_error": None}
    )
    relabelling = run.info.relabelling
    if relabelling.table:
        own_names = {lesson.taxon: lesson.taxon for lesson in lessons if lesson.is_new}
        relabelling = replace(relabelling, table=relabelling.table | own_names)
    facts = {
        "relabelling": relabelling,
        "taxa": taxa,
        "taught": dict(Counter(run.info.taught) + Counter(labels)),
        "largest_grain": min(largest, 2 * run.info.largest_grain),
        "best": validation,
    }
    with new_folder(out) as draft:
        new = Run(draft, run.config, run.info.model_copy(update=facts))
        new.write()
        weights = checkpoint.arrays["weights"] | statistics
        new.checkpoints("best").save(
            Checkpoint(checkpoint.step, {"weights": weights}, validation, checkpoint.log_var)
        )
        remember_splits(data, draft, StoredSplits.of([path]))
        for name in (
            name for name in (VIT_FILE, BATCH_PICTURE, "metrics.jsonl") if (path / name).exists()
        ):
            shutil.copyfile(path / name, draft / name)
    return lessons


@contextlib.contextmanager
def _examples(
    run: Run, detector: Detector, source: Path, options: DataOptions, decisions: Sequence[Path]
) -> Iterator[tuple[Iterator[_Examples], LabelledSet]]:
    """The grains to learn, and the images that a later score must count as training images."""
    if decisions:
        yield _decided(detector, source, decisions), LabelledSet((), ())
        return
    if (source / "predictions.json").is_file():
        raise InputError(
            f"{source} holds a model's predictions. Name its grains on the review page, and pass "
            "the file that it saves with --decisions."
        )
    problems = Problems()
    with open_any(source, options, problems) as data:
        problems.settle()
        if not data.relabelling.table:  # A class that the run left out may be the one to learn.
            table = run.info.relabelling.table
            data = with_table(data, {name: to for name, to in table.items() if to != IGNORE})
        if held := len(data.part("test").images):
            log.info(f"The {held} images of the test split are kept back, for `evaluate`.")
        learnt = [replace(image, split="train") for image in data.images if image.split != "test"]
        data = replace(data, images=tuple(learnt))
        images = data.sample_of_grains(MOST_EXAMPLES, seed=0)
        images = on_plain_background(images) if data.labels_from == "pictures" else images
        regions = tracked(detector.regions_of(images), len(images), "Describing grains")
        pairs = zip(regions, images, strict=True)
        yield (_Examples(region, image.grains) for region, image in pairs), data


def _decided(detector: Detector, folder: Path, files: Sequence[Path]) -> Iterator[_Examples]:
    """Only what a person has named, confirmed or added. The model's own names teach nothing."""
    predictions, images, review_set, _ = load_predictions(folder)
    named = [g for g in apply_decisions(review_set, DecisionFiles(files)).grains if g.is_settled]
    by_image: dict[str, list[Box]] = {}
    taken: Counter[str] = Counter()
    for index in np.random.default_rng(0).permutation(len(named)):
        name, (x1, y1, x2, y2), taxon, *_ = named[index]
        if taken[taxon] < MOST_EXAMPLES and min(x2 - x1, y2 - y1) > 1:
            taken[taxon] += 1
            by_image.setdefault(name, []).append(Box(x1, y1, x2, y2, taxon))
    for image in (image for image in images if image.name in by_image):
        # The scale of `find` is relative to its own finder, and says nothing about this run.
        counted_at = image.scale if predictions.run else None
        with about(image.name):  # Its record has the microns a pixel that the count settled on.
            scale = scale_of(image, detector.scale_settings, assumed=counted_at)
        yield _Examples(Region(reopened(image), scale), by_image[image.name])


def _learnable(counts: Counter[str], run: Run) -> list[str]:
    del counts[INDETERMINATE]
    spellings = {taxon.casefold(): taxon for taxon in run.info.taxa}
    for taxon in (taxon for taxon in counts if taxon not in run.info.taxa):
        if known := spellings.get(taxon.casefold()):
            raise InputError(
                f"'{taxon}' differs only by case from the run's '{known}'. Give it that name, or "
                "one of its own."
            )
    few = [f"{taxon} ({count})" for taxon, count in counts.items() if count < LEAST_EXAMPLES]
    cause = f"A taxon needs {LEAST_EXAMPLES} examples or more, and ten are better."
    if len(few) == len(counts):
        raise InputError(
            f"There is too little to learn from: {some_of(few) or 'no grain'}. {cause}"
        )
    if few:
        log.warning(f"Not learnt: {', '.join(few)}. {cause}")
    return [taxon for taxon, count in counts.items() if count >= LEAST_EXAMPLES]


def _warn_of_sizes(lessons: list[Lesson], run: Run) -> None:
    for lesson in lessons:
        width = lesson.relative_size * run.info.grain_size
        if not run.info.grain_size / 4 < width < 1.2 * run.info.largest_grain:
            log.warning(
                f"The grains of {lesson.taxon} are {width:.0f} pixels wide, far from the "
                f"{run.info.grain_size:.0f} that are usual in this run, which may not find them. "
                "If their magnification is another, give --scale. If not, train anew with them."
            )
