"""The `report` command."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pollen_jax.console import log
from pollen_jax.counting.predictions import Predictions
from pollen_jax.errors import some_of
from pollen_jax.files import output_folder
from pollen_jax.reports import figures, summary
from pollen_jax.reports.agreement import Agreement
from pollen_jax.reports.cautions import Caution, about_model, about_samples, taxon_errors
from pollen_jax.reports.metadata import Metadata, read_metadata
from pollen_jax.reports.options import Kind, ReportOptions
from pollen_jax.reports.sample_pages import PictureSource, write_sample_pages
from pollen_jax.reports.seasons import season_tables
from pollen_jax.reports.sheets.by_eye import read_by_eye
from pollen_jax.reports.sheets.samples import Sample
from pollen_jax.reports.sheets.taxa import Taxon
from pollen_jax.reports.sizes import sizes_table
from pollen_jax.reports.spreadsheets import write_guarded_csv, write_workbook
from pollen_jax.reports.tallies import (
    KINDS,
    TITLES,
    Table,
    Tally,
    in_column_order,
    with_carried_columns,
    with_cautions,
    with_intervals_and_sizes,
)
from pollen_jax.reports.tilia import tilia_table
from pollen_jax.review.applying import LABELS, apply_decisions, save_applied, write_labels
from pollen_jax.review.decision_files import DecisionFiles
from pollen_jax.review.labelled import checked_images
from pollen_jax.review.loading import LoadedPredictions, load_predictions
from pollen_jax.review.offline_page import write_page
from pollen_jax.review.outcome import Grain, Outcome
from pollen_jax.review.page_data import PageContext, PageSample
from pollen_jax.structures import INDETERMINATE

APPLIED = "applied_decisions.json"
_TABLES = ("report", "matrix", "about", "sizes", "seasons", "daily", "agreement", "agreement_pairs")
_OUTPUTS = (
    *(f"{name}.csv" for name in _TABLES),
    *("report.xlsx", "tilia.xlsx", "figure.png", "agreement.png"),
    *("review.html", "sample_pages", APPLIED),
)
MOST_LOGGED = 20  # warnings. The report has them all.


class SampleTotal(NamedTuple):
    sample: str
    pollen_sum: int | None  # None if no image of the sample could be read


def report(
    folder: Path, out: Path, options: ReportOptions, metadata: Metadata | None = None
) -> list[SampleTotal]:
    """`metadata` takes the place of the sample and taxon sheets that `options` names."""
    loaded = load_predictions(folder)
    with output_folder(out, (*_OUTPUTS, LABELS) if options.decisions else _OUTPUTS) as draft:
        outcome = apply_decisions(
            loaded.review_set, DecisionFiles(options.decisions, out / APPLIED)
        )
        save_applied(outcome, draft / APPLIED)
        predictions = loaded.predictions
        metadata = metadata or read_metadata(options, predictions, taxa_of(predictions, outcome))
        tally = _tally(predictions, outcome, metadata)
        _write_report(loaded, outcome, tally, options, draft)
        if options.decisions:
            write_labels(checked_images(loaded, outcome), draft / LABELS, out / LABELS)
    return [
        SampleTotal(sample.name, None if tally.is_missing(sample) else tally.total(sample))
        for sample in tally.sheet.samples
    ]


def review_context(
    loaded: LoadedPredictions, outcome: Outcome, kind: Kind, metadata: Metadata
) -> PageContext:
    """For a review page without a report. It refuses the metadata that `report` would."""
    tally = _tally(loaded.predictions, outcome, metadata)
    KINDS[kind](tally)  # checks each sample, and adds this kind's warnings to the tally
    return _page_context(loaded, outcome, tally, kind)


def taxa_of(predictions: Predictions, outcome: Outcome) -> list[str]:
    """The model's taxa and those that a person has named, in the order that a report lists them."""
    names = {*predictions.taxa, *(grain.taxon for grain in outcome.grains)} - {INDETERMINATE}
    return [*sorted(names), INDETERMINATE]


