"""The `teach` command."""

import contextlib
import math
import posixpath
import shutil
import statistics
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pollen_jax.console import OnceLog, log, tracked
from pollen_jax.counting.records import ImageRecord
from pollen_jax.data.checks import checked
from pollen_jax.data.composing.mixed_slides import on_plain_background
from pollen_jax.data.images.slides import WHOLE_PIXELS
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.data.taxa import IGNORE, with_table
from pollen_jax.detection.detector import Detector
from pollen_jax.detection.general_finder import write_general_run
from pollen_jax.detection.loading import load_detector
from pollen_jax.detection.scale import scale_of
from pollen_jax.detection.slicer import Region
from pollen_jax.detection.taught import USUAL_SCORE, Examples
from pollen_jax.errors import InputError, about, some_of
from pollen_jax.files import escaped, new_folder, require_new_folder
from pollen_jax.ops.boxes import area, sizes
from pollen_jax.review.loading import LoadedPredictions, reopened, unchanged_files
from pollen_jax.review.outcome import Grain
from pollen_jax.review.session import Reviews, ReviewSession, reviewed
from pollen_jax.runs.checkpoints import Checkpoint
from pollen_jax.runs.folder import BATCH_PICTURE, VIT_FILE, Run
from pollen_jax.runs.membership import StoredSplits, remember_splits
from pollen_jax.runs.records import Setup
from pollen_jax.structures import INDETERMINATE, NO_GRAIN, Floats, LabelledImage, LabelledSet
from pollen_jax.training import teaching
from pollen_jax.training.teaching import LEAST_EXAMPLES, Example, Lesson
from pollen_jax.version import software
from pollen_jax.workflows.any_data import open_any

GENERAL = Path("general")  # in place of a run, the general finder
MOST_EXAMPLES = 200  # of one taxon, from one call


class _Source(NamedTuple):
    by_image: list[list[Example]]
    regions: Iterator[Region | None]  # for each of those, or None if the image is gone
    data: LabelledSet  # the images that a later score must count as training images


def teach(
    path: Path,
    source: Path | Reviews,
    options: DataOptions,
    out: Path,
    decisions: Sequence[Path] = (),
    scale: float | None = None,
) -> list[Lesson]:
    """Write a copy of the run at `path` that also knows the examples in `source`."""
    require_new_folder(out)
    if decisions and isinstance(source, Path):
        source = reviewed(source, decisions)
    if isinstance(source, Path) and (source / "predictions.json").is_file():
        raise InputError(
            f"{source} holds a model's predictions. Name its grains on the review page, and pass "
            "the file that it saves with --decisions."
        )
    if path != GENERAL or (path / "run.json").exists():
        return _teach(Run.open(path), source, options, out, scale)
    if scale is not None:
        raise InputError("The general finder takes its scale from the examples. Leave out --scale.")
    with tempfile.TemporaryDirectory() as folder:
        _start_from_general_finder(Path(folder), source, options)
        return _teach(Run.open(Path(folder)), source, options, out, None)


