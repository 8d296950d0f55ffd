"""The `audit` command: suspects as a table, as pictures and on the review page."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from PIL import Image

from pollen_jax.console import log
from pollen_jax.data.images.frames import ImageFiles
from pollen_jax.data.images.slides import WholeImage
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.detection.loading import load_detector
from pollen_jax.drawing import cut_out, save_jpeg
from pollen_jax.errors import some_of
from pollen_jax.evaluation.scoring import check_names, scored_part
from pollen_jax.files import lies_in, output_folder, unused, write_csv
from pollen_jax.review.applying import LABELS, apply_decisions, save_applied, write_labels
from pollen_jax.review.corrections import corrected
from pollen_jax.review.decision_files import DecisionFiles
from pollen_jax.review.offline_page import write_page
from pollen_jax.review.page_data import PageContext
from pollen_jax.review.review_set import Item, ReviewImage, ReviewSet
from pollen_jax.review.suspects import Suspect, find_suspects
from pollen_jax.runs.folder import Run
from pollen_jax.runs.membership import StoredSplits, with_remembered_splits
from pollen_jax.structures import LabelledImage, LabelledSet
from pollen_jax.workflows.any_data import open_any
from pollen_jax.workflows.held_out import open_as_run_names

APPLIED = "applied_corrections.json"
_OUTPUTS = ("suspects.csv", "pictures", "review.html", APPLIED)
_HEADER = (
    *("image", "x1", "y1", "x2", "y2", "label", "suggested", "reason"),
    *("suspicion", "picture", "origin"),
    *("suggested_x1", "suggested_y1", "suggested_x2", "suggested_y2"),
)


def audit(
    run: Path,
    source: Path,
    options: DataOptions,
    split: str,
    out: Path,
    scale: float | None = None,
    decisions: Sequence[Path] = (),
) -> list[Suspect]:
    detector = load_detector(run).with_scale(scale)
    labels = unused(out / LABELS) if lies_in(source, out / LABELS) else out / LABELS
    outputs = (*_OUTPUTS, labels.name) if decisions else _OUTPUTS
    with (
        output_folder(out, outputs, source) as draft,
        open_as_run_names([Run.open(run)], source, options) as whole,
    ):
        files = DecisionFiles(decisions, [out / APPLIED])
        data = scored_part(with_remembered_splits(whole, StoredSplits.of([run]), split), split)
        check_names(data, detector.taxa, f"The run {run}")
        suspects = find_suspects(detector, data)
        _write_table(suspects, data, draft)

        suspected = {suspect.image for suspect in suspects}
        decided = files.image_digests()
        images = [i for i in whole.images if i.name in suspected or i.digest in decided]
        review_set = ReviewSet(
            list(map(_review_image, images)), _items(images, suspects), is_audit=True
        )
        outcome = apply_decisions(review_set, files)
        save_applied(outcome, draft / APPLIED)
        found = f"{len(suspects)} suspects in {len(suspected)} of {len(data.images)} images"
        context = PageContext(
            "Labels to look at again",
            "pollen-jax audit … --decisions decisions.json",
            dict.fromkeys(data.taxa, "sum"),
            facts=[
                ("Model", f"{run.resolve().name}, step {detector.provenance.step}"),
                ("Labels", f"{source.resolve().name}: {found}"),
            ],
        )
        write_page(draft / "review.html", review_set, outcome, context)
        if outcome.disputed:
            log.warning(
                f"Decisions conflict in {some_of(list(outcome.disputed))}, and the later ones "
                "stand. Choose between them on the review page."
            )
        if decisions:
            # Read anew, without the run's taxon table, subset and splits.
            with open_any(source, replace(options, taxa=None, subset=None), Problems()) as own:
                write_labels(corrected(own, review_set, outcome), draft / labels.name, labels)
    return suspects


def _review_image(image: LabelledImage) -> ReviewImage:
    planes = image.picture.plane_count() if isinstance(image.picture, ImageFiles) else 1
    opened = functools.partial(_opened, image)
    return ReviewImage(image.name, image.digest, image.size, (0, 0, *image.size), opened, planes)


def _opened(image: LabelledImage, plane: int | None) -> WholeImage:
    picture = image.picture
    return WholeImage(picture.read(plane) if isinstance(picture, ImageFiles) else picture.read())


def _write_table(suspects: list[Suspect], data: LabelledSet, folder: Path) -> None:
    images, rows = {image.name: image for image in data.images}, {}
    (folder / "pictures").mkdir()
    by_image = sorted(enumerate(suspects, start=1), key=lambda pair: pair[1].image)
    for name, own in itertools.groupby(by_image, lambda pair: pair[1].image):
        pixels = images[name].picture.read()
        for rank, suspect in own:
            picture = f"pictures/{rank:04d}.jpg"
            save_jpeg(Image.fromarray(cut_out(pixels, suspect.box)), folder / picture)
            taxon, origin = (
                (suspect.label.taxon, suspect.label.origin) if suspect.label else ("", "")
            )
            verdict = (taxon, suspect.suggested, suspect.reason, round(suspect.suspicion, 3))
            rows[rank] = (
                name,
                *suspect.box,
                *verdict,
                picture,
                origin,
                *(suspect.suggested_box or [""] * 4),
            )
    write_csv(folder / "suspects.csv", [_HEADER, *(rows[rank] for rank in sorted(rows))])


def _items(images: list[LabelledImage], suspects: list[Suspect]) -> list[Item]:
    """Every label of these images, and then every missed grain."""
    labels = [(image.name, box) for image in images for box in image.grains]
    items = [Item(name, box[:4], box.taxon, 1.0) for name, box in labels]
    numbers = {label: number for number, label in enumerate(labels)}
    for rank, suspect in enumerate(suspects):
        if suspect.label:
            number = numbers[suspect.image, suspect.label]
        else:
            number = len(items)
            items.append(Item(suspect.image, suspect.box, None, 1.0))
        items[number] = items[number]._replace(
            score=rank / len(suspects),
            suggestion=suspect.suggested,
            reason=suspect.reason,
            suggested_box=suspect.suggested_box,
        )
    return items