def _write_report(
    loaded: LoadedPredictions, outcome: Outcome, tally: Tally, options: ReportOptions, folder: Path
) -> None:
    predictions, grains = loaded.predictions, outcome.grains
    records = {image.name: image for image in loaded.images}
    lines, samples = KINDS[options.kind](tally), tally.sheet.samples

    owners = {image: sample.name for sample in samples for image in sample.images}
    sizes = sizes_table(grains, records, owners, options.microns_per_pixel)
    further = [sizes] if len(sizes.rows) > 1 else []
    agreement = _agreement(tally, options)
    if options.kind == "air":
        seasons, cautions = season_tables(tally, lines, options.season)
        further += seasons
        tally.cautions += cautions
    if agreement:
        further += agreement.tables()
        tally.cautions += agreement.cautions()
    lines = with_cautions(lines, tally.cautions, taxon_errors(predictions))
    lines = in_column_order(with_intervals_and_sizes(lines, sizes))
    lines = with_carried_columns(lines, tally)

    facts, warnings = summary.facts_of(predictions, outcome), list(map(str, tally.cautions))
    for warning in warnings[:MOST_LOGGED]:
        log.warning(warning)
    if more := len(warnings[MOST_LOGGED:]):
        log.warning(f"The report has {more} more warnings.")
    tables = [
        Table("report", [list(lines[0]), *(list(line.values()) for line in lines)]),
        tally.matrix(samples),
        summary.about_table(facts, warnings),
        *further,
    ]
    details = [summary.validation_table(predictions), summary.images_table(predictions, samples)]
    for each in tables:
        write_guarded_csv(folder / f"{each.name}.csv", each.rows)
    write_workbook(folder / "report.xlsx", [*tables, *details])
    if options.kind == "sediment":
        write_workbook(folder / "tilia.xlsx", [tilia_table(tally)])
    figures.draw(options.kind, lines, folder / "figure.png", tally)
    if agreement:
        agreement.draw(folder / "agreement.png")
    source = PictureSource(_by_image(grains), records) if options.page else None
    write_sample_pages(tally, lines, facts, source, options, folder / "sample_pages")
    if options.page:
        context = _page_context(loaded, outcome, tally, options.kind)
        table = "The report's table, as it stood when this page was made", summary.readable(lines)
        context = context._replace(tables=[*context.tables, table])
        write_page(
            folder / "review.html", loaded.review_set, outcome, context, folder / "figure.png"
        )


def _tally(predictions: Predictions, outcome: Outcome, metadata: Metadata) -> Tally:
    sheet = replace(metadata.sheet, samples=_from_the_top_down(metadata.sheet.samples))
    owners = {image: sample.name for sample in sheet.samples for image in sample.images}
    counts: dict[str, Counter[str]] = {sample.name: Counter() for sample in sheet.samples}
    for grain in outcome.grains:
        if grain.image in owners:
            counts[owners[grain.image]][grain.taxon] += 1

    described = {name: metadata.taxa.get(name, Taxon()) for name in taxa_of(predictions, outcome)}
    failed = {image.name for image in predictions.images if image.problem}
    cautions = about_model(predictions)
    cautions += about_samples(predictions, sheet.samples, counts, outcome.disputed)
    if unassigned := [image.name for image in predictions.images if image.name not in owners]:
        text = (
            f"{len(unassigned)} images are in no sample, and are left out: {some_of(unassigned)}."
        )
        cautions.append(Caution(text, names_others=True))
    # What touches the whole model comes first, then each sample's own, then each taxon's.
    cautions.sort(key=lambda caution: (caution.taxon is not None, caution.sample is not None))
    return Tally(sheet, counts, described, failed, cautions)


def _from_the_top_down(samples: list[Sample]) -> list[Sample]:
    """By depth, and then by age, as far as every sample has one."""
    keys = [key for key in ("depth", "age") if all(key in sample.quantities for sample in samples)]
    return sorted(samples, key=lambda sample: [sample.quantities[key] for key in keys])


def _agreement(tally: Tally, options: ReportOptions) -> Agreement | None:
    if not options.by_eye:
        return None
    by_eye = read_by_eye(options.by_eye, list(tally.counts), list(tally.roles), options.encoding)
    return Agreement(tally, by_eye, as_shares=options.compare == "shares")


def _by_image(grains: list[Grain]) -> dict[str, list[Grain]]:
    by_image: dict[str, list[Grain]] = {}
    for grain in grains:
        by_image.setdefault(grain.image, []).append(grain)
    return by_image


def _page_context(
    loaded: LoadedPredictions, outcome: Outcome, tally: Tally, kind: Kind
) -> PageContext:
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
    return PageContext(
        TITLES[kind],
        "pollen-jax report … --decisions decisions.json",
        tally.roles,
        samples,
        has_classes=kind == "honey",
        facts=[f for f in summary.facts_of(loaded.predictions, outcome) if f[0] != "Review"],
        warnings=[c.text for c in fixed.get(None, ()) if not c.taxon],
        taxon_warnings=[(c.taxon, c.text) for c in fixed.get(None, ()) if c.taxon],
        tables=[("Each taxon's misses and false counts in validation", errors)] if errors else [],
        likeness=loaded.likeness,
    )
