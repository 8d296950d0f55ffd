"""Tables for people, in which no name can be taken for a formula."""

import csv
import datetime
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xlsxwriter

from pollen_jax.reports.tallies import Table

_FORMULA_STARTS = ("=", "+", "-", "@")
DECIMALS = 4
WIDEST_COLUMN = 900  # pixels


def write_guarded_csv(path: Path, rows: Sequence[Sequence[Any]]) -> None:
    """With a byte-order mark, without which Excel garbles accents."""

    def cell(value: Any) -> Any:
        if isinstance(value, str) and (
            value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r"))
        ):
            return f"'{value}"
        return round(value, DECIMALS) if isinstance(value, float) else value

    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([map(cell, row) for row in rows])


def write_workbook(path: Path, tables: Sequence[Table]) -> None:
    """Made in memory, since XlsxWriter meets a full disk with an error of its own, and a mess."""
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        bold, decimal, day = map(
            book.add_format, ({"bold": True}, {"num_format": "0.00"}, {"num_format": "yyyy-mm-dd"})
        )
        for table in tables:
            sheet = book.add_worksheet(table.name)
            for row, values in enumerate(table.rows):
                for column, value in enumerate(values):
                    if isinstance(value, str):
                        sheet.write_string(row, column, value, None if row else bold)
                    elif isinstance(value, datetime.date):
                        sheet.write_datetime(row, column, value, day)
                    elif value is not None:
                        sheet.write_number(
                            row, column, value, decimal if isinstance(value, float) else None
                        )
            sheet.freeze_panes(1, 0)
            sheet.autofit(WIDEST_COLUMN)
    path.write_bytes(content.getvalue())
