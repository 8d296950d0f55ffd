"""The two tables that a person types: the sample sheet and the taxon table."""

import datetime
import fnmatch
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from pollen_jax.console import log
from pollen_jax.data.images.names import ImageIndex, as_path
from pollen_jax.data.labels.reader import clean_name
from pollen_jax.data.tables import Numbers, Row, heading, locate, read_pairs, read_rows
from pollen_jax.errors import InputError, did_you_mean, some_of

ROLES = ("sum", "outside", "marker", "debris")
_ROLE_WORDS = {
    **{role: role for role in ROLES},
    **dict.fromkeys(("insum", "inthesum", "pollen", "pollensum"), "sum"),
    **dict.fromkeys(("outsidesum", "outsidethesum", "out", "excluded", "nectarless"), "outside"),
    "spike": "marker",
}
_QUANTITIES = {
    "volume": ("volumem3", "airvolume", "sampledvolume"),
    "examinedarea": ("examinedareamm2", "areaexamined", "area"),
    "depositarea": ("depositareamm2", "totalarea"),
    "examinedpercent": ("percentexamined", "examined"),
    "depth": ("depthcm",),
    "size": ("samplesize", "amount", "weight", "mass"),
    "markersadded": ("markeradded", "spike"),
    "markerscounted": ("markercount", "markercounted"),
}
_COLUMNS = {
    "sample": ("samplename", "sampleid", "name"),
    "images": ("image", "files", "file", "filename", "folder", "pattern"),
    "date": ("day",),
    "unit": ("sizeunit",),
    **_QUANTITIES,
}
# A unit in a heading must be the one that the formulas take.
_UNITS = {"volume": ("m3", "m³"), "examinedarea": ("mm2", "mm²"), "depositarea": ("mm2", "mm²")}
_DATE_FORMS = (
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%d %B %Y",
    "%d %b %Y",
)


@dataclass
class Sample:
    name: str
    images: list[str] = field(default_factory=list)
    origin: str = ""
    quantities: dict[str, float] = field(default_factory=dict)  # keys of _QUANTITIES
    date: datetime.date | None = None
    unit: str = ""  # of its size


@dataclass
class SampleSheet:
    samples: list[Sample]
    units: dict[str, str] = field(default_factory=dict)  # as the headings give them


def by_folder(images: Sequence[str]) -> SampleSheet:
    """Without a sheet, each folder of images is a sample."""
    samples: dict[str, Sample] = {}
    for image in images:
        folder = str(PurePosixPath(image).parent)
        name = "all images" if folder == "." else folder
        samples.setdefault(name, Sample(name)).images.append(image)
    return SampleSheet(list(samples.values()))


def read_samples(path: Path, images: Sequence[str], encoding: str | None, kind: str) -> SampleSheet:
    """A sample may have several rows, if they do not contradict each other."""
    rows = read_rows(path, encoding)
    header = next(
        (row for row in rows if {"sample", "images"} <= locate(row, _COLUMNS).keys()), None
    )
    if header is None:
        raise InputError(f"{path} needs a header with the columns sample and images.")
    columns = locate(header, _COLUMNS)
    body = [row for row in rows[rows.index(header) + 1 :] if row.cells != header.cells]
    if unused := [
        cell
        for index, cell in enumerate(header.cells)
        if cell.strip() and index not in columns.values()
    ]:
        log.warning(f"{header.origin}: these columns are not used: {some_of(unused)}.")
    units = _units(header, columns, kind)
    quantities = [key for key in _QUANTITIES if key in columns]
    numbers = Numbers(row.get(columns[key]) for row in body for key in quantities)
    dates = _dates({row.get(columns.get("date")).strip(): row.origin for row in body})
    index, samples, owners = ImageIndex(images), dict[str, Sample](), dict[str, str]()

    for row in body:
        if len(row.cells) > len(header.cells):
            raise InputError(
                f"{row.origin}: the row has more cells than the header. Quote any that holds a "
                "comma."
            )
        if not (name := clean_name(row.get(columns["sample"]))):
            raise InputError(f"{row.origin}: the row names no sample. Fill it in on every row.")
        sample = samples.setdefault(name, Sample(name, origin=row.origin))
        for image in _images(row.get(columns["images"]), images, index, row.origin):
            if owners.setdefault(image, name) != name:
                raise InputError(
                    f"{row.origin}: {image} is in both '{owners[image]}' and '{name}'."
                )
        for key in quantities:
            if cell := row.get(columns[key]).strip():
                value = _quantity(key, cell, numbers, row.origin)
                if sample.quantities.setdefault(key, value) != value:
                    raise InputError(
                        f"{row.origin}: '{name}' has another {header.cells[columns[key]]} in an "
                        "earlier row."
                    )
        date = dates.get(row.get(columns.get("date")).strip())
        if date and sample.date not in (None, date):
            raise InputError(f"{row.origin}: '{name}' has another date in an earlier row.")
        sample.date, sample.unit = (
            sample.date or date,
            sample.unit or row.get(columns.get("unit")).strip(),
        )
    if not samples:
        raise InputError(f"{path} lists no sample under its header.")
    for image, name in owners.items():
        samples[name].images.append(image)
    return SampleSheet(list(samples.values()), units)


