"""Each kind of report's customary figure."""

import itertools
import math
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.patches import Patch

from pollen_jax.plots import BLUE, GREY, ORANGE, figure, shortened
from pollen_jax.reports.tallies import CLASS_SEPARATOR, POLLEN_SUM, Counted, Line

MOST_TAXA = 24
MOST_SAMPLES = 12
DOUBT = "⚠"
MOST_BARS = 62  # More days are drawn as a curve.
SUMMARY_WIDTH = 40
_GROUP_COLOURS = ("#4d7c4a", "#d9a400", "#1f6fb2", "#a5532a", "#7b5ea7", "#2a9d9a", "#8a8a8a")
_HONEY_COLOURS = {
    "predominant": "#8a4b00",
    "secondary": "#d98a00",
    "important minor": "#f0c05a",
    "minor": "#b9b4a6",
}


def draw(kind: str, lines: list[Line], path: Path, tally: Counted) -> None:
    """The samples that have a warning are marked."""
    doubted = {caution.sample for caution in tally.cautions}
    names = [sample.name for sample in tally.sheet.samples]
    short = [shortened(name) for name in names]
    if len(set(short)) < len(short):
        short = [f"{number}. {name}" for number, name in enumerate(short, start=1)]
    marked = {n: f"{s} {DOUBT}" if n in doubted else s for n, s in zip(names, short, strict=True)}
    marked |= {n: f"{marked[n]} (draft)" for n in names if tally.bases[n] == "draft"}
    lines = [e | {"sample": marked[e["sample"]], "doubted": e["sample"] in doubted} for e in lines]
    totals: Counter[str] = Counter()
    for line in lines:
        if line["role"] == "sum":
            totals[line["taxon"]] += line["count"] or 0
    taxa = [taxon for taxon, count in totals.most_common(MOST_TAXA) if count]
    if kind == "air":
        _daily_concentrations(lines, [POLLEN_SUM, *taxa[: MOST_TAXA - 1]], path)
    elif kind == "sediment" and taxa:
        _pollen_diagram(lines, taxa, path, tally)
    else:
        _spectra(lines, path)


def _errors(lines: list[Line], key: str) -> np.ndarray:
    ends = [_values(lines, f"{key}_{end}") for end in ("low", "high")]
    return np.abs(ends - _values(lines, key))


def _values(lines: list[Line], key: str) -> np.ndarray:
    """NaN where one is missing, so that nothing is drawn for it."""
    return np.array([line[key] for line in lines], float)


def _legend_of_doubt(lines: list[Line]) -> str:
    return f"\n{DOUBT} has a warning in the report" if any(e["doubted"] for e in lines) else ""


def _daily_concentrations(lines: list[Line], taxa: list[str], path: Path) -> None:
    columns = min(3, len(taxa))
    rows = math.ceil(len(taxa) / columns)
    with figure(path, 4 * columns + 0.5, 2 * rows + 0.8) as drawn:
        for index, taxon in enumerate(taxa):
            axes, own = (
                drawn.add_subplot(rows, columns, index + 1),
                [e for e in lines if e["taxon"] == taxon],
            )
            days = [line["date"] for line in own]
            dated = all(days) and len(set(days)) == len(days)  # two traps on one day go by name
            places: Any = days if dated else [line["sample"] for line in own]
            colour = GREY if taxon == POLLEN_SUM else BLUE
            if is_curve := dated and len(own) > MOST_BARS:
                _curve(axes, own, colour)
            else:
                _bars(axes, own, places, colour, dated)
            if dated:
                first, last = dates.date2num([min(days), max(days)])
                axes.set_xticks(np.arange(first, last + 1, math.ceil((last - first + 1) / 5)))
                axes.xaxis.set_major_formatter(dates.DateFormatter("%d %b"))
            else:
                step = math.ceil(len(places) / 12)
                axes.set_xticks(
                    range(0, len(places), step), places[::step], rotation=45, ha="right"
                )
            axes.set_title(shortened(taxon))
        drawn.supylabel("grains per m³")
        key = (
            "\nGrey days have no count or a draft, and orange ones a warning"
            if is_curve
            else _legend_of_doubt(lines)
        )
        drawn.suptitle(f"Concentrations, with 95 % intervals{key}")


