"""The `audit` command: suspects as a table, as pictures and on the review page."""

import functools
import itertools
from dataclasses import replace
from pathlib import Path

from PIL import Image

from pollen_jax.data.images.slides import WholeImage
from pollen_jax.data.labels.writer import write_set
from pollen_jax.data.options import DataOptions
from pollen_jax.drawing import cut_out
from pollen_jax.evaluation.scoring import check_names
from pollen_jax.files import output_folder, write_csv
from pollen_jax.inference.detector import Detector
from pollen_jax.review.decisions import Decisions, Item, check_added, decided, read_decisions
from pollen_jax.review.offline_page import Shown, Summary, write_page
from pollen_jax.review.suspects import Suspect, find_suspects
from pollen_jax.structures import INDETERMINATE, Box, LabelledImage, LabelledSet
from pollen_jax.workflows.evaluate import open_for_run

_OUTPUTS = ("suspects.csv", "pictures", "review.html", "labels")
_HEADER = (
    *(
        "image",
        "x1",
        "y1",
        "x2",
        "y2",
        "label",
        "suggested",
        "reason",
        "suspicion",
        "picture",
        "origin",
    ),
    *("suggested_x1", "suggested_y1", "suggested_x2", "suggested_y2"),
)


def audit(
    run: Path,
    source: Path,
    options: DataOptions,
    split: str,
    out: Path,
    scale: float | None = None,
    decisions_file: Path | None = None,
) -> list[Suspect]:
    detector = Detector.from_run(run)
    with (
        output_folder(out, _OUTPUTS) as draft,
        open_for_run(run, detector.info.relabelling, source, options, split) as data,
    ):
        check_names(data, detector.taxa, f"The run {run}")
        suspects = find_suspects(detector, data, scale)
        _write_table(suspects, data, draft)

        suspected = {suspect.image for suspect in suspects}
        images = [image for image in data.images if image.name in suspected]
        items, flagged = _items(images, suspects)
        decisions = read_decisions(decisions_file, [image.name for image in images], items)
        check_added(decisions, {image.name: image.size for image in images}, decisions_file)
        facts = [
            ("Model", f"{run.resolve().name}, step {detector.notes['step']}"),
            (
                "Labels",
                f"{source.resolve().name}: {len(suspects)} suspects in {len(images)} of "
                f"{len(data.images)} images",
            ),
            (
                "To mend a box",
                "reject it, and confirm the dashed one in its slide or draw your own",
            ),
        ]
        summary = Summary(
            "Labels to look at again",
            facts,
            apply_with="pollen-jax audit … --decisions decisions.json",
        )
        shown = [Shown(i.name, (0, 0, *i.size), functools.partial(_opened, i)) for i in images]
        write_page(
            draft / "review.html",
            summary,
            shown,
            items,
            decisions,
            dict.fromkeys(data.taxa, "sum"),
            flagged,
        )
        if decisions_file:
            write_set(_corrected(data, suspected, items, decisions), "coco", draft / "labels")
    return suspects


def _opened(image: LabelledImage) -> WholeImage:
    return WholeImage(image.picture.read())


def _write_table(suspects: list[Suspect], data: LabelledSet, folder: Path) -> None:
    images, rows = {image.name: image for image in data.images}, {}
    (folder / "pictures").mkdir()
    by_image = sorted(enumerate(suspects, start=1), key=lambda pair: pair[1].image)
    for name, own in itertools.groupby(by_image, lambda pair: pair[1].image):
        pixels = images[name].picture.read()
        for rank, suspect in own:
            picture = f"pictures/{rank:04d}.jpg"
            Image.fromarray(cut_out(pixels, suspect.box)).save(folder / picture, quality=90)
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


def _items(images: list[LabelledImage], suspects: list[Suspect]) -> tuple[list[Item], list[int]]:
    """Every label of these images, and every suggested box; and which of them are the suspects."""
    labels = [(image.name, box) for image in images for box in image.grains]
    items = [Item(name, box[:4], box.taxon, 1.0) for name, box in labels]
    ids, flagged = {label: id_ for id_, label in enumerate(labels)}, []
    for suspect in suspects:
        if suspect.suggested_box:
            note = (
                "suggested box"
                if suspect.label
                else f"{suspect.reason}: it looks like {suspect.suggested}"
            )
            items.append(
                Item(suspect.image, suspect.suggested_box, None, 0.0, suspect.suggested, note)
            )
        if suspect.label:
            id_, other = ids[suspect.image, suspect.label], suspect.suggested != suspect.label.taxon
            looks = f", but looks like {suspect.suggested}" if other and suspect.suggested else ""
            note = f"{suspect.reason}: labelled {suspect.label.taxon}{looks}"
            items[id_] = items[id_]._replace(
                suggestion=suspect.suggested if other else "", note=note
            )
        flagged.append(id_ if suspect.label else len(items) - 1)
    return items, flagged


def _corrected(
    data: LabelledSet, reviewed: set[str], items: list[Item], decisions: Decisions
) -> LabelledSet:
    boxes = {
        i.name: [b for b in i.boxes if b.role != "grain" or i.name not in reviewed]
        for i in data.images
    }
    for grain in decided(items, decisions):
        box = Box(*grain.box, grain.taxon)
        boxes[grain.image].append(
            box._replace(role="difficult") if grain.taxon == INDETERMINATE else box
        )
    return replace(data, images=tuple(replace(i, boxes=tuple(boxes[i.name])) for i in data.images))
