"""What a person types about a sample: read as a sheet's cells are, and refused cell by cell."""

import contextlib
import datetime
import re
from collections.abc import Sequence

from pollen_jax.data.tables import Row, number
from pollen_jax.errors import InputError
from pollen_jax.laboratory.samples import Sample
from pollen_jax.laboratory.settings import Settings
from pollen_jax.reports.metadata import Metadata
from pollen_jax.reports.options import Kind
from pollen_jax.reports.sheets import ungrouped
from pollen_jax.reports.sheets.dates import Order, read_dates
from pollen_jax.reports.sheets.samples import SampleParser, SampleSheet

MOST_LETTERS = 500
FIRST_YEAR = 1900
_SPIKE = ("markers added", "markers added sd", "markers counted")
COLUMNS: dict[Kind, tuple[str, ...]] = {
    "counts": ("date", "client", "note"),
    "air": (
        *("date", "examined percent", "examined area (mm²)", "deposit area (mm²)", "volume (m³)"),
        *("photographed", "site", "note"),
    ),
    "honey": ("date", "client", "weight (g)", "examined percent", *_SPIKE, "note"),
    "sediment": ("depth (cm)", "age", "size", "unit", *_SPIKE, "site", "note"),
}


def cells_of(sample: Sample) -> dict[str, str]:
    """Those that its kind has, and that are filled. The others wait for a change of kind."""
    typed = sample.record.details
    return {column: typed[column] for column in COLUMNS[sample.record.kind] if typed.get(column)}


def tidied(kind: Kind, column: str, text: str, dates: Order | None) -> str:
    """A cell as it is stored.

    Raises:
        InputError: If a report could not read it.
    """
    if column not in (columns := COLUMNS[kind]):
        raise InputError(f"A sample of its kind has no '{column}', but {', '.join(columns)}.")
    if len(text := " ".join(text.split())) > MOST_LETTERS:
        raise InputError(f"A cell may have {MOST_LETTERS} letters at most.")
    if text and column == "date":
        return read_date(text, dates).isoformat()
    # A spread may be typed before the number that it belongs to. The report compares the two.
    cells = {"markers added": "1000000000"} if column == "markers added sd" else {}
    try:
        _sheet("", kind, cells | {column: text})
    except InputError as error:
        raise InputError(str(error).removeprefix(": ")) from error
    return text


def read_date(text: str, order: Order | None) -> datetime.date:
    own_orders: tuple[Order, ...] = (order,) if order else ("day-first", "month-first")
    readings = set()
    # With full stops, the day comes first everywhere. 26-05-13 may have its year at either end.
    for each in ("day-first",) if "." in text else own_orders:
        with contextlib.suppress(InputError):
            readings |= set(read_dates({text: ""}, each).values())
    if len(readings) > 1:
        both = " or ".join(f"{day.day} {day:%B}" for day in sorted(readings))
        raise InputError(
            f"'{text}' may be {both}. Write it as 2026-05-31, or say under Laboratory how you "
            "write dates."
        )
    if not readings or re.fullmatch(r"\d\d-\d\d-\d\d", text):
        raise InputError(f"'{text}' is no date. Write it as 2026-05-31 or 31.05.2026.")
    if not FIRST_YEAR <= (day := readings.pop()).year <= datetime.date.today().year + 1:
        raise InputError(f"'{text}' would be in the year {day.year}. Write all four digits of it.")
    return day


def order_shown_by(dates: Sequence[str]) -> Order | None:
    """Of a pasted column, in which 13/06 tells how to read 05/06."""
    orders: tuple[Order, ...] = ("day-first", "month-first")
    fitting = []
    for order in orders:
        with contextlib.suppress(InputError):
            read_dates(dict.fromkeys(map(str.strip, dates), ""), order)
            fitting.append(order)
    return fitting[0] if len(fitting) == 1 else None


def read_count(text: str) -> int:
    count = number(ungrouped(text), "The count")
    if not 0 <= count < 1e9 or not count.is_integer():
        raise InputError(f"'{text}' is no count. Give grains, not shares or concentrations.")
    return int(count)


def metadata_of(sample: Sample, images: list[str], settings: Settings) -> Metadata:
    if date := (cells := cells_of(sample)).get("date"):
        read_date(date, None)  # The second release stored any year.
    sheet = _sheet(sample.name, sample.record.kind, cells)
    sheet.samples[0].images = images
    taxa = {name: settings.taxon(name, sample.record.kind) for name in settings.listed_taxa()}
    return Metadata(sheet, taxa)


def _sheet(name: str, kind: Kind, cells: dict[str, str]) -> SampleSheet:
    row = Row(name, list(cells.values()))
    parser = SampleParser(Row(name, list(cells)), [row], kind)
    return SampleSheet(list(parser.samples({name: [row]}).values()), parser.units)
