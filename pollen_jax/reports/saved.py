"""A finished report, read back from its folder to be shown."""

from pathlib import Path
from typing import NamedTuple

from pollen_jax.reports.summary import WARNING
from pollen_jax.reports.tallies import Line


class SavedReport(NamedTuple):
    lines: list[Line]
    facts: list[tuple[str, str]]
    warnings: list[str]
    sample_pages: list[str]  # the names of the files
    has_tilia: bool


def read_report(folder: Path) -> SavedReport | None:
    """From the workbook, which every release has written, and whose cells keep their types."""
    import openpyxl  # It is slow to load.

    if not (folder / "report.xlsx").exists():
        return None
    with (folder / "report.xlsx").open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True)
        header, *rows = book["report"].values
        _, *about = book["about"].values
    return SavedReport(
        lines=[dict(zip(header, row, strict=True)) for row in rows],
        facts=[(what, value) for what, value in about if what != WARNING],
        warnings=[text for what, text in about if what == WARNING],
        sample_pages=[path.name for path in sorted(folder.glob("sample_pages/*.html"))],
        has_tilia=(folder / "tilia.xlsx").exists(),
    )
