"""What a report says beside its counts: the model, its errors, the review and the images."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pollen_jax.counting.predictions import Predictions, counted_elsewhere
from pollen_jax.counting.samples import NO_SAMPLE, SampleFields
from pollen_jax.errors import some_of
from pollen_jax.evaluation.expected_error import SAMPLE_GRAINS
from pollen_jax.reports.cautions import TaxonError, taxon_errors
from pollen_jax.reports.tallies import Line, Table, Tally, spike_facts
from pollen_jax.review.outcome import Outcome
from pollen_jax.structures import PROGRAM_MADE

MOST_PAGE_LINES = 2000
WARNING = "Warning"  # in the first column of the table `about`


def facts_of(tally: Tally, outcome: Outcome, predictions: Predictions) -> list[tuple[str, str]]:
    own = "".join(f"; {taxon} {value:g}" for taxon, value in predictions.taxon_thresholds.items())
    bases = Counter(result.basis for result in tally.results.values())
    return [
        ("Basis", ", ".join(f"{count} {basis}" for basis, count in sorted(bases.items()))),
        ("Model", model_of(predictions)),
        ("Threshold", f"{predictions.threshold:g}{own}"),
        *(errors_of(predictions) if bases.keys() - {"checked"} else ()),
        ("Review", outcome.summary()),
        ("Intervals", "95 %, for the machine's error and the sampling error; a draft has none"),
        *spike_facts(tally),
    ]


def errors_of(predictions: Predictions) -> list[tuple[str, str]]:
    """Of the model's names, where no check has corrected them."""
    return [
        ("Expected error", _expected_error(predictions)),
        ("Validation error", _validation_error(predictions)),
    ]


def checks_table(tally: Tally) -> Table:
    header = ["sample", "basis", "boxes", "boxes seen", "area searched %", "unseen taxon at most"]
    rows = [
        [
            *(name, result.basis, check.boxes, check.seen_boxes),
            round(100 * check.searched_share, 1),
            check.unseen_taxon if result.basis == "checked" else None,
        ]
        for name, result in tally.results.items()
        for check in [result.check]
    ]
    return Table("checks", [header, *rows])


def about_table(facts: list[tuple[str, str]], warnings: list[str]) -> Table:
    rows = [*facts, *((WARNING, text) for text in warnings)]
    return Table("about", [["what", "value"], *map(list, rows)])


def model_of(predictions: Predictions) -> str:
    if not predictions.run:
        return f"the general finder, which names no taxon; diameter {predictions.diameters()}"
    text = f"{Path(predictions.run).name}, step {predictions.step}"
    if predictions.labels_from != "people" and not predictions.taught:
        text += f"; learnt from {PROGRAM_MADE[predictions.labels_from]}"
    if predictions.taught:
        text += f"; later taught {some_of(list(predictions.taught), 10)}"
    return text


def _expected_error(predictions: Predictions) -> str:
    if not (error := predictions.expected_error):
        if not predictions.run or predictions.taught or predictions.labels_from != "people":
            return "not known: this model was never scored on samples that a person had labelled"
        if predictions.validation_applies:
            return "not known: the model had too few validation slides, or did not record it"
        return "not known with these settings"
    return (
        f"the taxa's totals are off by {100 * error['low']:.1f} to {100 * error['high']:.1f} % of "
        f"the grains (a 90 % range, for {SAMPLE_GRAINS} grains like the validation ones)"
    )


def _validation_error(predictions: Predictions) -> str:
    validation = predictions.validation
    if not predictions.run:
        return "not measured on slides like these"
    if not validation or validation["error"] is None:
        return "not measured: the run had no validation data"
    if predictions.labels_from != "people":
        return "not measured: the run had only program-made labels to be tested on"
    text = (
        f"the taxa's totals were off by {100 * validation['error']:.1f} % of "
        f"{validation['grains']} grains"
    )
    if predictions.taught:
        text += ", before it was taught more"
    if not predictions.validation_applies:
        text += ", with other settings than this count's"
    errors = taxon_errors(predictions).values()
    every = TaxonError(
        labelled=sum(error.labelled for error in errors),
        counted=sum(error.counted for error in errors),
        right=sum(error.right for error in errors),
    )
    if every.missed is not None and every.false is not None:
        text += (
            f". Grain by grain, {100 * every.missed:.1f} % were missed or misnamed, and "
            f"{100 * every.false:.1f} % of those counted were false. Such mistakes partly cancel "
            "in a total, and will cancel less in a sample with another mix of taxa"
        )
    return text


