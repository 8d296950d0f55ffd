"""The sample sheet: which images make each sample, and what is known about it."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from pollen_jax.data.labels.reader import clean_name
from pollen_jax.data.tables import Numbers, Row, could_be_thousands
from pollen_jax.errors import InputError
from pollen_jax.reports.options import Kind, ReportOptions
from pollen_jax.reports.sheets import carried, typed_rows, ungrouped
from pollen_jax.reports.sheets.dates import Order, order_named_in, read_dates
from pollen_jax.reports.sheets.headings import columns_of, is_header
from pollen_jax.reports.sheets.image_patterns import ImagePatterns

_TEXTS = ("sample", "images", "date", "unit")
# These belong to a row's images. The other quantities belong to the whole sample.
_ADDED_UP = ("examined area", "examined percent", "markers counted")


@dataclass
class Sample:
    name: str
    images: list[str] = field(default_factory=list)
    origin: str = ""
    quantities: dict[str, float] = field(default_factory=dict)  # by the keys of `headings.NAMES`
    date: datetime.date | None = None
    unit: str = ""  # of its size
    details: dict[str, str] = field(default_factory=dict)  # the columns that we do not use
    warnings: list[str] = field(default_factory=list)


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


def read_samples(path: Path, files: Mapping[str, str], options: ReportOptions) -> SampleSheet:
    """`files` has the path of each image, by its name. A sample may have several rows."""
    header, *body = typed_rows(path, options.encoding, is_header) or [Row(str(path), [])]
    if not is_header(header):
        raise InputError(f"{path} needs a header with the columns sample and images.")
    if not body:
        raise InputError(f"{path} lists no sample under its header.")
    parser = SampleParser(header, body, options.kind, options.dates)
    rows_of: dict[str, list[Row]] = {}
    for row in body:
        if not (name := clean_name(parser.cell(row, "sample"))):
            raise InputError(f"{row.origin}: the row names no sample. Fill it in on every row.")
        rows_of.setdefault(name, []).append(row)

    samples = {name: parser.sample(name, rows) for name, rows in rows_of.items()}
    patterns, owners = ImagePatterns(files), dict[str, str]()
    for name, rows in rows_of.items():
        for row in rows:
            for image in patterns.named_by(parser.cell(row, "images"), row.origin):
                if owners.setdefault(image, name) != name:
                    raise InputError(
                        f"{row.origin}: {image} is in both '{owners[image]}' and '{name}'."
                    )
    for image, name in owners.items():
        samples[name].images.append(image)
    return SampleSheet(list(samples.values()), parser.units)


class SampleParser:
    """Turns cells of text into a sample's numbers, date and unit, for a sheet and for the app.

    It takes all rows first, because the decimal mark and the form of dates are the whole table's.
    An error begins with the `origin` of its row.
    """

    def __init__(
        self, header: Row, body: list[Row], kind: Kind, date_order: Order | None = None
    ) -> None:
        self.header = header
        self.columns, self.others = columns_of(header, kind)
        self.units = {key: column.unit for key, column in self.columns.items()}
        self.quantities = [key for key in self.columns if key not in _TEXTS]
        measures = [key for key in self.quantities if not key.startswith("markers")]
        self.numbers = Numbers(self.cell(row, key) for row in body for key in measures)
        order = date_order or order_named_in(self.units.get("date", ""))
        self.dates = read_dates({self.cell(row, "date"): row.origin for row in body}, order)

    def cell(self, row: Row, key: str) -> str:
        return row.get(self.columns[key].place).strip() if key in self.columns else ""

    def sample(self, name: str, rows: list[Row]) -> Sample:
        sample = Sample(name, origin=rows[0].origin)
        for key in self.quantities:
            given = [row for row in rows if self.cell(row, key)]
            values = [self._quantity(row, key) for row in given]
            if key not in _ADDED_UP:
                self._require_one(name, key, given, values)
            elif len(set(values)) < len(values):
                outcome = "once, as the whole sample's" if len(set(values)) == 1 else "for each"
                sample.warnings.append(
                    f"Its rows repeat a value of '{key}', which is counted {outcome}."
                )
            if values:
                sample.quantities[key] = sum(values) if len(set(values)) > 1 else values[0]
        dated = [row for row in rows if self.cell(row, "date")]
        dates = [self.dates[self.cell(row, "date")] for row in dated]
        self._require_one(name, "date", dated, dates)
        sample.date = next(iter(dates), None)
        sample.unit = next(filter(None, (self.cell(row, "unit") for row in rows)), "")
        details = [carried(self.header, row, self.others) for row in rows]
        sample.details = {
            key: "; ".join(dict.fromkeys(filter(None, (own[key] for own in details))))
            for key in details[0]
        }
        return sample

    def _require_one(self, name: str, key: str, rows: list[Row], values: Sequence[object]) -> None:
        for row, value in zip(rows, values, strict=True):
            if value != values[0]:
                raise InputError(
                    f"{row.origin}: '{name}' has another {key} in an earlier row. That belongs to "
                    "the whole sample: give it once, or make two samples."
                )

    def _quantity(self, row: Row, key: str) -> float:
        cell, factor = self.cell(row, key), self.columns[key].factor
        if key.startswith("markers"):
            cell = ungrouped(cell)
        elif (factor < 1 or key == "age") and could_be_thousands(cell) and cell.endswith("0"):
            raise InputError(
                f"{row.origin}: '{cell}' may have a decimal or a thousands separator. Write it "
                "without grouping, and without zeros at the end of its decimals."
            )
        elif key == "examined percent" and cell.endswith("%"):
            cell, factor = cell.removesuffix("%"), 1
        (value,) = self.numbers([cell], row.origin)
        if key.startswith("markers") and not value.is_integer():
            raise InputError(f"{row.origin}: '{cell}' markers is no whole number.")
        if key not in ("depth", "age") and (value < 0 or (value == 0 and key != "markers counted")):
            raise InputError(f"{row.origin}: '{cell}' must be more than 0.")
        return value * factor
