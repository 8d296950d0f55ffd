"""The `report` command."""

import functools
from collections import Counter
from pathlib import Path
from typing import Any

from pollen_jax.console import log
from pollen_jax.data.labels.writer import write_set
from pollen_jax.errors import InputError, some_of
from pollen_jax.files import output_folder
from pollen_jax.inference.predictions import ImageRecord, Predictions
from pollen_jax.reports import figures, summary
from pollen_jax.reports.agreement import Agreement
from pollen_jax.reports.cautions import Caution, about_model, about_samples, taxon_errors
from pollen_jax.reports.options import ReportOptions
from pollen_jax.reports.sample_pages import Evidence, write_sample_pages
from pollen_jax.reports.seasons import season_tables
from pollen_jax.reports.sheets.by_eye import read_by_eye
from pollen_jax.reports.sheets.samples import by_folder, read_samples
from pollen_jax.reports.sheets.taxa import Taxon, read_taxa
from pollen_jax.reports.sizes import sizes_table
from pollen_jax.reports.spreadsheets import write_guarded_csv, write_workbook
from pollen_jax.reports.tallies import (
    KINDS,
    TITLES,
    Line,
    Table,
    Tally,
    with_cautions,
    with_details,
)
from pollen_jax.reports.tilia import tilia_table
from pollen_jax.review.counted import Counted, read_counted, reopened, unchanged_files
from pollen_jax.review.decisions import Added, Decisions, decided
from pollen_jax.review.offline_page import Shown, Summary, write_page
from pollen_jax.structures import INDETERMINATE, Box, LabelledImage, LabelledSet

_TABLES = ("report", "matrix", "about", "sizes", "seasons", "daily", "agreement", "agreement_pairs")
_OUTPUTS = (
    *(f"{name}.csv" for name in _TABLES),
    *("report.xlsx", "tilia.xlsx", "figure.png", "agreement.png"),
    *("review.html", "sample_pages", "labels"),
)
MOST_LOGGED = 20  # warnings. The report has them all.


def report(folder: Path, out: Path, options: ReportOptions) -> list[Line]:
    predictions, images, items, decisions = counted = read_counted(folder, options.decisions)
    grains, records = decided(items, decisions), {image.name: image for image in images}
    tally = _tally(predictions, grains, options)
    lines, samples = KINDS[options.kind](tally), tally.sheet.samples

    owners = {image: sample.name for sample in samples for image in sample.images}
    sizes = sizes_table(grains, records, owners, options.microns_per_pixel)
    further, agreement = [sizes] * (len(sizes.rows) > 1), _agreement(tally, options)
    if options.kind == "air":
        seasons, cautions = season_tables(tally, lines, options.season)
        further += seasons
        tally.cautions += cautions
    if agreement:
        further += agreement.tables()
        tally.cautions += agreement.cautions()
    lines = with_details(
        with_cautions(lines, tally.cautions, taxon_errors(predictions)), tally, sizes
    )

    facts, warnings = (
        summary.facts_of(predictions, decisions, items),
        list(map(str, tally.cautions)),
    )
    for warning in warnings[:MOST_LOGGED]:
        log.warning(warning)
    if more := len(warnings[MOST_LOGGED:]):
        log.warning(f"The report has {more} more warnings.")
    tables = [
        Table("report", [list(lines[0]), *(list(line.values()) for line in lines)]),
        tally.matrix(samples),
        Table("about", [["what", "value"], *map(list, facts), *(["Warning", w] for w in warnings)]),
        *further,
    ]
    details = [summary.validation_table(predictions), summary.images_table(predictions, samples)]
    with output_folder(out, _OUTPUTS) as draft:
        for each in tables:
            write_guarded_csv(draft / f"{each.name}.csv", each.rows)
        write_workbook(draft / "report.xlsx", [*tables, *details])
        if options.kind == "sediment":
            write_workbook(draft / "tilia.xlsx", [tilia_table(tally)])
        figures.draw(options.kind, lines, draft / "figure.png", tally)
        if agreement:
            agreement.draw(draft / "agreement.png")
        evidence = Evidence(_by_image(grains), records) if options.page else None
        write_sample_pages(tally, lines, facts, evidence, options, draft / "sample_pages")
        if decisions.checked_images:
            _write_labels(images, grains, decisions, draft / "labels")
        if options.page:
            head = Summary(TITLES[options.kind], facts, warnings, draft / "figure.png")
            _write_review(counted, head._replace(table=summary.readable(lines)), tally, draft)
    return lines


def _tally(predictions: Predictions, grains: list[Added], options: ReportOptions) -> Tally:
    files = {image.name: image.files[0] for image in predictions.images}
    sheet = (
        read_samples(options.samples, files, options) if options.samples else by_folder(list(files))
    )
    for key in ("age", "depth"):
        if all(key in sample.quantities for sample in sheet.samples):
            sheet.samples.sort(key=lambda sample: sample.quantities[key])
    owners = {image: sample.name for sample in sheet.samples for image in sample.images}
    counts: dict[str, Counter[str]] = {sample.name: Counter() for sample in sheet.samples}
    for grain in grains:
        if grain.image in owners:
            counts[owners[grain.image]][grain.taxon] += 1

    names = {*predictions.taxa, *(grain.taxon for grain in grains)} - {INDETERMINATE}
    taxa = [*sorted(names), INDETERMINATE]
    given = read_taxa(options.taxa, taxa, options.encoding) if options.taxa else {}
    described = {taxon: given.get(taxon, Taxon()) for taxon in taxa}
    failed = {image.name for image in predictions.images if image.problem}
    cautions = [*about_model(predictions), *about_samples(predictions, sheet.samples, counts)]
    if unassigned := [name for name in files if name not in owners]:
        text = (
            f"{len(unassigned)} images are in no sample, and are left out: {some_of(unassigned)}."
        )
        cautions.append(Caution(text, names_others=True))
    # What touches the whole model comes first, then each sample's own, then each taxon's.
    cautions.sort(key=lambda caution: (caution.taxon is not None, caution.sample is not None))
    return Tally(sheet, counts, described, failed, cautions)


def _agreement(tally: Tally, options: ReportOptions) -> Agreement | None:
    if not options.by_eye:
        return None
    by_eye = read_by_eye(options.by_eye, list(tally.counts), list(tally.roles), options.encoding)
    return Agreement(tally, by_eye, as_shares=options.compare == "shares")


def _by_image(grains: list[Added]) -> dict[str, list[Added]]:
    by_image: dict[str, list[Added]] = {}
    for grain in grains:
        by_image.setdefault(grain.image, []).append(grain)
    return by_image


def _write_review(counted: Counted, head: Summary, tally: Tally, folder: Path) -> None:
    head = head._replace(
        apply_with="pollen-jax report … --decisions decisions.json",
        errors=summary.readable_errors(counted.predictions),
    )
    shown = [
        Shown(image.name, image.region, functools.partial(reopened, image), image.warnings)
        for image in counted.images
    ]
    write_page(folder / "review.html", head, shown, counted.items, counted.decisions, tally.roles)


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
        try:
            files = unchanged_files(image)
            if image.region != (0, 0, *image.size):
                raise InputError("only a region of it was counted.")
        except InputError as error:
            log.warning(f"{image.name} is left out of the labels: {error}")
            continue
        labelled.append(LabelledImage(image.name, files, tuple(boxes[image.name]), size=image.size))
    if labelled:
        taxa = sorted({box.taxon for image in labelled for box in image.grains})
        write_set(LabelledSet(tuple(labelled), tuple(taxa)), "coco", folder)
