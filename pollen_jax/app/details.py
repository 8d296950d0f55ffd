"""From the tables that the user has typed to the sheets that `report` takes."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from pollen_jax.app.folder import Settings
from pollen_jax.counting.predictions import Predictions
from pollen_jax.errors import InputError
from pollen_jax.reports.options import ReportOptions
from pollen_jax.reports.spreadsheets import write_workbook
from pollen_jax.reports.tallies import Table

_SPIKE = ("markers added", "markers counted")
SAMPLE_COLUMNS = {
    "counts": ("date", "client", "note"),
    "air": (
        *("date", "examined percent", "examined area (mm²)", "deposit area (mm²)", "volume (m³)"),
        *("site", "note"),
    ),
    "honey": ("date", "client", "weight (g)", "examined percent", *_SPIKE, "note"),
    "sediment": ("depth (cm)", "age", "size", "unit", *_SPIKE, "note"),
}
TAXON_COLUMNS = ("role", "group")


def samples_of(predictions: Predictions) -> dict[str, list[str]]:
    """Each entry of the folder `samples` is one. Its values are how a sheet names its images."""
    shelf, patterns = Path(predictions.folder).parent.parent / "samples", dict[str, set[str]]()
    for image in predictions.images:
        top, file = image.name.split("/")[0], Path(os.path.normpath(image.files[0]))
        if file.is_relative_to(shelf):
            sample = file.relative_to(shelf).parts[0]
        else:  # A command has counted images from elsewhere.
            sample = top if "/" in image.name else "all images"
        patterns.setdefault(sample, set()).add(top)
    return {name: sorted(own) if len(patterns) > 1 else ["*"] for name, own in patterns.items()}


@contextlib.contextmanager
def as_options(
    settings: Settings, predictions: Predictions, folder: Path
) -> Iterator[ReportOptions]:
    """Writes the sheets into `folder`. An error about a row is reworded to name its sample."""
    patterns_of = samples_of(predictions)
    typed = {name: settings.samples.get(name, {}) for name in patterns_of}
    columns = [c for c in SAMPLE_COLUMNS[settings.kind] if any(t.get(c) for t in typed.values())]
    rows = [
        [name, pattern, *(typed[name].get(column, "") if not n else "" for column in columns)]
        for name, patterns in patterns_of.items()
        for n, pattern in enumerate(patterns)
    ]
    samples, taxa = folder / "samples.xlsx", folder / "taxa.xlsx"
    write_workbook(samples, [Table("samples", [["sample", "images", *columns], *rows])])
    described = [[t, *(own.get(c, "") for c in TAXON_COLUMNS)] for t, own in settings.taxa.items()]
    write_workbook(taxa, [Table("taxa", [["taxon", *TAXON_COLUMNS], *described])])
    try:
        yield ReportOptions(
            kind=settings.kind,
            samples=samples,
            taxa=taxa if described else None,
            laboratory=settings.laboratory,
            analyst=settings.analyst,
            page=settings.page,
        )
    except InputError as error:
        origin = rf"{re.escape(str(samples))}[^:]*?row (\d+)"
        raise InputError(
            re.sub(origin, lambda row: rows[int(row[1]) - 2][0], str(error))
        ) from error