def _teach(
    run: Run, source: Path | Reviews, options: DataOptions, out: Path, scale: float | None
) -> list[Lesson]:
    detector = load_detector(run.path).with_scale(scale)
    if not detector.namer.can_be_taught:
        raise InputError(
            f"{run.path} cannot be taught: its RetinaNet names the grains itself. Train a run "
            "with `quick` or `best`, or teach `general`."
        )
    if not run.info.has_vit:
        log.warning(
            f"{run.path} has no frozen features (namer.features), so it may often miss a new "
            "taxon. Check the new run's first counts on the review page."
        )
    parts, widths, doubts = [], dict[str, list[float]](), OnceLog()
    largest = run.info.largest_grain
    with contextlib.ExitStack() as stack:
        by_image, regions, data = (
            _decided(detector, source)
            if isinstance(source, dict)
            else stack.enter_context(_labelled(run, detector, source, options))
        )
        totals = _learnable(Counter(each.name for own in by_image for each in own), run)
        taxa = (*run.info.taxa, *sorted(totals.keys() - {NO_GRAIN, *run.info.taxa}))
        regions = tracked(regions, len(by_image), "Describing grains")
        for region, own in zip(regions, by_image, strict=True):
            if own := [each for each in own if each.name in totals]:
                parts.append(teaching.described(detector, region, own, taxa, totals))
            if not region:
                continue
            if data.labels_from != "pictures":  # The size of a picture says nothing.
                doubts.warn(f"An image's scale is in doubt. {w}" for w in region.scale.warnings)
            for box, name, *_ in (each for each in own if each.name != NO_GRAIN):
                widths.setdefault(name, []).append(float(area(box) ** 0.5 / region.scale.factor))
                largest = max(largest, round(float(sizes(box).max() / region.scale.factor), 1))
    taught, lessons = teaching.with_examples(detector, taxa, Examples.concatenated(parts))
    kept = teaching.kept_examples(taught)
    _warn_of_sizes(widths, run)
    if not detector.namer.statistics and (unshown := sorted({*detector.namer.taxa} - {*kept})):
        log.warning(
            f"{run.path} was not validated, and so remembers no grain of {some_of(unshown)}. Teach "
            "examples of those too, or their grains may get the taught names."
        )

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
        "rejected": kept.pop(NO_GRAIN, 0),
        "taught": dict(kept),
        "largest_grain": min(largest, 2 * run.info.largest_grain),
        "best": validation,
    }
    with new_folder(out) as draft:
        new = Run(draft, run.config, run.info.model_copy(update=facts))
        is_first = run.config.namer_kind == "frozen" and not run.info.taxa  # from `general`
        new.info.record(Setup(**software(), precision=run.info.precision), is_first)
        new.write()
        weights = detector.namer.inputs.weights | taught.arrays()
        new.checkpoints("best").save(
            Checkpoint(checkpoint.step, {"weights": weights}, validation, checkpoint.log_var)
        )
        remember_splits(data, draft, StoredSplits.of([run.path]))
        for name in (VIT_FILE, BATCH_PICTURE, "metrics.jsonl"):
            if (run.path / name).exists():
                shutil.copyfile(run.path / name, draft / name)
    return lessons


def _start_from_general_finder(path: Path, source: Path | Reviews, options: DataOptions) -> None:
    """At the scale of the examples' images, or of most of them."""
    if isinstance(source, dict):
        images = [
            (image.diameter or review.review_set.typical_width, image.microns_per_pixel, image.size)
            for review in source.values()
            for image in review.loaded.images
        ]
    else:
        with open_any(source, options, Problems()) as data:
            images = [
                (area(np.array(box[:4])) ** 0.5, image.microns_per_pixel, image.size)
                for image in data.images
                for box in image.grains
            ]
    if not images:
        raise InputError("There is too little to learn from: the examples have no grain.")
    microns = statistics.mode(image[1] or None for image in images)
    diameter = float(np.median([image[0] for image in images if (image[1] or None) == microns]))
    has_fields = isinstance(source, dict) or data.labels_from != "pictures"
    write_general_run(path, diameter, [image[2] for image in images if has_fields], microns)


@contextlib.contextmanager
def _labelled(
    run: Run, detector: Detector, source: Path, options: DataOptions
) -> Iterator[_Source]:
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
        by_image = [
            [Example(np.array(b[:4], float), b.taxon, USUAL_SCORE, i.digest) for b in i.grains]
            for i in images
        ]
        yield _Source(by_image, detector.regions_of(images), data)


