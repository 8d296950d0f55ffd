"""A long list is shown a page at a time, so that a screen takes no longer as the years pass."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlencode

ROWS = 50
Content = dict[str, Any]  # the variables of a template
Query = Mapping[str, str]


class Page(NamedTuple):
    rows: Sequence[Any]
    first: int  # the place of its first row among all, from 1
    total: int
    before: str  # the address of the page before it, or ""
    after: str


def page_of(rows: Sequence[Any], query: Query, key: str = "page", size: int = ROWS) -> Page:
    """The query has the page's number under `key`."""
    last, typed = max(1, math.ceil(len(rows) / size)), query.get(key, "")[:9]
    number = min(last, max(1, int(typed))) if typed.isdecimal() else 1

    def address(other: int) -> str:
        return f"?{urlencode({**query, key: other})}#{key}" if 1 <= other <= last else ""

    start = (number - 1) * size
    return Page(
        rows[start : start + size], start + 1, len(rows), address(number - 1), address(number + 1)
    )
