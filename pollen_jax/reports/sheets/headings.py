"""Which column of a sample sheet is which, and in what unit."""

import difflib
import re
import unicodedata
from typing import NamedTuple

from pollen_jax.data.tables import Row, heading
from pollen_jax.errors import InputError

# Our name for a column, and its other names.
NAMES = {
    "sample": ("sample name", "sample id", "name"),
    "images": ("image", "files", "file", "file name", "folder", "pattern"),
    "date": ("day", "sampling date", "sample date"),
    "unit": ("size unit",),
    "volume": ("air volume", "sampled volume", "sample volume", "volume sampled"),
    "examined area": ("area examined", "area"),
    "deposit area": ("total area",),
    "examined percent": ("percent examined", "examined percentage", "examined"),
    "depth": ("sample depth",),
    "age": ("sample age",),
    "size": ("sample size", "amount", "weight", "mass", "sample weight", "sample mass"),
    "markers added": ("marker added", "spike"),
    "markers counted": ("marker count", "marker counted"),
}
_SPIKE = ("size", "markers added", "markers counted")
USED = {
    "counts": ("date",),
    "air": ("date", "volume", "examined area", "examined percent", "deposit area"),
    "honey": ("date", "examined percent", *_SPIKE),
    "sediment": ("date", "depth", "age", "volume", *_SPIKE),
}
# A heading with one of these words is meant for that column, which has a default or may be missing.
_TELLING_WORDS = {
    **dict.fromkeys(("vol", "volume", "volumen", "flow"), "volume"),
    **dict.fromkeys(("deposit", "tape"), "deposit area"),
    **dict.fromkeys(("added", "spiked", "tablets"), "markers added"),
    **dict.fromkeys(("marker", "markers"), "markers counted"),
    "depth": "depth",
}
NEAR = 0.8  # difflib's ratio

_LITRES = ("l", "litre", "litres", "liter", "liters", "dm3")
_AREAS = {"mm2": 1, "cm2": 100, "μm2": 1e-6, "um2": 1e-6}
# In the unit that the formulas take, which comes first.
_FACTORS: dict[str, dict[str, float]] = {
    "volume": {"m3": 1, **dict.fromkeys(_LITRES, 1e-3)},
    "examined area": _AREAS,
    "deposit area": _AREAS,
    "examined percent": {"%": 1, "percent": 1, "fraction": 100},
}
GRAMS = {"g": 1, "gram": 1, "grams": 1, "mg": 1e-3, "kg": 1000}
_UNITS = {
    *(u for f in _FACTORS.values() for u in f),
    *GRAMS,
    "cm",
    "mm",
    "m",
    "cm3",
    "ml",
    "cc",
    "ka",
    "bp",
}
_KEYS = {heading(name): key for key, others in NAMES.items() for name in (key, *others)}


class Column(NamedTuple):
    place: int
    unit: str  # as it is written
    factor: float = 1  # to the unit that the formulas take


def is_header(row: Row) -> bool:
    return {"sample", "images"} <= {_parsed(cell)[0] for cell in row.cells}


def columns_of(header: Row, kind: str) -> tuple[dict[str, Column], list[int]]:
    """Those that this kind of report uses, by their keys in `NAMES`; and the others."""
    found: dict[str, list[Column]] = {}
    for index, (key, unit) in enumerate(map(_parsed, header.cells)):
        if key in ("sample", "images", "unit", *USED[kind]):
            found.setdefault(key, []).append(Column(index, unit))
    columns = {}
    for key, alike in found.items():
        # Beside `sample`, a column `name` is something else.
        exact = [c for c in alike if heading(header.cells[c.place]) == heading(key)]
        if len(alike := exact if exact and key not in _FACTORS else alike) > 1:
            both = " and ".join(f"'{header.cells[column.place]}'" for column in alike)
            raise InputError(f"{header.origin}: {both} are both read as '{key}'. Rename one.")
        columns[key] = alike[0]._replace(factor=_factor(key, alike[0], header, kind))

    taken = {column.place for column in columns.values()}
    others = [
        index for index, cell in enumerate(header.cells) if cell.strip() and index not in taken
    ]
    lacking = [key for key in USED[kind] if key not in columns]
    for cell in (header.cells[index] for index in others):
        if not _parsed(cell)[0] and (meant := nearly(cell, lacking)):
            raise InputError(
                f"{header.origin}: the heading '{cell}' is unknown. Did you mean '{meant}'? If it "
                "is something else, give it a heading that is less like that."
            )
    return columns, others


def nearly(cell: str, keys: list[str]) -> str | None:
    words = re.findall(r"[^\W\d_]+", cell.casefold())
    names = [name for name, key in _KEYS.items() if key in keys]
    for text in (heading(cell), "".join(word for word in words if word not in _UNITS)):
        # Two letters that changed places make a short word very unlike itself.
        swapped = [name for name in names if sorted(name) == sorted(text)]
        if close := swapped or difflib.get_close_matches(text, names, 1, NEAR):
            return _KEYS[close[0]]
    return next((_TELLING_WORDS[w] for w in words if _TELLING_WORDS.get(w) in keys), None)


def plain_unit(unit: str) -> str:
    return re.sub(r"[\s^]|^in\b", "", unicodedata.normalize("NFKC", unit).casefold())


def _parsed(cell: str) -> tuple[str, str]:
    """Its key in `NAMES`, or nothing; and its unit, in brackets or after the name."""
    cell = cell.replace("（", "(").replace("）", ")")  # as East Asian keyboards type them
    if inside := re.search(r"[(\[](.*?)[)\]]", cell):
        splits = [(cell, inside[1])]
    else:
        splits = [(cell[:n], cell[n:].strip(" _,/")) for n in range(min(len(cell), 60), 0, -1)]
        splits = [(name, unit) for name, unit in splits if not unit or plain_unit(unit) in _UNITS]
    for name, unit in splits:
        if key := _KEYS.get(heading(name)):
            if key.startswith("examined"):  # Its unit says more than its name.
                key = next(
                    (k for k in _FACTORS if k.startswith("ex") and plain_unit(unit) in _FACTORS[k]),
                    key,
                )
            return key, unit.strip()
    return "", ""


def _factor(key: str, column: Column, header: Row, kind: str) -> float:
    if key not in _FACTORS or not column.unit or (key, kind) == ("volume", "sediment"):
        return 1
    if (factor := _FACTORS[key].get(plain_unit(column.unit))) is None:
        raise InputError(
            f"{header.origin}: the unit of '{header.cells[column.place]}' is unknown. Give it in "
            f"{' or '.join(list(_FACTORS[key])[:2])}."
        )
    return factor
