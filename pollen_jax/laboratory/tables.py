"""Tables over many samples, such as a season, a core or a client's honeys.

They take each report's current revision as it was issued, and work nothing out anew.
"""

import contextlib
import datetime
from collections import Counter
from dataclasses import replace
from pathlib import Path

from pollen_jax.errors import InputError, some_of
from pollen_jax.files import output_folder
from pollen_jax.laboratory.folder import Laboratory
from pollen_jax.laboratory.names import folded, natural
from pollen_jax.laboratory.revisions import RESULTS, Results, Revision, current
from pollen_jax.laboratory.samples import Sample
from pollen_jax.laboratory.selection import Selection
from pollen_jax.laboratory.settings import Settings
from pollen_jax.laboratory.status import status_of
from pollen_jax.reports import figures, summary
from pollen_jax.reports.agreement import Agreement
from pollen_jax.reports.cautions import Caution
from pollen_jax.reports.options import ReportOptions
from pollen_jax.reports.seasons import season_tables
from pollen_jax.reports.sheets.samples import SampleSheet
from pollen_jax.reports.sheets.taxa import Taxon
from pollen_jax.reports.spreadsheets import write_guarded_csv, write_workbook
from pollen_jax.reports.tallies import POLLEN_SUM, Counted, Line, Table, rows_of
from pollen_jax.reports.tilia import tilia_table
from pollen_jax.structures import INDETERMINATE
from pollen_jax.workflows.report import from_the_top_down

MOST_LINES = 500_000  # A sheet of a workbook has room for twice as many.
_NAMES = (
    "report",
    "matrix",
    "reports",
    "about",
    "seasons",
    "daily",
    "agreement",
    "agreement_pairs",
)
_OUTPUTS = (
    *(f"{name}.csv" for name in _NAMES),
    *("table.xlsx", "tilia.xlsx", "figure.png", "agreement.png"),
)
_ADDITIVE = (
    "count",
    "percent",
    "percent_of_all",
    "grains_per_m3",
    "grains_per_10g",
    "grains_per_unit",
)


def is_selected(report: Revision, selection: Selection) -> bool:
    return selection.holds(report.kind, (report.name, report.number), report.details)


def write_tables(lab: Laboratory, selection: Selection, out: Path) -> list[str]:
    """Returns its warnings."""
    every, settings = lab.register.whole(), lab.settings()
    reports = [
        last for own in every.values() if (last := current(own)) and is_selected(last, selection)
    ]
    if not reports:
        raise InputError("No issued report fits that choice.")
    if len(kinds := sorted({report.kind for report in reports})) > 1:
        raise InputError(f"These reports are of several kinds: {', '.join(kinds)}. Choose one.")
    sites = {folded(site): site for r in reports if (site := r.details.get("site", ""))}
    if kinds == ["sediment"] and len(sites) > 1:
        raise InputError(
            f"These are of several cores: {some_of([*sites.values()])}. Choose one site."
        )
    reports.sort(key=lambda report: (report.details.get("date", ""), natural(report.name)))
    alike = Counter(report.name for report in reports)
    by_name = {r.name if alike[r.name] == 1 else f"{r.name} ({r.number})": r for r in reports}
    counted, lines = _combined(lab, by_name, settings)

    samples = {sample.id: sample for sample in lab.samples.all()}
    here = {name: samples[r.sample] for name, r in by_name.items() if r.sample in samples}
    changed = [n for n, s in here.items() if status_of(lab, s, every).state != "issued"]
    text = "It has changed since it was issued. These are the numbers of its report."
    counted.cautions += [Caution(text, name) for name in changed]
    unissued = (s for s in samples.values() if not current(every.get(s.id)))
    if names := [
        s.name for s in unissued if selection.holds(s.record.kind, [s.name], s.record.details)
    ]:
        counted.cautions.append(Caution(f"Not issued, and so left out: {some_of(names, 20)}."))

    if lost := [own[-1].number for own in every.values() if own[-1].is_lost]:
        counted.cautions.append(
            Caution(f"These reports are lost, and in no table: {some_of(lost)}.")
        )
    if len(units := sorted({line["unit"] for line in lines if line.get("unit")})) > 1:
        counted.cautions.append(
            Caution(f"The concentrations have several units: {some_of(units)}.")
        )

    further: list[Table] = []
    if kinds == ["air"]:
        further, cautions = season_tables(counted, lines, ReportOptions.season)
        counted.cautions += cautions
    if agreement := agreement_with_eye(counted, here, settings):
        further += agreement.tables()
        counted.cautions += agreement.cautions()
    warnings = list(map(str, counted.cautions))
    facts = [("Made", datetime.date.today().isoformat()), ("Laboratory", settings.laboratory)]
    tables = [
        Table("report", rows_of(lines)),
        counted.matrix(counted.sheet.samples),
        _reports_table(by_name),
        summary.about_table(facts, warnings),
        *further,
    ]
    with output_folder(out, _OUTPUTS) as draft:
        for table in tables:
            write_guarded_csv(draft / f"{table.name}.csv", table.rows)
        write_workbook(draft / "table.xlsx", tables)
        if kinds == ["sediment"]:
            write_workbook(draft / "tilia.xlsx", [tilia_table(counted)])
        figures.draw(kinds[0], lines, draft / "figure.png", counted)
        if agreement:
            agreement.draw(draft / "agreement.png")
    return warnings