def _units(header: Row, columns: dict[str, int], kind: str) -> dict[str, str]:
    units = {}
    for key, index in columns.items():
        cell = header.cells[index].replace("[", "(").replace("]", ")")
        if "(" in cell:
            units[key] = unit = cell.partition("(")[2].partition(")")[0].strip()
            if kind == "air" and key in _UNITS and unit.lower().replace("^", "") not in _UNITS[key]:
                raise InputError(f"{header.origin}: give '{cell}' in {_UNITS[key][1]}.")
    return units


def _quantity(key: str, cell: str, numbers: Numbers, origin: str) -> float:
    (value,) = numbers([cell.removesuffix("%") if key == "examinedpercent" else cell], origin)
    if key.startswith("markers") and not value.is_integer() and ("." in cell or "," in cell):
        raise InputError(
            f"{origin}: '{cell}' markers is no whole number. Write it without separators."
        )
    if key != "depth" and (value < 0 or (value == 0 and key != "markerscounted")):
        raise InputError(f"{origin}: '{cell}' must be more than 0.")
    return value


def _images(cell: str, images: Sequence[str], index: ImageIndex, origin: str) -> list[str]:
    """A file, a folder or a pattern with * and ?; or several, parted by semicolons or commas."""

    def matching(text: str) -> list[str]:
        pattern = str(as_path(text)).casefold().replace("[", "[[]")
        forms = (pattern, f"{pattern}/*", f"*/{pattern}", f"*/{pattern}/*")
        for group in (forms[:2], forms[2:]):
            if found := [
                i
                for i in images
                if any(fnmatch.fnmatchcase(str(as_path(i)).casefold(), f) for f in group)
            ]:
                return found
        return [exact] if (exact := index.find(text, origin)) else []

    if not cell.strip(" ,;"):
        raise InputError(f"{origin}: the row names no images. Fill them in, or remove the row.")
    if whole := matching(cell):
        return whole
    parts = {part: matching(part) for part in cell.replace(",", ";").split(";") if part.strip()}
    if missing := [part.strip() for part, found in parts.items() if not found]:
        raise InputError(
            f"{origin}: '{missing[0]}' matches none of the predicted images, such as {images[0]}."
        )
    return [image for found in parts.values() for image in found]


def _dates(origins: dict[str, str]) -> dict[str, datetime.date]:
    """All in the one form that fits the whole column."""
    cells = [cell for cell in origins if cell]

    def parsed(cell: str, form: str) -> datetime.date | None:
        try:
            return datetime.datetime.strptime(
                cell.removesuffix(" 00:00:00").removesuffix(" 00:00"), form
            ).date()
        except ValueError:
            return None

    readings = [[parsed(cell, form) for cell in cells] for form in _DATE_FORMS]
    fitting = {tuple(filter(None, dates)) for dates in readings if all(dates)}
    if len(fitting) == 1:
        return dict(zip(cells, fitting.pop(), strict=True))
    best = max(readings, key=lambda dates: sum(map(bool, dates)))
    cell = cells[best.index(None) if None in best else 0]
    cause = (
        "may have its day or its month first"
        if fitting
        else "is no date, or is written unlike the others"
    )
    raise InputError(f"{origins[cell]}: '{cell}' {cause}. Write dates as 2026-05-31.")


def read_roles(path: Path, taxa: Sequence[str], encoding: str | None) -> dict[str, str]:
    """taxon → one of ROLES"""
    roles: dict[str, str] = {}
    columns = {"taxon": ("class", "name", "taxa"), "role": ("group", "kind", "category", "type")}
    for origin, name, word in read_pairs(path, columns, encoding):
        if not (role := _ROLE_WORDS.get(heading(word))):
            raise InputError(f"{origin}: the role '{word}' is unknown. {did_you_mean(word, ROLES)}")
        alike = [taxon for taxon in taxa if taxon.casefold() == clean_name(name).casefold()]
        taxon = alike[0] if len(alike) == 1 else clean_name(name)
        if taxon not in taxa:
            log.warning(f"{origin}: nothing is counted as '{taxon}'. {did_you_mean(taxon, taxa)}")
        if roles.setdefault(taxon, role) != role:
            raise InputError(
                f"{origin}: '{taxon}' already has the role {roles[taxon]}. Keep one row."
            )
    return roles