def _bars(axes: Any, lines: list[Line], places: list[Any], colour: str, dated: bool) -> None:
    heights, errors = _values(lines, "grains_per_m3"), _errors(lines, "grains_per_m3")
    axes.bar(places, np.nan_to_num(heights), yerr=errors, color=colour, error_kw={"lw": 0.7})
    for place, height, line in zip(places, heights, lines, strict=True):
        if np.isnan(height):
            word = (
                " draft" if line["basis"] == "draft" and line["count"] is not None else " missing"
            )
            axes.text(place, 0, word, rotation=90, ha="center", va="bottom", size=8)
        elif line["doubted"] and dated:
            axes.text(place, line["grains_per_m3_high"] or height, DOUBT, ha="center", va="bottom")


def _curve(axes: Any, lines: list[Line], colour: str) -> None:
    """A day without a count is a grey gap."""
    days = dates.date2num([line["date"] for line in lines]).astype(int)
    every = np.arange(days.min(), days.max() + 1)
    value, low, high = series = np.full((3, len(every)), np.nan)
    series[:, days - days.min()] = [
        _values(lines, f"grains_per_m3{e}") for e in ("", "_low", "_high")
    ]
    axes.fill_between(every, low, high, step="mid", color=colour, alpha=0.3, lw=0)
    axes.step(every, value, where="mid", color=colour, lw=0.8)
    whole_height = axes.get_xaxis_transform()
    axes.vlines(every[np.isnan(value)], 0, 1, "#ddd", transform=whole_height, zorder=0)
    doubted = days[[line["doubted"] for line in lines]]
    axes.vlines(doubted, 0.97, 1, ORANGE, transform=whole_height)
    axes.set_ylim(0)


def _spectra(lines: list[Line], path: Path) -> None:
    every = list(dict.fromkeys(line["sample"] for line in lines))
    samples = {
        name: sorted(
            (e for e in lines if e["sample"] == name and e["percent"]), key=lambda e: e["count"]
        )[-MOST_TAXA:]
        for name in every[:MOST_SAMPLES]
    }
    columns = min(3, len(samples))
    rows, longest = math.ceil(len(samples) / columns), max(map(len, samples.values()))
    with figure(path, 4.3 * columns + 2, (0.22 * longest + 1.1) * rows + 0.7) as drawn:
        for index, (name, own) in enumerate(samples.items()):
            axes = drawn.add_subplot(rows, columns, index + 1)
            if own:
                classes = (line.get("class", "").split(CLASS_SEPARATOR)[0] for line in own)
                colours = [_HONEY_COLOURS.get(own_class, BLUE) for own_class in classes]
                bars = range(len(own)), [line["percent"] for line in own]
                axes.set_yticks(bars[0], [shortened(line["taxon"]) for line in own])
                axes.barh(*bars, xerr=_errors(own, "percent"), color=colours, error_kw={"lw": 0.7})
            total = next(e["count"] for e in lines if e["sample"] == name and e["role"] == "total")
            axes.set(
                title=f"{name}: {'missing' if total is None else f'{total} grains'}",
                xlabel="% of the pollen sum",
            )
        if any(line.get("class") for line in lines):
            handles = [Patch(color=colour, label=name) for name, colour in _HONEY_COLOURS.items()]
            drawn.legend(handles=handles, loc="outside lower center", ncols=4)
        part = (
            f" (the first {len(samples)} of {len(every)} samples)"
            if len(every) > len(samples)
            else ""
        )
        drawn.suptitle(f"Pollen spectrum, with 95 % intervals{part}{_legend_of_doubt(lines)}")


