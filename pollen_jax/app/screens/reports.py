"""The screens of issued reports, and of tables over them."""

import csv
import io

from pollen_jax.app.screens.paging import Content, Query, page_of
from pollen_jax.app.state import AppState
from pollen_jax.errors import InputError
from pollen_jax.laboratory.details import read_date
from pollen_jax.laboratory.editing import kind_called
from pollen_jax.laboratory.selection import Selection
from pollen_jax.laboratory.settings import Settings
from pollen_jax.laboratory.tables import is_selected

SHOWN_COLUMNS = 30  # of a table's samples. Its files have all.


def selection_in(query: Query, settings: Settings) -> Selection:
    since, until = (query.get(key, "").strip() for key in ("since", "until"))
    return Selection(
        kind=kind_called(query["kind"]) if query.get("kind") else None,
        match=query.get("match", ""),
        since=read_date(since, settings.dates) if since else None,
        until=read_date(until, settings.dates) if until else None,
    )


def reports(state: AppState, query: Query) -> Content:
    lab, found, fault = state.lab, [], ""
    newest_first = [own[-1] for own in reversed(lab.register.by_sample().values())]
    try:
        selection = selection_in(query, lab.settings())
        found = [report for report in newest_first if is_selected(report, selection)]
    except InputError as error:
        fault = str(error)
    folders = (path / "report" for path in reversed(lab.entries("counts")))
    others = page_of([f for f in folders if (f / "report.xlsx").is_file()], query, "others", 10)
    return {
        "has_reports": bool(newest_first),
        "fault": fault,
        "unopened": lab.register.faults,
        "page": page_of(found, query),
        "current": sum(not report.is_withdrawal for report in found),
        "others": others._replace(
            rows=[
                (
                    f.parent.name,
                    lab.name_of(f),
                    sorted(p.name for p in f.glob("sample_pages/*.html")),
                )
                for f in others.rows
            ]
        ),
    }


def report(state: AppState, query: Query) -> Content:
    """It outlasts its sample."""
    every = state.lab.register.by_sample().values()
    if not (revisions := next((r for r in every if r[0].number == query.get("number")), None)):
        raise InputError("There is no such report.")
    sample = next((s for s in state.lab.samples.all() if s.id == revisions[0].sample), None)
    return {
        "title": f"Report {revisions[0].number}: {revisions[-1].name}",
        "revisions": revisions,
        "sample": sample,
        "note": state.status(sample).note if sample else "",
    }


def table(state: AppState, query: Query) -> Content:
    if not (made := state.tables.get(query.get("id", ""))):
        raise InputError("That table is no longer kept. Make it again under Reports.")

    def rows_of(name: str) -> list[list[str]]:
        text = made.files.get(name, b"").decode("utf-8-sig")
        return list(csv.reader(io.StringIO(text, newline="")))

    matrix = rows_of("matrix.csv")
    return {
        "title": f"Table of {len(matrix[0]) - 1} reports" if matrix[0][2:] else "Table of 1 report",
        "made": made,
        "matrix": [row[: 1 + SHOWN_COLUMNS] for row in matrix],
        "is_cut": len(matrix[0]) > 1 + SHOWN_COLUMNS,
        "agreement": rows_of("agreement.csv"),
    }
