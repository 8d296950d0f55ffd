"""A column of dates, in whichever one form fits all of it."""

import datetime
import re
from typing import Literal

from pollen_jax.errors import InputError

Order = Literal["day-first", "month-first"]
_CLEAR = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"),
    *("%d-%b-%Y", "%d-%b-%y", "%d %B %Y", "%d %b %Y", "%B %d, %Y", "%b %d, %Y"),
)
_FORMS = {
    order: [mark.join((*parts, year)) for mark in marks for year in ("%Y", "%y")]
    for order, parts, marks in (
        ("day-first", ("%d", "%m"), "./-"),
        ("month-first", ("%m", "%d"), "/-"),
    )
}


def read_dates(origins: dict[str, str], order: Order | None) -> dict[str, datetime.date]:
    """`origins` has each cell's row."""
    cells = [cell for cell in origins if cell]
    forms = [form for own, forms in _FORMS.items() if order in (None, own) for form in forms]
    # A workbook's real dates come as ISO, and may stand among typed ones.
    iso = {cell: _parsed(cell, "%Y-%m-%d") for cell in cells}
    readings = [[iso[cell] or _parsed(cell, form) for cell in cells] for form in (*_CLEAR, *forms)]
    fitting = {tuple(filter(None, dates)) for dates in readings if all(dates)}
    if len(fitting) == 1:
        return dict(zip(cells, fitting.pop(), strict=True))
    if fitting:
        cell = next(c for c, *dates in zip(cells, *fitting, strict=True) if len(set(dates)) > 1)
        raise InputError(
            f"{origins[cell]}: '{cell}' may have its day or its month first. Pass --dates "
            "day-first or --dates month-first, or write dates as 2026-05-31."
        )
    cell = cells[max(readings, key=lambda dates: sum(map(bool, dates))).index(None)]
    raise InputError(
        f"{origins[cell]}: '{cell}' is no date, or is written unlike the others. Write dates as "
        "2026-05-31."
    )


def order_named_in(hint: str) -> Order | None:
    """As a heading such as `date (dd/mm/yyyy)` does."""
    firsts: dict[str, Order] = {"dm": "day-first", "md": "month-first"}
    named = re.match(r"([dm])\1?\W([dm])", hint.lower())
    return firsts.get(named[1] + named[2]) if named else None


def _parsed(cell: str, form: str) -> datetime.date | None:
    try:
        return datetime.datetime.strptime(re.sub(r"[ T]\d\d?:\d\d(:\d\d)?$", "", cell), form).date()
    except ValueError:
        return None
