"""The `report` command."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pollen_jax.console import log
from pollen_jax.counting.changes import open_count
from pollen_jax.files import output_folder
from pollen_jax.reports import figures, summary
from pollen_jax.reports.agreement import Agreement
from pollen_jax.reports.basis import Basis, SampleCount
from pollen_jax.reports.cautions import (
    Caution,
    about_fields,
    about_model,
    about_samples,
    taxon_errors,
)
from pollen_jax.reports.examined import ImagedArea, imaged_area
from pollen_jax.reports.metadata import (
    Metadata,
    describe,
    read_sample_sheet,
    read_taxon_sheet,
    taxa_of,
)
from pollen_jax.reports.options import Kind, ReportOptions
from pollen_jax.reports.sample_pages import PictureSource, write_sample_pages
from pollen_jax.reports.seasons import season_tables
from pollen_jax.reports.sheets.by_eye import read_by_eye
from pollen_jax.reports.sheets.samples import Sample
from pollen_jax.reports.sheets.taxa import Taxon, require_marker
from pollen_jax.reports.sizes import sizes_table
from pollen_jax.reports.spreadsheets import write_guarded_csv, write_workbook
from pollen_jax.reports.staleness import about_changes
from pollen_jax.reports.statistics import HONEY_BORDERS
from pollen_jax.reports.tallies import (
    KINDS,
    TITLES,
    Line,
    Table,
    Tally,
    in_column_order,
    rows_of,
    with_carried_columns,
    with_cautions,
    with_sizes,
)
from pollen_jax.reports.tilia import tilia_table
from pollen_jax.review.applying import (
    APPLIED,
    LABELS,
    applied_files,
    apply_decisions,
    keep_with_count,
    save_applied,
    write_labels,
)
from pollen_jax.review.decision_files import DecisionFiles
from pollen_jax.review.guidance import guidance
from pollen_jax.review.labelled import checked_images
from pollen_jax.review.loading import load_count
from pollen_jax.review.offline_page import write_page
from pollen_jax.review.outcome import Grain
from pollen_jax.review.page_data import PageContext, PageSample
from pollen_jax.review.session import ReviewSession

_TABLES = (
    *("report", "matrix", "about", "checks", "sizes"),
    *("seasons", "daily", "agreement", "agreement_pairs"),
)
IMAGES = "sample_images.csv"  # A report may be written beside the count's own images.csv.
_OUTPUTS = (
    IMAGES,
    *(f"{name}.csv" for name in _TABLES),
    *("report.xlsx", "tilia.xlsx", "figure.png", "agreement.png"),
    *("review.html", "sample_pages", APPLIED),
)
MOST_LOGGED = 20  # warnings. The report has them all.


class SampleTotal(NamedTuple):
    sample: str
    pollen_sum: int | None  # None if no image of the sample could be read, or it is stale
    basis: Basis
    is_stale: bool  # Its images have changed since the count.


def report(
    folder: Path, out: Path, options: ReportOptions, metadata: Metadata | None = None
) -> list[SampleTotal]:
    """`metadata` takes the place of the sample and taxon sheets that `options` names."""
    count = open_count(folder)
    sheet = metadata.sheet if metadata else read_sample_sheet(options, count.predictions)
    loaded = load_count(count, sheet.images)
    with output_folder(out, (*_OUTPUTS, LABELS) if options.decisions else _OUTPUTS) as draft:
        files = DecisionFiles(options.decisions, [*applied_files(folder), out / APPLIED])
        review = ReviewSession(loaded, apply_decisions(loaded.review_set, files).decisions)
        save_applied(review.outcome, draft / APPLIED)
        metadata = metadata or Metadata(sheet, read_taxon_sheet(options, review))
        tally = tally_of(review, metadata, options.microns_per_pixel)
        _write_report(review, tally, options, draft)
        if options.decisions:
            write_labels(checked_images(loaded, review.outcome), draft / LABELS, out / LABELS)
    if options.decisions:
        keep_with_count(review.outcome, folder)
    return [
        SampleTotal(
            s.name,
            None if tally.is_missing(s) else tally.total(s),
            tally.results[s.name].basis,
            tally.results[s.name].is_stale,
        )
        for s in tally.sheet.samples
    ]


def review_context(review: ReviewSession, kind: Kind, metadata: Metadata) -> PageContext:
    """For a review page without a report. It refuses the metadata that `report` would."""
    tally = tally_of(review, metadata)
    KINDS[kind](tally)  # checks each sample, and adds this kind's warnings to the tally
    return _page_context(review, tally, kind)


def class_borders(kind: Kind) -> tuple[int, ...]:
    return HONEY_BORDERS if kind == "honey" else ()


def _write_report(
    review: ReviewSession, tally: Tally, options: ReportOptions, folder: Path
) -> None:
    loaded, predictions = review.loaded, review.loaded.predictions
    lines, samples = KINDS[options.kind](tally), tally.sheet.samples
    sizes = sizes_of(review, tally, options.microns_per_pixel)
    further = [sizes] if len(sizes.rows) > 1 else []
    agreement = _agreement(tally, options)
    if options.kind == "air":
        seasons, cautions = season_tables(tally, lines, options.season)
        further += seasons
        tally.cautions += cautions
    if agreement:
        further += agreement.tables()
        tally.cautions += agreement.cautions()
    lines = annotated(lines, review, tally, sizes)

    facts = [
        *summary.facts_of(tally, review.outcome, predictions),
        summary.images_fact(loaded.fields),
    ]
    bases = set(tally.bases.values())
    warnings = [str(c) for c in tally.cautions if any(map(c.holds_for, bases))]
    log_warnings(warnings)
    tables = [
        Table("report", rows_of(lines)),
        tally.matrix(samples),
        summary.about_table(facts, warnings),
        summary.checks_table(tally),
        *further,
    ]
    images = summary.images_table(loaded.fields, tally)
    write_guarded_csv(folder / IMAGES, images.rows)
    details = [summary.validation_table(predictions), images]
    for each in tables:
        write_guarded_csv(folder / f"{each.name}.csv", each.rows)
    write_workbook(folder / "report.xlsx", [*tables, *details])
    if options.kind == "sediment":
        write_workbook(folder / "tilia.xlsx", [tilia_table(tally)])
    figures.draw(options.kind, lines, folder / "figure.png", tally)
    if agreement:
        agreement.draw(folder / "agreement.png")
    source = picture_source(review) if options.page else None
    write_sample_pages(tally, lines, review, source, options, folder / "sample_pages")
    if options.page:
        context = _page_context(review, tally, options.kind)
        questions = guidance(review, review.rounds_on_disk(), class_borders(options.kind))
        table = "The report's table, as it stood when this page was made", summary.readable(lines)
        context = context._replace(tables=[*context.tables, table], guidance=questions)
        write_page(
            folder / "review.html",
            loaded.review_set,
            review.outcome,
            context,
            folder / "figure.png",
        )


def log_warnings(warnings: list[str]) -> None:
    for warning in warnings[:MOST_LOGGED]:
        log.warning(warning)
    if more := len(warnings[MOST_LOGGED:]):
        log.warning(f"The report has {more} more warnings.")


def sizes_of(review: ReviewSession, tally: Tally, microns_per_pixel: float | None = None) -> Table:
    samples = [sample for sample in tally.sheet.samples if not tally.is_missing(sample)]
    owners = {image: sample.name for sample in samples for image in sample.images}
    records = {image.name: image for image in review.loaded.images}
    return sizes_table(review.grains, records, owners, microns_per_pixel)


def annotated(lines: list[Line], review: ReviewSession, tally: Tally, sizes: Table) -> list[Line]:
    """With their warnings, their sizes and the user's own columns."""
    lines = with_cautions(lines, tally.cautions, taxon_errors(review.loaded.predictions))
    return with_carried_columns(in_column_order(with_sizes(lines, sizes)), tally)


