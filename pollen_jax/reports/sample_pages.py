"""A page for each sample, which prints on one sheet. That of a checked sample can be signed."""

import base64
import datetime
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from pollen_jax.console import tracked
from pollen_jax.counting.records import ImageRecord
from pollen_jax.counting.samples import SampleFields
from pollen_jax.data.images.crops import crops
from pollen_jax.data.images.frames import encode_jpeg
from pollen_jax.data.tables import heading
from pollen_jax.errors import InputError, some_of
from pollen_jax.files import safe_file_name
from pollen_jax.reports import summary
from pollen_jax.reports.options import ReportOptions
from pollen_jax.reports.sheets.headings import UNITS
from pollen_jax.reports.sheets.samples import SELECTIVE, Sample
from pollen_jax.reports.sizes import is_whole
from pollen_jax.reports.tallies import POLLEN_SUM, TITLES, Line, Quantity, Tally
from pollen_jax.review.loading import reopened
from pollen_jax.review.outcome import Grain
from pollen_jax.review.session import ReviewSession
from pollen_jax.structures import INDETERMINATE, Floats
from pollen_jax.threads import in_threads
from pollen_jax.version import VERSION

PICTURED_TAXA, PICTURES_EACH, PICTURE_SIDE, REACH = 6, 2, 128, 1.25
MOST_IMAGES_READ = 6  # for one sample's pictures
MEASURES = {
    "percent": "% of the sum",
    "percent_of_all": "% of all grains",
    "examined_mm2": "mm² examined",
    "grains_per_m3": "grains per m³",
    "grains_per_10g": "grains in 10 g",
    "grains_per_unit": "grains per {unit}",
}
_HONEY_METHOD = (
    "Classes: predominant over 45 %, secondary 16 to 45 %, important minor 3 to 16 %, minor under "
    "3 %. Where an interval crosses a border, both classes are named. Taxa outside the sum give no "
    "nectar. This is no verdict on origin."
)
_QUANTITIES = {
    "examined percent": "Share examined",
    "size": "Amount",
    "markers added sd": "SD of markers added",
    "markers per tablet sd": "SD of one tablet",
}


class PictureSource(NamedTuple):
    """What the pictures of typical grains are taken from."""

    grains: Mapping[str, list[Grain]]  # by image
    images: Mapping[str, ImageRecord]
    objectness: Floats  # by the number of a grain's item


class Addenda(NamedTuple):
    """What the page of a numbered report has besides."""

    particulars: Mapping[str, str] = {}
    sections: Mapping[str, Sequence[str]] = {}  # sentences, by their heading
    digest: str = ""
    is_preview: bool = False


def write_sample_pages(
    tally: Tally,
    lines: list[Line],
    review: ReviewSession,
    source: PictureSource | None,
    options: ReportOptions,
    folder: Path,
    addenda: Addenda = Addenda(),  # noqa: B008 (never changed)
) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "page"), autoescape=True
    )
    template, samples = templates.get_template("sample.html"), tally.sheet.samples
    by_sample: dict[str, list[Line]] = {}
    for line in lines:
        by_sample.setdefault(line["sample"], []).append(line)
    cautions: dict[str | None, list[Any]] = {}
    for caution in (caution for caution in tally.cautions if not caution.names_others):
        cautions.setdefault(caution.sample, []).append(caution)

    folder.mkdir()
    alike = Counter(safe_file_name(sample.name).casefold() for sample in samples)
    pictures = in_threads(lambda s: _typical(s, tally, source) if source else [], samples)
    pairs = zip(samples, tracked(pictures, len(samples), "Writing the samples' pages"), strict=True)
    for number, (sample, typical) in enumerate(pairs, start=1):
        own = by_sample[sample.name]
        present = {None, *(line["taxon"] for line in own if line["count"])}
        relevant = [*cautions.get(sample.name, ()), *cautions.get(None, ())]
        result = tally.results[sample.name]
        relevant = [c for c in relevant if c.taxon in present and c.holds_for(result.basis)]
        used = tally.used.get(sample.name, {}) if result.basis != "draft" else {}
        page = template.render(
            title=TITLES[options.kind],
            name=sample.name,
            particulars={**addenda.particulars, **_particulars(sample, tally, options, used)},
            addenda=addenda,
            **_table(own, tally.unit_of(sample)),
            pictures=typical,
            warnings=list(dict.fromkeys(caution.for_client() for caution in relevant)),
            basis=result.basis,
            check=result.check,
            used=_printed(used),
            formula=_formula(options.kind, used),
            method=_HONEY_METHOD if options.kind == "honey" else "",
            facts=[
                *_left_out(review.loaded.fields[sample.name]),
                *_facts(review, sample, result.basis),
            ],
            version=VERSION,
        )
        stem = safe_file_name(sample.name)
        name = stem if alike[stem.casefold()] == 1 else f"{stem}.{number}"
        (folder / f"{name}.html").write_text(page, encoding="utf-8")


