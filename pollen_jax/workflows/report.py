"""The `report` command."""

from collections import Counter
from pathlib import Path

from pollen_jax.console import log
from pollen_jax.counting.predictions import Predictions
from pollen_jax.errors import some_of
from pollen_jax.files import output_folder
from pollen_jax.reports import figures, summary
from pollen_jax.reports.agreement import Agreement
from pollen_jax.reports.cautions import Caution, about_model, about_samples, taxon_errors
from pollen_jax.reports.options import ReportOptions
from pollen_jax.reports.sample_pages import PictureSource, write_sample_pages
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


def report(folder: Path, out: Path, options: ReportOptions) -> list[Line]:
    loaded = load_predictions(folder)
    with output_folder(out, (*_OUTPUTS, *[LABELS] * bool(options.decisions))) as draft:
        outcome = apply_decisions(
            loaded.review_set, DecisionFiles(options.decisions, out / APPLIED)
        )
        save_applied(outcome, draft / APPLIED)
        lines = _write_report(loaded, outcome, options, draft)
        if options.decisions:
            write_labels(checked_images(loaded, outcome), draft / LABELS, out / LABELS)
    return lines


def review_context(
    loaded: LoadedPredictions, outcome: Outcome, options: ReportOptions
) -> PageContext:
    """For a review without a report. It refuses the sheets that `report` would."""
    tally = _tally(loaded.predictions, outcome, options)
    KINDS[options.kind](tally)
    return _page_context(loaded, outcome, tally, options)


def _write_report(
    loaded: LoadedPredictions, outcome: Outcome, options: ReportOptions, folder: Path
) -> list[Line]:
    predictions, grains = loaded.predictions, outcome.grains
    records = {image.name: image for image in loaded.images}
    tally = _tally(predictions, outcome, options)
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

    facts, warnings = summary.facts_of(predictions, outcome), list(map(str, tally.cautions))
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
        context = _page_context(loaded, outcome, tally, options)
        table = "The report's table, as it stood when this page was made", summary.readable(lines)
        context = context._replace(tables=[*context.tables, table])
        write_page(
            folder / "review.html", loaded.review_set, outcome, context, folder / "figure.png"
        )
    return lines


def _tally(predictions: Predictions, outcome: Outcome, options: ReportOptions) -> Tally:
    files = {image.name: image.files[0] for image in predictions.images}
    sheet = (
        read_samples(options.samples, files, options) if options.samples else by_folder(list(files))
    )
    for key in ("age", "depth"):
        if all(key in sample.quantities for sample in sheet.samples):
            sheet.samples.sort(key=lambda sample: sample.quantities[key])
    owners = {image: sample.name for sample in sheet.samples for image in sample.images}
    counts: dict[str, Counter[str]] = {sample.name: Counter() for sample in sheet.samples}
    for grain in outcome.grains:
        if grain.image in owners:
            counts[owners[grain.image]][grain.taxon] += 1

    names = {*predictions.taxa, *(grain.taxon for grain in outcome.grains)} - {INDETERMINATE}
    taxa = [*sorted(names), INDETERMINATE]
    given = read_taxa(options.taxa, taxa, options.encoding) if options.taxa else {}
    described = {taxon: given.get(taxon, Taxon()) for taxon in taxa}
    failed = {image.name for image in predictions.images if image.problem}
    cautions = about_model(predictions)
    cautions += about_samples(predictions, sheet.samples, counts, outcome.disputed)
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


def _by_image(grains: list[Grain]) -> dict[str, list[Grain]]:
    by_image: dict[str, list[Grain]] = {}
    for grain in grains:
        by_image.setdefault(grain.image, []).append(grain)
    return by_image


def _page_context(
    loaded: LoadedPredictions, outcome: Outcome, tally: Tally, options: ReportOptions
) -> PageContext:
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
        TITLES[options.kind],
        "pollen-jax report … --decisions decisions.json",
        tally.roles,
        samples,
        has_classes=options.kind == "honey",
        facts=[f for f in summary.facts_of(loaded.predictions, outcome) if f[0] != "Review"],
        warnings=[c.text for c in fixed.get(None, ()) if not c.taxon],
        taxon_warnings=[(c.taxon, c.text) for c in fixed.get(None, ()) if c.taxon],
        tables=[("Each taxon's misses and false counts in validation", errors)] * bool(errors),
        likeness=loaded.likeness,
    )
