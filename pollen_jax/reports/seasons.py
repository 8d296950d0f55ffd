"""Each taxon's pollen season in each year, from daily concentrations."""

import datetime
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pollen_jax.data.tables import heading
from pollen_jax.errors import some_of
from pollen_jax.reports.cautions import Caution
from pollen_jax.reports.tallies import Counted, Line, Table
from pollen_jax.structures import Floats

Day = datetime.date
_SITES = ("site", "trap", "station", "location")
_HEADER = (
    *("site", "year", "taxon", "start", "end", "days", "peak date", "peak per m³"),
    *("integral, grain days per m³", "days counted", "days missing", "missing"),
    *("year begins", "withheld"),
)
QUIET_DAYS = 61  # The low point is the middle of the emptiest two months.
NEGLIGIBLE = 0.002  # of a year's pollen, in those months
LONG_GAP = 7  # days, which is one drum of a trap
# A long gap is supposed to go on for a fortnight as the week beside it did.
EDGE_DAYS, HIDDEN_DAYS = 7, 14
_COMMON_YEAR = Day(2001, 1, 1)


def season(values: Sequence[float], percent: float) -> tuple[int, int]:
    """The first and last index of the middle `percent` of the sum, as R's `pollen` has them."""
    running, tail = np.cumsum(values), (100 - percent) / 200
    start, end = (int(np.argmax(running > running[-1] * share)) for share in (tail, 1 - tail))
    return start, end


def seasons_of(series: Mapping[Day, float], percent: float) -> list[list[Any]]:
    """One taxon's rows, without its site and name. `series` has its counted days, in order."""
    if not any(series.values()):
        return []
    usual = _usual_year(series)
    cut = _low_point(usual)
    # A year is named after the calendar year of the usual peak.
    shift = int(np.argmax(usual) < _day_of_year(cut))
    first, last, rows = min(series), max(series), []
    for year in range(first.year - 1, last.year + 1):
        begins = cut.replace(year=year)
        days = _days(begins, cut.replace(year=year + 1) - datetime.timedelta(1))
        counted = [day for day in days if day in series]
        if not any(values := [series[day] for day in counted]):
            continue
        start, end = (counted[index] for index in season(values, percent))
        peak = counted[int(np.argmax(values))], max(values)
        found = [start, end, (end - start).days + 1, *peak, sum(values)]
        reason = _cut_off(series, days, (start, end), usual, (100 - percent) / 200)
        missing = [day for day in days if first < day < last and day not in series]
        gaps = len(counted), len(missing), spans(missing)
        rows.append(
            [year + shift, *([None] * len(found) if reason else found), *gaps, begins, reason]
        )
    return rows


def _usual_year(series: Mapping[Day, float]) -> Floats:
    """The mean on each day of the year, and 0 on one that was never counted."""
    places = [_day_of_year(day) for day in series]
    sums = np.bincount(places, list(series.values()), 365)
    return sums / np.bincount(places, minlength=365).clip(1)


def _low_point(usual: Floats) -> Day:
    """1 January if that is as quiet as any day, so that most taxa keep the calendar's years."""
    apart = np.abs((np.arange(365)[:, None] - np.arange(365) + 182) % 365 - 182)
    around = (apart <= QUIET_DAYS // 2) @ usual
    quiet = around <= around.min() + NEGLIGIBLE * usual.sum()
    farthest = int(np.argmax(np.where(quiet, apart @ usual, -1)))
    return _COMMON_YEAR + datetime.timedelta(0 if quiet[0] else farthest)


def _cut_off(
    series: Mapping[Day, float], year: list[Day], ends: tuple[Day, Day], usual: Floats, tail: float
) -> str:
    """Why the season cannot be told, if a gap may hold more than the `tail` that it leaves out."""
    total, first, last = sum(series.get(day, 0) for day in year), min(series), max(series)
    for gap in _runs(day for day in year if day not in series):
        if len(gap) < LONG_GAP and first < gap[0] < last:
            continue
        levels = [0.0]
        for edge, step in ((gap[0], -1), (gap[-1], 1)):
            week = (edge + datetime.timedelta(step * n) for n in range(1, EDGE_DAYS + 1))
            beside = [series[day] for day in week if day in series and year[0] <= day <= year[-1]]
            levels.append(sum(beside) / max(1, len(beside)))
        if (
            ends[0] < gap[0] < ends[1]
            or max(levels) * min(len(gap), HIDDEN_DAYS) > tail * total
            or usual[[_day_of_year(day) for day in gap]].sum() > tail * usual.sum()
        ):
            if gap[0] < first:
                return f"the counts begin on {first}, and its season may have begun earlier"
            if gap[-1] > last:
                return f"the counts end on {last}, and its season may have gone on"
            return f"{spans(gap)} has no counts, and may hold a part of its season"
    return ""


def _day_of_year(day: Day) -> int:
    """From 0, with 29 February as the 28th."""
    date = min(day.day, 28) if day.month == 2 else day.day
    return (_COMMON_YEAR.replace(month=day.month, day=date) - _COMMON_YEAR).days


def _days(first: Day, last: Day) -> list[Day]:
    return [first + datetime.timedelta(n) for n in range((last - first).days + 1)]


def season_tables(
    tally: Counted, lines: list[Line], percent: float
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
    if "" in days and len(days) > 1:
        text = "Only some samples name their site, so no seasons are given. Name it for each."
        return [], [Caution(text)]

    taxa = list(dict.fromkeys(line["taxon"] for line in lines if line["role"] != "marker"))
    seasons, daily, cautions = [], [], []
    for site, own in days.items():
        every = _days(min(own), max(own))
        daily += [[site, day, *(own.get(day, {}).get(taxon) for taxon in taxa)] for day in every]
        counted = [day for day in every if own.get(day, {}).get(taxa[0]) is not None]
        rows = [
            [site, year, taxon, *rest]
            for taxon in taxa
            for year, *rest in seasons_of({day: own[day][taxon] or 0.0 for day in counted}, percent)
        ]
        seasons += sorted(rows, key=lambda row: row[1])
        at = f" at {site}" if site else ""
        if withheld := [f"{taxon} {year}" for _, year, taxon, *_, reason in rows if reason]:
            text = (
                f"The counts{at} do not cover the whole season of {some_of(withheld)}, so "
                "it is withheld. The table of seasons gives each reason."
            )
            cautions.append(Caution(text, taxon="seasons"))
        if counted and (missing := sorted(set(every) - set(counted))):
            text = (
                f"{len(missing)} days{at} have no count ({spans(missing, 5)}). The integrals are "
                "those of the counted days."
            )
            cautions.append(Caution(text, taxon="seasons"))
    skipped = 0 if any(days) else 1  # The first column is left out if no site has a name.
    tables = (
        Table("seasons", [[*_HEADER], *seasons]),
        Table("daily", [["site", "date", *taxa], *daily]),
    )
    return [Table(t.name, [row[skipped:] for row in t.rows]) for t in tables], cautions


def _runs(days: Iterable[Day]) -> list[list[Day]]:
    runs = itertools.groupby(enumerate(days), lambda pair: pair[1].toordinal() - pair[0])
    return [[day for _, day in run] for _, run in runs]


def spans(days: Iterable[Day], most: int | None = None) -> str:
    texts = [f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in _runs(days)]
    return ", ".join(texts[:most]) + (", …" if len(texts[:most]) < len(texts) else "")