def _left_out(fields: SampleFields) -> list[tuple[str, str]]:
    reasons = [f"{name} ({why[0].lower()}{why[1:-1]})" for name, why in fields.left_out.items()]
    overlap = "each grain and each part of the area counts once"
    return [
        *([("Images left out", some_of(reasons, 3))] if reasons else ()),
        *([("Overlapping images", overlap)] if fields.coverage.overlapping else ()),
    ]


def _facts(review: ReviewSession, sample: Sample, basis: str) -> list[tuple[str, str]]:
    predictions = review.loaded.predictions
    model = summary.model_of(predictions) if predictions.run else "the general finder"
    if basis == "checked":  # The page tells of the check itself.
        authors = ", ".join(review.outcome.authors(sample.images))
        return [("Model", model), *[("Checked by", authors)] * bool(authors)]
    own_review = review.outcome.summary(sample.images)
    return [("Model", model), *summary.errors_of(predictions), ("Review", own_review)]


def _particulars(
    sample: Sample, tally: Tally, options: ReportOptions, used: Mapping[str, Quantity]
) -> dict[str, str]:
    """The sheet's own columns `laboratory` and `analyst` overrule the options."""
    units = {key: tally.sheet.units.get(key, "") for key in ("depth", "age")} | UNITS
    if options.kind != "air":
        units |= {key: tally.unit_of(sample, key) for key in ("size", "volume")}
    unused = {
        key: Quantity(value, units.get(key, ""))
        for key, value in sample.quantities.items()
        if key not in used
    }
    details = {heading(key): key for key in sample.details}
    given = {"Laboratory": options.laboratory, "Analyst": options.analyst}
    return {
        **{k: sample.details.get(details.get(k.lower(), "")) or v for k, v in given.items()},
        "Report made": datetime.date.today().isoformat(),
        **({"Sample date": sample.date.isoformat()} if sample.date else {}),
        **{k: v for k, v in sample.details.items() if v and heading(k).title() not in given},
        **_printed(unused),
        **({"Photographed": SELECTIVE} if sample.is_selective else {}),
        "Images": str(len(sample.images)),
    }


def _printed(quantities: Mapping[str, Quantity]) -> dict[str, str]:
    def text(value: float, unit: str, source: str) -> str:
        number = format(value, ",.6g" if abs(value) < 1e5 else ",.0f")
        return " ".join(filter(None, (number, unit, source and f"({source})")))

    return {_QUANTITIES.get(key, key.capitalize()): text(*q) for key, q in quantities.items()}


def _formula(kind: str, used: Mapping[str, Quantity]) -> str:
    if "imaged area" in used:
        return (
            "Grains per m³ = grains × deposit area ÷ mm² examined ÷ volume. A taxon's area "
            "is the imaged one, and the rim around it from which its cut grains reach in."
        )
    if kind == "air":
        return "Grains per m³ = grains ÷ share examined ÷ volume."
    by_markers = "markers added" in used
    scaled = "× markers added ÷ markers counted" if by_markers else "÷ share examined"
    if kind == "honey":
        return f"Grains in 10 g = grains {scaled} × 10 g ÷ amount."
    return f"Concentration = grains {scaled} ÷ {'amount' if 'size' in used else 'volume'}."


