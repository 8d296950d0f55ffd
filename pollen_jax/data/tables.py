"""Tables as people and spreadsheets save it. Every cell stays text."""

import csv
import io
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pollen_jax.data import workbooks
from pollen_jax.errors import InputError, some_of
from pollen_jax.files import read_text

Columns = Mapping[str, Collection[str]]  # our name for a column → other names, as `heading` gives

SLIDE_HEADINGS = ("slide", "slideid", "slidename", "slideno", "slidenr", "slidenumber")
IMAGE_HEADINGS = (
    "file",
    "filename",
    "filepath",
    "path",
    "img",
    "imagename",
    "imagepath",
    "imagefile",
    "imageid",
)
CLASS_HEADINGS = ("class", "classname", "label", "labelname", "category", "categoryname", "species")

TEXT_SUFFIXES = (".csv", ".tsv")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, *workbooks.SUFFIXES)
_DELIMITERS = ",;\t|"
_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_COULD_BE_THOUSANDS = re.compile(r"-?[1-9][0-9]?[.,][0-9]{3}")


class Row(NamedTuple):
    origin: str  # file and line
    cells: list[str]  # without the empty ones at the end

    def get(self, index: int | None) -> str:
        return self.cells[index] if index is not None and index < len(self.cells) else ""


def read_rows(
    path: Path,
    encoding: str | None = None,
    shown_as: str | None = None,
    fits: Callable[[list[Row]], object] = bool,
) -> list[Row]:
    """The rows that hold anything. Of a workbook's several sheets, the one that `fits` is read."""
    name = shown_as or str(path)
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{name}: save it as .xlsx or as 'CSV UTF-8'.")
    if path.suffix.lower() not in workbooks.SUFFIXES:
        return _tidied(name, _delimited(read_text(path, encoding), name))
    sheets = {
        title: rows
        for title, lines in workbooks.sheets_of(path, name).items()
        if (rows := _tidied(f"{name}, sheet '{title}'", lines))
    }
    fitting = [title for title, rows in sheets.items() if fits(rows)]
    if len(fitting) > 1:
        raise InputError(
            f"{name} has several such tables: {some_of(fitting)}. Keep one, or hide the rest."
        )
    return sheets[fitting[0]] if fitting else next(iter(sheets.values()), [])


def _delimited(text: str, name: str) -> Iterator[tuple[int, list[str]]]:
    """Split at whichever delimiter the text uses."""
    delimiter = max(_DELIMITERS, key=lambda candidate: _fit(text[:20_000], candidate))
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=delimiter,
        skipinitialspace=f'{delimiter} "' in text,
    )
    try:
        yield from ((reader.line_num, cells) for cells in reader)
    except csv.Error as error:
        raise InputError(f"{name}, row {reader.line_num}: {error}.") from error


def _tidied(name: str, lines: Iterable[tuple[int, list[str]]]) -> list[Row]:
    rows = []
    for line, cells in lines:
        while cells and not cells[-1].strip():
            cells.pop()
        if cells and not cells[0].lower().startswith("sep="):
            rows.append(Row(f"{name}, row {line}", cells))
    # A table that was typed a few columns into its sheet.
    margin = 0
    while (wide := [r for r in rows if len(r.cells) > margin + 1]) and not any(
        row.cells[margin].strip() for row in wide
    ):
        margin += 1
    return [Row(row.origin, row.cells[margin:] or row.cells) for row in rows] if margin else rows


def _fit(sample: str, delimiter: str) -> tuple[int, bool]:
    """How many lines a delimiter splits. Commas lose a tie, as they may be decimal ones."""
    lines = [re.sub('"[^"]*"', "", line) for line in sample.splitlines()]
    return sum(delimiter in line for line in lines), delimiter != ","


def heading(cell: str) -> str:
    """A column's name without case, punctuation or a unit: 'X-min (px)' is 'xmin'."""
    return re.sub(r"[(\[].*?[)\]]|[\W_]", "", cell.casefold())


def locate(row: Row, columns: Columns) -> dict[str, int]:
    """Where each of `columns` stands in a header. Earlier names are preferred."""
    headings = [heading(cell) for cell in row.cells]
    found = {}
    for column, others in columns.items():
        if name := next((name for name in (column, *others) if name in headings), None):
            if headings.count(name) > 1:
                raise InputError(f"{row.origin}: two columns are called '{name}'. Rename one.")
            found[column] = headings.index(name)
    return found


def read_pairs(path: Path, columns: Columns, encoding: str | None) -> list[tuple[str, str, str]]:
    """(origin, first, second) from a table with these two columns, or two and no header."""
    rows = read_rows(
        path, encoding, fits=lambda own: any(len(locate(r, columns)) == 2 for r in own)
    )
    for position, row in enumerate(rows):
        if len(found := locate(row, columns)) == 2:
            first, second = found.values()
            body = [other for other in rows[position + 1 :] if other.cells != row.cells]
            break
    else:
        first, second = 0, 1
        start = next((i for i, row in enumerate(rows) if len(row.cells) > 1), len(rows))
        body = rows[start:]
        if not body or any(len(row.cells) > 2 for row in body):
            raise InputError(f"{path} needs a header with the columns {' and '.join(columns)}.")
    return [(row.origin, row.get(first).strip(), row.get(second).strip()) for row in body]


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(_unspaced(cell)) is not None


def could_be_thousands(cell: str) -> bool:
    return _COULD_BE_THOUSANDS.fullmatch(_unspaced(cell)) is not None


class Numbers:
    """Reads one file's numbers, with a decimal point or a decimal comma as the file has them."""

    def __init__(self, cells: Iterable[str]) -> None:
        clear = [c for c in map(_unspaced, cells) if not _COULD_BE_THOUSANDS.fullmatch(c)]
        self._has_decimal_commas = any("," in cell and is_number(cell) for cell in clear)

    def __call__(self, cells: Sequence[str], origin: str) -> list[float]:
        doubtful = "." if self._has_decimal_commas else ","
        for cell in map(_unspaced, cells):
            if doubtful in cell and _COULD_BE_THOUSANDS.fullmatch(cell):
                raise InputError(
                    f"{origin}: '{cell}' may have a decimal or a thousands separator. "
                    "Write numbers with a decimal point and no grouping."
                )
        return [number(cell, origin) for cell in cells]


def number(value: object, origin: str) -> float:
    text = _unspaced(str(value))
    if not _NUMBER.fullmatch(text) or not math.isfinite(parsed := float(text.replace(",", "."))):
        cause = "a number is missing" if text in ("", "None") else f"'{text[:40]}' is not a number"
        raise InputError(f"{origin}: {cause}. Correct the entry or remove it.")
    return parsed


def _unspaced(cell: str) -> str:
    return re.sub(r"(?<=\d)\s(?=\d{3}\b)", "", cell.strip()).replace("−", "-")