def agreement_with_eye(
    counted: Counted, samples: dict[str, Sample], settings: Settings
) -> Agreement | None:
    """`samples` are by their names in `counted`."""
    by_eye = Counter[tuple[str, str]]()
    for name, sample in samples.items():
        for taxon, count in sample.record.by_eye.items():
            by_eye[name, settings.current_name(taxon)] += count
    as_shares = {name for name, sample in samples.items() if sample.record.compare == "shares"}
    return Agreement(counted, by_eye, as_shares) if by_eye else None


def _combined(
    lab: Laboratory, reports: dict[str, Revision], settings: Settings
) -> tuple[Counted, list[Line]]:
    """With a line for every taxon in every sample, under today's names."""
    results = {
        n: Results.read(lab.register.file(r.folder_name, RESULTS)) for n, r in reports.items()
    }
    listed = {name: _by_taxon(reports[name], own, settings) for name, own in results.items()}
    kind = next(iter(reports.values())).kind
    reported = {t for own in listed.values() for t, (e, *_) in own.items() if e["role"] != "debris"}
    names = sorted(reported - {POLLEN_SUM}, key=natural)
    names.sort(key=lambda taxon: taxon == INDETERMINATE)
    if len(names) * len(reports) > MOST_LINES:
        raise InputError(f"A table may have {MOST_LINES:,} lines. Choose fewer reports.")
    described, cautions = {}, []
    for taxon in names:
        roles = [e["role"] for own in listed.values() for e in own.get(taxon, ())]
        role = Counter(role for role in roles if role != "debris").most_common(1)[0][0]
        described[taxon] = Taxon(role, settings.taxon(taxon, kind).group)
        if len(set(roles)) > 1:
            text = "Its role differs among these reports, so their percentages do not compare."
            cautions.append(Caution(text, taxon=taxon))
        elif role != settings.taxon(taxon, kind).role:
            text = "Its role has changed since these reports were issued. The table has theirs."
            cautions.append(Caution(text, taxon=taxon))

    sheet, sites = SampleSheet([]), dict[str, str]()
    for name, own in results.items():
        details = own.sample.details
        if site := details.get("site"):
            details = details | {"site": sites.setdefault(folded(site), site)}
        sheet.samples.append(replace(own.sample, name=name, details=details))
        sheet.units |= own.units
    sheet.samples, lines = from_the_top_down(sheet.samples), list[Line]()
    for sample in sheet.samples:
        name, report = sample.name, reports[sample.name]
        cautions += [Caution(text, name) for text in results[name].warnings]
        for taxon in (*names, POLLEN_SUM):
            parts = listed[name].get(taxon) or [results[name].unlisted[described[taxon].role]]
            if len(parts) > 1:
                text = f"{taxon} was merged since, and has no interval until a revision is issued."
                cautions.append(Caution(text, name))
            line: Line = _added_up(parts) | {"sample": name, "taxon": taxon}
            line |= {"date": sample.date} if "date" in line else {}
            line["group"] = described.get(taxon, Taxon()).group
            lines.append(line | {"report": report.number, "revision": report.revision})
    blank = dict.fromkeys(key for line in lines for key in line)
    if not any(line["group"] for line in lines):
        del blank["group"]
    lines = [{key: line.get(key) for key in blank} for line in lines]
    counts = {name: Counter[str]() for name in reports}
    for line in (line for line in lines if line["role"] != "total"):
        counts[line["sample"]][line["taxon"]] = line["count"]
    counted = Counted(
        sheet=sheet,
        counts=counts,
        bases=dict.fromkeys(reports, "checked"),
        described=described,
        failed=set(),
        cautions=cautions,
    )
    return counted, lines


def _by_taxon(report: Revision, results: Results, settings: Settings) -> dict[str, list[Line]]:
    """The lines that have grains. A report lists no debris, but that is no count of 0."""
    *of_taxa, total = results.lines
    debris = {name for name, role, _ in report.taxa.values() if role == "debris"}
    unmeasured = {
        k: None if k.startswith(("count", "by_eye", "percent", "grains", "median")) else v
        for k, v in total.items()
    }
    of_taxa += [
        unmeasured | {"taxon": t, "role": "debris", "count": report.counts[t]} for t in debris
    ]
    found: dict[str, list[Line]] = {POLLEN_SUM: [total]}
    for line in (line for line in of_taxa if line["count"]):
        found.setdefault(settings.current_name(line["taxon"]), []).append(line)
    for taxon in (taxon for taxon, own in found.items() if len({e["role"] for e in own}) > 1):
        raise InputError(
            f"{taxon} now stands for taxa that have different roles in report {report.number}. "
            f"Issue a revision of {report.name}, or separate them under Taxa."
        )
    return found


def _added_up(lines: list[Line]) -> Line:
    """Of taxa that have been merged. Intervals and classes do not add up."""
    if len(lines) == 1:
        return dict(lines[0])
    total = {k: None if k.endswith(("_low", "_high", "_um")) else v for k, v in lines[0].items()}
    for key in total.keys() & _ADDITIVE:
        total[key] = None
        with contextlib.suppress(TypeError):  # One of them has none.
            total[key] = sum(line[key] for line in lines)
    return total | ({"class": ""} if "class" in total else {})


def _reports_table(reports: dict[str, Revision]) -> Table:
    rows = [[n, r.number, r.revision, r.issued.date(), r.by, r.digest] for n, r in reports.items()]
    return Table("reports", [["sample", "report", "revision", "issued", "by", "SHA-256"], *rows])