def _decided(detector: Detector, reviews: Reviews) -> _Source:
    """Only what a person has named, confirmed, added or rejected. A model's names teach nothing."""
    records = {(key, i.name): i for key, review in reviews.items() for i in review.loaded.images}
    gone = {place for place, image in records.items() if not _is_in_place(image)}
    decided = [(key, grain) for key, review in reviews.items() for grain in _settled(review)]
    shuffled = [decided[index] for index in np.random.default_rng(0).permutation(len(decided))]
    by_image: dict[tuple[str, str], list[Example]] = {}
    taken, lost = Counter[str](), Counter[str]()
    for key, (name, edges, taxon, number, *_) in sorted(shuffled, key=lambda p: not p[1].is_seen):
        loaded, place = reviews[key].loaded, (key, name)
        stored = _stored(detector, loaded, number) if place in gone else None
        if place in gone and not stored:
            lost[posixpath.join(*place)] += 1
        elif taken[taxon] < MOST_EXAMPLES and sizes(box := np.array(edges)).min() > 1:
            taken[taxon] += 1
            score = USUAL_SCORE if number is None else loaded.detections.objectness[number]
            source = records[place].digest or name
            by_image.setdefault(place, []).append(Example(box, taxon, score, source, stored))
    if lost:
        log.warning(
            f"{lost.total()} grains are not learnt, since their images are gone or have changed: "
            f"{some_of(sorted(lost))}."
        )
    places = [place for place in records if place in by_image]

    def region_of(key: str, name: str) -> Region:
        # Its scale is relative to the model that counted it, and that of `find` to the finder.
        image = records[key, name]
        counted_at = image.scale if reviews[key].loaded.predictions.run else None
        with about(name):  # Its record has the microns a pixel that the count settled on.
            scale = scale_of(image, detector.scale_settings, assumed=counted_at)
        return Region(reopened(image), scale)

    return _Source(
        [by_image[place] for place in places],
        (None if place in gone else region_of(*place) for place in places),
        _as_learnt({posixpath.join(*p): records[p] for p in places if p not in gone}),
    )


def _settled(review: ReviewSession) -> list[Grain]:
    """With the rejected boxes, as grains of NO_GRAIN."""
    outcome, items = review.outcome, review.review_set.items
    rejected = [
        Grain(items[number].image, answer.box, NO_GRAIN, number, answer.is_settled, answer.is_seen)
        for number, answer in outcome.answers.items()
        if not answer.taxon
    ]
    return [grain for grain in (*outcome.grains, *rejected) if grain.is_settled]


def _as_learnt(images: dict[str, ImageRecord]) -> LabelledSet:
    """So that the run is never scored on them. A whole slide is no image of a labelled set."""
    fields = {name: i for name, i in images.items() if math.prod(i.size) <= WHOLE_PIXELS}
    learnt = tuple(LabelledImage(name, i.image_files, split="train") for name, i in fields.items())
    data = checked(LabelledSet(learnt, ()), Problems())
    return replace(data, images=tuple(image for image in data.images if image.digest))


def _is_in_place(image: ImageRecord) -> bool:
    try:
        unchanged_files(image)
    except (InputError, OSError):
        return False
    return True


def _stored(
    detector: Detector, loaded: LoadedPredictions, number: int | None
) -> tuple[Floats, Floats] | None:
    """What the count has kept of an item, if this detector's namer would say the same of it."""
    counted_by, trained = loaded.predictions.run, len(detector.namer.taxa)
    is_same = counted_by == escaped(detector.provenance.run) or not (counted_by or trained)
    if number is None or not is_same or loaded.stored_embeddings is None:
        return None
    shares = loaded.detections.probabilities[number, :trained] + 1e-4
    return loaded.stored_embeddings[number].astype(np.float32), shares / shares.sum()


def _learnable(counts: Counter[str], run: Run) -> Counter[str]:
    del counts[INDETERMINATE]
    new = [taxon for taxon in counts if taxon not in (NO_GRAIN, *run.info.taxa)]
    spellings = {taxon.casefold(): taxon for taxon in run.info.taxa}
    for taxon in new:
        if known := spellings.get(taxon.casefold()):
            raise InputError(
                f"'{taxon}' differs only by case from the run's '{known}'. Give it that name, or "
                "one of its own."
            )
    few = [f"{taxon} ({counts.pop(taxon)})" for taxon in new if counts[taxon] < LEAST_EXAMPLES]
    cause = f"A new taxon needs {LEAST_EXAMPLES} examples or more, and ten are better."
    if not counts or not (run.info.taxa or counts.keys() - {NO_GRAIN}):
        raise InputError(
            f"There is too little to learn from: {some_of(few) or 'no grain'}. {cause}"
        )
    if few:
        log.warning(f"Not learnt: {', '.join(few)}. {cause}")
    return counts


def _warn_of_sizes(widths: dict[str, list[float]], run: Run) -> None:
    for taxon, own in widths.items():
        if not run.info.grain_size / 4 < (width := np.median(own)) < 1.2 * run.info.largest_grain:
            log.warning(
                f"The grains of {taxon} are {width:.0f} pixels wide, far from the "
                f"{run.info.grain_size:.0f} that are usual in this run, which may not find them. "
                "If their magnification is another, give --scale. If not, train anew with them."
            )