def picture_source(review: ReviewSession) -> PictureSource:
    records = {image.name: image for image in review.loaded.images}
    return PictureSource(_by_image(review.grains), records, review.loaded.detections.objectness)


def tally_of(
    review: ReviewSession, metadata: Metadata, microns_per_pixel: float | None = None
) -> Tally:
    require_marker(metadata.sheet.samples, metadata.taxa)
    predictions, fields = review.loaded.predictions, review.loaded.fields
    samples = [
        replace(sample, images=list(fields[sample.name].sources))
        for sample in from_the_top_down(metadata.sheet.samples)
    ]
    sheet = replace(metadata.sheet, samples=samples)
    describe(review, metadata._replace(sheet=sheet))
    stale, cautions = about_changes(fields, review.loaded.count.changes)
    failed = {image.name for image in predictions.images if image.problem}
    failed |= {image for name in stale for image in fields[name].sources}
    results = {
        s.name: SampleCount(review, s.name, failed.isdisjoint(s.images), s.name in stale)
        for s in samples
    }
    counts = {name: result.counts for name, result in results.items()}
    described = {name: metadata.taxa.get(name, Taxon()) for name in taxa_of(review)}
    cautions += about_model(predictions) + about_fields(fields)
    cautions += about_samples(predictions, samples, counts, review.outcome.disputed)
    # What touches the whole model comes first, then each sample's own, then each taxon's.
    cautions.sort(key=lambda caution: (caution.taxon is not None, caution.sample is not None))
    grains = functools.cache(lambda: _by_image(review.grains))

    def area_of(sample: Sample) -> ImagedArea | None:
        return imaged_area(fields[sample.name], grains(), microns_per_pixel)

    return Tally(
        sheet=sheet,
        counts=counts,
        bases={name: result.basis for name, result in results.items()},
        described=described,
        failed=failed,
        cautions=cautions,
        results=results,
        imaged_area=area_of,
    )