def _pollen_diagram(lines: list[Line], taxa: list[str], path: Path, tally: Counted) -> None:
    """All taxa on one scale of percent, group by group, with depth running down."""
    counted = [line for line in lines if line["percent"] is not None]
    axis = next((k for k in ("depth", "age") if all(e[k] is not None for e in counted)), "sample")
    group_of = {name: taxon.group for name, taxon in tally.described.items()}
    groups = list(dict.fromkeys(group_of[line["taxon"]] for line in counted))
    groups.sort(key=lambda group: not group)
    colours = dict(zip(groups, itertools.cycle(_GROUP_COLOURS)))
    taxa = sorted(taxa, key=lambda taxon: groups.index(group_of[taxon]))
    # In a table of issued reports, a taxon may be outside the sum of some samples.
    with_sum = {line["sample"] for line in counted}
    curves = {t: [e for e in lines if e["taxon"] == t and e["sample"] in with_sum] for t in taxa}
    places = [line[axis] for line in curves[taxa[0]]]
    widths = [
        max(12, *(e["percent_high"] or e["percent"] or 0 for e in own)) for own in curves.values()
    ]
    ratios = [*widths, SUMMARY_WIDTH] if any(groups) else widths
    with figure(path, min(18, 3.5 + sum(ratios) / 28), 7) as drawn:
        panels = drawn.subplots(1, len(ratios), sharey=True, width_ratios=ratios, squeeze=False)[0]
        for axes, width, (taxon, own) in zip(panels, widths, curves.items(), strict=False):
            percents = _values(own, "percent")
            axes.fill_betweenx(places, percents, color=colours[group_of[taxon]], alpha=0.75, lw=0)
            axes.errorbar(
                percents, places, xerr=_errors(own, "percent"), fmt=".", color="#222", lw=0.6, ms=3
            )
            axes.set(xlim=(0, width), xticks=range(0, int(width) - 2, 10 if width < 50 else 20))
            _slanted_title(axes, shortened(taxon, 28))
        if any(groups):
            _summary(panels[-1], counted, places, group_of, colours)
            handles = [Patch(color=c, label=shortened(g) or "no group") for g, c in colours.items()]
            drawn.legend(handles=handles, loc="outside upper left", ncols=6)
        totals = [e for e in lines if e["role"] == "total" and e[axis] is not None]
        for line in totals if axis != "sample" else ():
            state = "missing" if line["count"] is None else "draft" * (line["basis"] == "draft")
            mark = f" {DOUBT * line['doubted']} {state}"
            panels[-1].text(
                1, line[axis], mark, transform=panels[-1].get_yaxis_transform(), va="center"
            )
        titles = {k: ", ".join(filter(None, (k, tally.sheet.units.get(k)))) for k in (axis, "age")}
        panels[0].invert_yaxis()
        panels[0].set_ylabel(titles[axis])
        if axis == "depth" and (dated := [line for line in totals if line["age"] is not None]):
            # Only at the dated samples: what lies between them is for an age model to say.
            ages, apart = panels[0].secondary_yaxis(0), np.ptp(_values(totals, "depth")) / 25
            marks = dated[:1]
            for line in dated:
                if line["depth"] - marks[-1]["depth"] > apart:  # so that no two labels overlap
                    marks.append(line)
            ages.spines["left"].set_position(("outward", 48))
            ages.set_yticks(_values(marks, "depth"), [f"{line['age']:,.10g}" for line in marks])
            ages.set_ylabel(titles["age"])
        drawn.get_layout_engine().set(rect=(0, 0, 0.94, 1))  # type: ignore[union-attr, call-arg]
        drawn.supxlabel(f"% of the pollen sum, with 95 % intervals{_legend_of_doubt(lines)}")


def _summary(
    axes: Any,
    lines: list[Line],
    places: list[Any],
    group_of: dict[str, str],
    colours: dict[str, str],
) -> None:
    shares: dict[str, Counter[str]] = {}
    for line in lines:
        shares.setdefault(line["sample"], Counter())[group_of[line["taxon"]]] += line["percent"]
    edge = np.zeros(len(places))
    for group, colour in colours.items():
        start, edge = edge, edge + [own[group] for own in shares.values()]
        axes.fill_betweenx(places, start, edge, color=colour, alpha=0.75, lw=0)
    axes.set(xlim=(0, 100), xticks=(0, 50, 100))
    _slanted_title(axes, "groups")


def _slanted_title(axes: Any, text: str) -> None:
    axes.set_title(text, rotation=55, loc="left", rotation_mode="anchor", size=9)
