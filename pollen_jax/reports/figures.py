"""Each kind of report's customary figure."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.patches import Patch

from pollen_jax.plots import BLUE, GREY, figure
from pollen_jax.reports.tallies import POLLEN_SUM, Line

MOST_TAXA = 24
MOST_SAMPLES = 12
DOUBT = "⚠"
_HONEY_COLOURS = {
    "predominant": "#8a4b00",
    "secondary": "#d98a00",
    "important minor": "#f0c05a",
    "minor": "#b9b4a6",
}


def draw(kind: str, lines: list[Line], path: Path, depth_unit: str, doubted: set[str]) -> None:
    """The samples in `doubted` are marked."""
    marked = {name: f"{name} {DOUBT}" for name in doubted}
    lines = [
        e | {"sample": marked.get(e["sample"], e["sample"]), "doubted": e["sample"] in doubted}
        for e in lines
    ]
    totals: Counter[str] = Counter()
    for line in lines:
        totals[line["taxon"]] += (line["count"] or 0) * (line["role"] == "sum")
    taxa = [taxon for taxon, count in totals.most_common(MOST_TAXA) if count]
    if kind == "air":
        _daily_concentrations(lines, [POLLEN_SUM, *taxa[: MOST_TAXA - 1]], path)
    elif kind == "sediment" and taxa:
        _pollen_diagram(lines, taxa, path, depth_unit)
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
            heights = _values(own, "grains_per_m3")
            colour = GREY if taxon == POLLEN_SUM else BLUE
            axes.bar(
                places,
                np.nan_to_num(heights),
                yerr=_errors(own, "grains_per_m3"),
                color=colour,
                error_kw={"lw": 0.7},
            )
            for place, height, line in zip(places, heights, own, strict=True):
                if np.isnan(height):
                    axes.text(place, 0, " missing", rotation=90, ha="center", va="bottom", size=8)
                elif line["doubted"] and dated:
                    axes.text(place, line["grains_per_m3_high"], DOUBT, ha="center", va="bottom")
            if dated:
                axes.set_xticks(sorted(days)[:: math.ceil(len(days) / 5)])
                axes.xaxis.set_major_formatter(dates.DateFormatter("%d %b"))
            else:
                axes.tick_params("x", rotation=45)
            axes.set_title(taxon)
        drawn.supylabel("grains per m³")
        drawn.suptitle(f"Concentrations, with 95 % intervals{_legend_of_doubt(lines)}")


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
                colours = [_HONEY_COLOURS.get(line.get("class", ""), BLUE) for line in own]
                bars = [line["taxon"] for line in own], [line["percent"] for line in own]
                axes.barh(*bars, xerr=_errors(own, "percent"), color=colours, error_kw={"lw": 0.7})
            total = next(e["count"] for e in lines if e["sample"] == name and e["role"] == "total")
            axes.set(
                title=f"{name}: {'missing' if total is None else f'{total} grains'}",
                xlabel="% of the pollen sum",
            )
        if "class" in lines[0]:
            handles = [Patch(color=colour, label=name) for name, colour in _HONEY_COLOURS.items()]
            drawn.legend(handles=handles, loc="outside lower center", ncols=4)
        part = (
            f" (the first {len(samples)} of {len(every)} samples)"
            if len(every) > len(samples)
            else ""
        )
        drawn.suptitle(f"Pollen spectrum, with 95 % intervals{part}{_legend_of_doubt(lines)}")


def _pollen_diagram(lines: list[Line], taxa: list[str], path: Path, depth_unit: str) -> None:
    """All taxa on one scale of percent, with depth running down."""
    counted = [line for line in lines if line["percent"] is not None]
    by_depth = all(line["depth"] is not None for line in counted)
    curves = {taxon: [line for line in counted if line["taxon"] == taxon] for taxon in taxa}
    widths = [max(12, *(line["percent_high"] for line in own)) for own in curves.values()]
    with figure(path, min(16, 2.5 + sum(widths) / 28), 6.5) as drawn:
        panels = drawn.subplots(1, len(taxa), sharey=True, width_ratios=widths, squeeze=False)[0]
        for axes, width, (taxon, own) in zip(panels, widths, curves.items(), strict=True):
            places, percents = (
                [e["depth" if by_depth else "sample"] for e in own],
                [e["percent"] for e in own],
            )
            axes.fill_betweenx(places, percents, color="#4d7c4a", alpha=0.75, lw=0)
            axes.errorbar(
                percents, places, xerr=_errors(own, "percent"), fmt=".", color="#222", lw=0.6, ms=3
            )
            axes.set(xlim=(0, width), xticks=range(0, int(width) - 2, 10 if width < 50 else 20))
            axes.set_title(taxon, rotation=55, loc="left", rotation_mode="anchor", size=9)
        for line in (e for e in lines if by_depth and e["doubted"] and e["role"] == "total"):
            if line["depth"] is not None:
                mark = f" {DOUBT} missing" if line["count"] is None else f" {DOUBT}"
                panels[-1].text(
                    1, line["depth"], mark, transform=panels[-1].get_yaxis_transform(), va="center"
                )
        panels[0].invert_yaxis()
        panels[0].set_ylabel(
            f"depth{f', {depth_unit}' if depth_unit else ''}" if by_depth else "sample"
        )
        drawn.get_layout_engine().set(rect=(0, 0, 0.94, 1))  # type: ignore[union-attr, call-arg]
        drawn.supxlabel(f"% of the pollen sum, with 95 % intervals{_legend_of_doubt(lines)}")