def from_the_top_down(samples: list[Sample]) -> list[Sample]:
    """By depth, and then by age, as far as every sample has one."""
    keys = [key for key in ("depth", "age") if all(key in sample.quantities for sample in samples)]
    return sorted(samples, key=lambda sample: [sample.quantities[key] for key in keys])


def _agreement(tally: Tally, options: ReportOptions) -> Agreement | None:
    if not options.by_eye:
        return None
    by_eye = read_by_eye(options.by_eye, list(tally.counts), list(tally.roles), options.encoding)
    return Agreement(tally, by_eye, tally.counts if options.compare == "shares" else ())


def _by_image(grains: list[Grain]) -> dict[str, list[Grain]]:
    by_image: dict[str, list[Grain]] = {}
    for grain in grains:
        by_image.setdefault(grain.image, []).append(grain)
    return by_image


def _page_context(review: ReviewSession, tally: Tally, kind: Kind) -> PageContext:
    loaded = review.loaded
    # The page works out the other warnings itself, after each decision.
    fixed: dict[str | None, list[Caution]] = {}
    for caution in (caution for caution in tally.cautions if not caution.is_live):
        fixed.setdefault(caution.sample, []).append(caution)
    samples = [
        PageSample(
            s.name, s.images, [c.text for c in fixed.get(s.name, ())], tally.least.get(s.name, {})
        )
        for s in tally.sheet.samples
    ]
    errors = summary.readable_errors(loaded.predictions)
    facts = summary.facts_of(tally, review.outcome, loaded.predictions)
    return PageContext(
        TITLES[kind],
        "pollen-jax report … --decisions decisions.json",
        tally.roles,
        samples,
        facts=[fact for fact in facts if fact[0] not in ("Basis", "Review")],
        warnings=[c.text for c in fixed.get(None, ()) if not c.taxon],
        taxon_warnings=[(c.taxon, c.text) for c in fixed.get(None, ()) if c.taxon],
        tables=[("Each taxon's misses and false counts in validation", errors)] if errors else [],
        likeness=loaded.likeness,
    )
