"""An Excel workbook's cells as the text that a person would have typed into a CSV."""

import datetime
import warnings
import zipfile
from pathlib import Path
from typing import Any

from pollen_jax.errors import InputError

SUFFIXES = (".xlsx", ".xlsm")
MAX_UNPACKED_BYTES = 256 << 20


def sheets_of(path: Path, shown_as: str) -> dict[str, list[tuple[int, list[str]]]]:
    """Each visible sheet's rows, with their numbers."""
    import openpyxl  # It is slow to load, and most commands never need it.

    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB")
        # It warns of each feature that it does not keep, though nothing is written back.
        with warnings.catch_warnings(action="ignore"), path.open("rb") as a, path.open("rb") as b:
            results = openpyxl.load_workbook(a, read_only=True, data_only=True)
            typed = openpyxl.load_workbook(b, read_only=True)
            shown = [sheet for sheet in results.worksheets if sheet.sheet_state == "visible"]
            return {sheet.title: _rows(sheet, typed[sheet.title]) for sheet in shown}
    except Exception as error:  # The zip, the XML and openpyxl each raise their own.
        raise InputError(
            f"{shown_as} cannot be read as a workbook ({error}). Open it in Excel and save it "
            "again, without a password."
        ) from error


def _rows(results: Any, typed: Any) -> list[tuple[int, list[str]]]:
    rows = []
    for sheet in (results, typed):
        sheet.reset_dimensions()  # Some programs state them wrongly.
    for number, (row, sources) in enumerate(zip(results, typed, strict=True), start=1):
        for cell, source in zip(row, sources, strict=True):
            # Taken for an empty cell, it would get a default.
            if source.data_type == "f" and cell.value is None and cell.data_type == "n":
                raise ValueError(f"the formula in {source.coordinate} was never worked out")
        rows.append((number, [_text(cell) for cell in row]))
    return rows


def _text(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case datetime.datetime():
            return value.isoformat(" ").removesuffix(" 00:00:00")
        case int() | float() if "%" in cell.number_format and '"%' not in cell.number_format:
            return f"{100 * value:.15g}%"
        case float():
            return f"{value:.15g}"
    return str(value)
