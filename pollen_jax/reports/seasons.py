"""Each taxon's pollen season in each year, from daily concentrations."""

import datetime
import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from pollen_jax.data.tables import heading
from pollen_jax.reports.cautions import Caution
from pollen_jax.reports.tallies import Line, Table, Tally

Day = datetime.date
_SITES = ("site", "trap", "station", "location")
_HEADER = (
    *("site", "year", "taxon", "start", "end", "days", "peak date", "peak per m³"),
    *("integral, grain days per m³", "days counted", "days missing", "missing"),
)


def season(values: Sequence[float], percent: float) -> tuple[int, int]:
    """The first and last index of the middle `percent` of the sum, as R's `pollen` has them."""
    running, tail = np.cumsum(values), (100 - percent) / 200
    start, end = (int(np.argmax(running > running[-1] * share)) for share in (tail, 1 - tail))
    return start, end


def season_tables(
    tally: Tally, lines: list[Line], percent: float
) -> tuple[list[Table], list[Caution]]:
    """The seasons, and a daily table for R. A day without a count is missing."""
    sites = {
        s.name: next((v for k, v in s.details.items() if heading(k) in _SITES), "")
        for s in tally.sheet.samples
    }
    days: dict[str, dict[Day, dict[str, float | None]]] = {}
    for line in (line for line in lines if line["date"] and line["role"] != "marker"):
        day = days.setdefault(sites[line["sample"]], {}).setdefault(line["date"], {})
        if line["taxon"] in day:
            text = (
                f"Two samples have the date {line['date']}, so no seasons are given. Tell their "
                "traps apart in a column `site`, or give the parts of one day one name."
            )
            return [], [Caution(text)]
        day[line["taxon"]] = line["grains_per_m3"]
    if not days:
        return [], []

    taxa = list(dict.fromkeys(line["taxon"] for line in lines if line["role"] != "marker"))
    seasons, daily, cautions = [], [], []
    for site, own in days.items():
        every = [min(own) + datetime.timedelta(n) for n in range((max(own) - min(own)).days + 1)]
        daily += [[site, day, *(own.get(day, {}).get(taxon) for taxon in taxa)] for day in every]
        for year, group in itertools.groupby(every, lambda day: day.year):
            of_year = list(group)
            counted = [day for day in of_year if own.get(day, {}).get(taxa[0]) is not None]
            missing = sorted(set(of_year) - set(counted))
            gaps = len(counted), len(missing), spans(missing)
            for taxon in taxa:
                if any(values := [own[day][taxon] or 0.0 for day in counted]):
                    start, end = (counted[index] for index in season(values, percent))
                    peak = counted[int(np.argmax(values))], max(values)
                    length = (end - start).days + 1
                    seasons.append(
                        [site, year, taxon, start, end, length, *peak, sum(values), *gaps]
                    )
            if missing and counted:
                cautions.append(
                    Caution(
                        f"{len(missing)} days of {year}{f' at {site}' if site else ''} have no "
                        f"count ({spans(missing, 5)}), so the seasons' integrals are too low.",
                        taxon="seasons",
                    )
                )
    skipped = 0 if any(days) else 1  # The first column is left out if no site has a name.
    tables = (
        Table("seasons", [[*_HEADER], *seasons]),
        Table("daily", [["site", "date", *taxa], *daily]),
    )
    return [Table(t.name, [row[skipped:] for row in t.rows]) for t in tables], cautions


def spans(days: Iterable[Day], most: int | None = None) -> str:
    runs = itertools.groupby(enumerate(days), lambda pair: pair[1].toordinal() - pair[0])
    ends = [[day for _, day in run] for _, run in runs]
    texts = [f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in ends]
    return ", ".join(texts[:most]) + (", …" if len(texts[:most]) < len(texts) else "")