def validation_table(predictions: Predictions) -> Table:
    header = ["taxon", "labelled", "counted", "counted rightly", "missed %", "false %"]
    rows = [
        [taxon, *error, *(None if r is None else 100.0 * r for r in (error.missed, error.false))]
        for taxon, error in taxon_errors(predictions).items()
    ]
    return Table("validation", [header, *rows])


def images_table(fields: Mapping[str, SampleFields], tally: Tally) -> Table:
    """Every image, as counted or as left out."""
    rows: list[list[Any]] = []
    for sample, own in fields.items():
        for image in own.images:
            status, reason = "counted", counted_elsewhere(image)
            if image.problem:
                status, reason = "failed", ""
            elif sample == NO_SAMPLE:
                status, reason = "left out", "It is in no sample."
            elif tally.results[sample].is_stale:
                status, reason = "left out", "Its sample's count is out of date."
            grains = image.grains if status == "counted" else None
            warning = image.problem or " ".join(image.warnings)
            rows.append([sample or None, image.name, grains, warning, status, reason])
        rows += [[sample or None, n, None, "", "left out", why] for n, why in own.left_out.items()]
    return Table(
        "images", [["sample", "image", "grains found", "warning", "status", "reason"], *rows]
    )


def images_fact(fields: Mapping[str, SampleFields]) -> tuple[str, str]:
    counted = sum(len(own.images) for sample, own in fields.items() if sample != NO_SAMPLE)
    left_out = [name for own in fields.values() for name in own.left_out]
    others = f"; {len(left_out)} left out ({some_of(left_out)}), as the table of images explains"
    return "Images", f"{counted} in the samples{others * bool(left_out)}"


def readable_errors(predictions: Predictions) -> list[list[str]]:
    header, *rows = validation_table(predictions).rows
    return [header, *([_cell(value) for value in row] for row in rows)] if rows else []


def readable(lines: list[Line]) -> list[list[str]]:
    """For the page: without empty lines, and with each interval in its value's cell."""

    def cell(line: Line, key: str) -> str:
        if key == "warning":
            return "see the report" if line[key] else ""
        if key == "count" and line["count_low"] is not None:
            return f"{line[key]} ({line['count_low']:.0f}–{line['count_high']:.0f})"
        if line.get(f"{key}_low") is not None:
            return f"{line[key]:,.1f} ({line[f'{key}_low']:,.1f}–{line[f'{key}_high']:,.1f})"
        if key.startswith("percent") and line[key] is not None:
            return f"{line[key]:.1f}"
        return "missing" if key == "count" and line[key] is None else _cell(line[key], "g")

    keys = [k for k in lines[0] if not k.endswith(("_low", "_high")) and "validation" not in k]
    keys = [
        key for key in keys if any(line[key] not in (None, "") for line in lines) or key == "count"
    ]
    shown = [line for line in lines if line["count"] or line["role"] == "total"]
    rows = [[cell(line, key) for key in keys] for line in shown[:MOST_PAGE_LINES]]
    cut = [["The rest is in report.xlsx."]] if len(shown) > MOST_PAGE_LINES else []
    return [
        [
            key.replace("_", " ").replace("m3", "m³").replace("m2", "m²").replace(" um", " µm")
            for key in keys
        ],
        *rows,
        *cut,
    ]


def _cell(value: Any, form: str = ".1f") -> str:
    return "" if value is None else format(value, form) if isinstance(value, float) else str(value)
