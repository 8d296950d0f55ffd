"""The `report` command."""

import functools
from collections import Counter
from pathlib import Path
from typing import Any

from pollen_jax.console import log
from pollen_jax.data.images.frames import ImageFiles
from pollen_jax.data.labels.writer import write_set
from pollen_jax.errors import InputError, some_of
from pollen_jax.files import output_folder
from pollen_jax.inference.predictions import ImageRecord, Predictions
from pollen_jax.reports import figures
from pollen_jax.reports.cautions import Caution, about_model, about_samples, taxon_errors
from pollen_jax.reports.options import ReportOptions
from pollen_jax.reports.sheets import by_folder, read_roles, read_samples
from pollen_jax.reports.spreadsheets import write_guarded_csv, write_workbook
from pollen_jax.reports.summary import (
    facts_of,
    images_table,
    readable,
    readable_errors,
    validation_table,
)
from pollen_jax.reports.tallies import KINDS, Line, Table, Tally, with_cautions
from pollen_jax.review.counted import read_counted, reopened
from pollen_jax.review.decisions import Added, Decisions, decided
from pollen_jax.review.offline_page import Shown, Summary, write_page
from pollen_jax.structures import INDETERMINATE, Box, LabelledImage, LabelledSet

_OUTPUTS = (
    "report.csv",
    "matrix.csv",
    "about.csv",
    "report.xlsx",
    "figure.png",
    "review.html",
    "labels",
)
_TITLES = {
    "counts": "Pollen counts",
    "air": "Airborne pollen",
    "honey": "Pollen in honey",
    "sediment": "Pollen in sediment",
}


def report(folder: Path, out: Path, options: ReportOptions) -> list[Line]:
    predictions, images, items, decisions = read_counted(folder, options.decisions)
    grains = decided(items, decisions)
    tally = _tally(predictions, grains, options)
    lines = KINDS[options.kind](tally)
    lines = with_cautions(lines, tally.cautions, taxon_errors(predictions))
    for caution in tally.cautions:
        log.warning(str(caution))

    facts = facts_of(predictions, decisions, items)
    warnings = [str(caution) for caution in tally.cautions]
    about = Table(
        "about", [["what", "value"], *map(list, facts), *(["Warning", w] for w in warnings)]
    )
    table = Table("report", [list(lines[0]), *(list(line.values()) for line in lines)])
    tables = [table, tally.matrix(tally.sheet.samples), about]
    details = [validation_table(predictions), images_table(predictions, tally.sheet.samples)]
    with output_folder(out, _OUTPUTS) as draft:
        for each in tables:
            write_guarded_csv(draft / f"{each.name}.csv", each.rows)
        write_workbook(draft / "report.xlsx", [*tables, *details])
        doubted = {caution.sample for caution in tally.cautions if caution.sample}
        depth_unit = tally.sheet.units.get("depth", "")
        figures.draw(options.kind, lines, draft / "figure.png", depth_unit, doubted)
        if decisions.checked_images:
            _write_labels(images, grains, decisions, draft / "labels")
        if options.page:
            command = "pollen-jax report … --decisions decisions.json"
            summary = Summary(
                _TITLES[options.kind],
                facts,
                warnings,
                draft / "figure.png",
                readable(lines),
                command,
                readable_errors(predictions),
            )
            shown = [
                Shown(image.name, image.region, functools.partial(reopened, image), image.warnings)
                for image in images
            ]
            write_page(draft / "review.html", summary, shown, items, decisions, tally.roles)
    return lines


def _tally(predictions: Predictions, grains: list[Added], options: ReportOptions) -> Tally:
    names = [image.name for image in predictions.images]
    sheet = (
        read_samples(options.samples, names, options.encoding, options.kind)
        if options.samples
        else by_folder(names)
    )
    if all("depth" in sample.quantities for sample in sheet.samples):
        sheet.samples.sort(key=lambda sample: sample.quantities["depth"])
    owners = {image: sample.name for sample in sheet.samples for image in sample.images}
    counts: dict[str, Counter[str]] = {sample.name: Counter() for sample in sheet.samples}
    for grain in grains:
        if grain.image in owners:
            counts[owners[grain.image]][grain.taxon] += 1

    taxa = [
        *sorted({*predictions.taxa, *(grain.taxon for grain in grains)} - {INDETERMINATE}),
        INDETERMINATE,
    ]
    given = read_roles(options.taxa, taxa, options.encoding) if options.taxa else {}
    roles = {taxon: given.get(taxon, "sum") for taxon in taxa}
    failed = {image.name for image in predictions.images if image.problem}
    cautions = [*about_model(predictions), *about_samples(predictions, sheet.samples, counts)]
    if unassigned := [name for name in names if name not in owners]:
        cautions.append(
            Caution(
                f"{len(unassigned)} images are in no sample, and are left out: "
                f"{some_of(unassigned)}."
            )
        )
    # What touches the whole model comes first, then each sample's own, then each taxon's.
    cautions.sort(key=lambda caution: (caution.taxon is not None, caution.sample is not None))
    return Tally(sheet, counts, roles, failed, cautions)


def _write_labels(
    images: list[ImageRecord], grains: list[Added], decisions: Decisions, folder: Path
) -> None:
    """As COCO, which can mark an indeterminate grain as neither a taxon nor background."""
    boxes: dict[str, list[Box]] = {name: [] for name in decisions.checked_images}
    for grain in grains:
        role: Any = "difficult" if grain.taxon == INDETERMINATE else "grain"
        boxes.get(grain.image, []).append(Box(*grain.box, grain.taxon, role))
    labelled = []
    for image in (image for image in images if image.name in boxes):
        files = ImageFiles(tuple(map(Path, image.files)))
        try:
            if image.region != (0, 0, *image.size) or files.size() != image.size:
                raise InputError("only a region of it was counted, or it has changed.")
        except InputError as error:
            log.warning(f"{image.name} is left out of the labels: {error}")
            continue
        labelled.append(LabelledImage(image.name, files, tuple(boxes[image.name]), size=image.size))
    if labelled:
        taxa = sorted({box.taxon for image in labelled for box in image.grains})
        write_set(LabelledSet(tuple(labelled), tuple(taxa)), "coco", folder)