def _table(lines: list[Line], unit: str) -> dict[str, Any]:
    order = {"sum": 0, "total": 1, "outside": 2, "marker": 3}
    shown = [line for line in lines if line["count"] or line["taxon"] == POLLEN_SUM]
    shown.sort(key=lambda e: (order[e["role"]], e["taxon"] == INDETERMINATE, -(e["count"] or 0)))
    if not any(line["role"] == "outside" for line in shown):
        shown = [line | {"percent_of_all": None} for line in shown]
    measures = {
        key: title for key, title in MEASURES.items() if any(e.get(key) is not None for e in shown)
    }

    def cell(line: Line, key: str) -> tuple[str, str]:
        if line.get(key) is None:
            return "", ""
        if key == "examined_mm2":
            return format(line[key], "#.4g"), ""
        form = ",.0f" if line[key] >= 1000 or key == "grains_per_10g" else ".1f"
        ends = (line[f"{key}_{end}"] for end in ("low", "high"))
        return format(line[key], form), "–".join(format(e, form) for e in ends if e is not None)

    return {
        "measures": [title.format(unit=unit or "unit") for title in measures.values()],
        "rows": [line | {"cells": [cell(line, key) for key in measures]} for line in shown],
        "has_classes": any(line.get("class") for line in shown),
        "has_sizes": any(line["median_size_um"] for line in shown),
    }


def _typical(sample: Sample, tally: Tally, source: PictureSource) -> list[tuple[str, list[str]]]:
    """For the commonest taxa, whole grains of the middle size that a person has confirmed."""
    counts = tally.counts[sample.name]
    taxa = [
        t for t, _ in (+counts).most_common() if t != INDETERMINATE and tally.roles[t] != "debris"
    ]
    pictures: dict[str, list[str]] = {taxon: [] for taxon in taxa[:PICTURED_TAXA]}
    whole = {
        name: [
            g
            for g in source.grains.get(name, ())
            if g.is_seen and g.taxon in pictures and is_whole(g, source.images[name])
        ]
        for name in sample.images
    }
    usual = {
        t: np.median([_size(g) for own in whole.values() for g in own if g.taxon == t] or [0])
        for t in pictures
    }

    def oddness(grain: Grain) -> float:
        """The review asks about odd grains most, so a confirmed one need not be typical."""
        score = 0 if grain.number is None else source.objectness[grain.number]
        return abs(_size(grain) / usual[grain.taxon] - 1) + 2 * (1 - score)

    def merit(grains: list[Grain], wanted: set[str]) -> float:
        least = {g.taxon: oddness(g) for g in sorted(grains, key=oddness, reverse=True)}
        return sum(1 / (0.1 + least[taxon]) for taxon in wanted & least.keys())

    for _ in range(MOST_IMAGES_READ):
        wanted = {taxon for taxon, own in pictures.items() if len(own) < PICTURES_EACH}
        name = max(whole, key=lambda name: merit(whole[name], wanted), default="")
        candidates = sorted(whole.pop(name, ()), key=oddness)
        if not {grain.taxon for grain in candidates} & wanted:
            break
        try:
            slide = reopened(source.images[name])
            for grain in (g for g in candidates if len(pictures[g.taxon]) < PICTURES_EACH):
                (pixels,) = crops(slide, np.array([grain.box]), REACH, PICTURE_SIDE)
                pictures[grain.taxon].append(base64.b64encode(encode_jpeg(pixels, 88)).decode())
        except InputError:  # The review page names the images that are gone or have changed.
            continue
    return [(taxon, own) for taxon, own in pictures.items() if own]


def _size(grain: Grain) -> float:
    return grain.box[2] - grain.box[0] + grain.box[3] - grain.box[1]
