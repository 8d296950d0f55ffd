"""The paper's tables from finished runs, and the comparisons between their models."""

import csv
import itertools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from pollen_jax.config import config_folder
from pollen_jax.data.taxa import LATIN_NAMES
from pollen_jax.runs.experiment_plan import WHOLE, Cell, Plan

PUBLISHED_RUNS = 5  # of each model in the paper
RunResult = dict[str, Any]  # a run's result.json


class Spread(NamedTuple):
    mean: float
    sd: float | None  # of a sample; None for a single run
    decimals: int = 2


class Interval(NamedTuple):
    value: float
    low: float | None
    high: float | None


class ExperimentTable(NamedTuple):
    name: str
    caption: str
    header: list[str]
    rows: list[list[str | Spread | Interval | None]]


def difference(a: Sequence[float], b: Sequence[float]) -> Interval:
    """mean(a) − mean(b), with Welch's 95 % interval."""
    value = float(np.mean(a) - np.mean(b))
    if min(len(a), len(b)) < 2 or not (np.ptp(a) or np.ptp(b)):
        return Interval(value, None, None)
    # SciPy remarks on a sample whose values are all equal, which is no fault here.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        low, high = stats.ttest_ind(a, b, equal_var=False).confidence_interval()
    return Interval(value, float(low), float(high))


def spread_ratio(a: Sequence[float], b: Sequence[float]) -> Interval | None:
    """sd(a) ÷ sd(b), with the F distribution's 95 % interval."""
    if not (np.ptp(a) and np.ptp(b)):
        return None
    value = float(np.std(a, ddof=1) / np.std(b, ddof=1))
    low, high = value / np.sqrt(stats.f.ppf((0.975, 0.025), len(a) - 1, len(b) - 1))
    return Interval(value, float(low), float(high))


def tables_of(
    subset: str, plan: Plan, done: list[tuple[Cell, RunResult]], split: str, is_random: bool
) -> list[ExperimentTable]:
    runs = {
        model: [r for cell, r in done if (cell.subset, cell.model) == (subset, model)]
        for model in plan.models
    }
    if not (finished := [result for results in runs.values() for result in results]):
        return []
    published = _published(subset)
    beside = [model for model in plan.models if ("mAP50", model) in published]

    def row(
        title: str,
        read: Callable[[RunResult], float | None],
        factor: float = 100,
        decimals: int = 2,
    ) -> list[Any]:
        cells = []
        for results in runs.values():
            values = [factor * value for value in map(read, results) if value is not None]
            sd = float(np.std(values, ddof=1)) if len(values) > 1 else None
            cells.append(Spread(float(np.mean(values)), sd, decimals) if values else None)
        return [title, *cells, *(published.get((title, model)) for model in beside)]

    def entry(part: str, key: str) -> Callable[[RunResult], float | None]:
        return lambda result: result.get(part, {}).get(key)

    names = {
        taxon: taxon if subset == WHOLE else LATIN_NAMES[taxon]
        for taxon in finished[0]["per_class"]
    }
    rows = [
        *(
            row(names[taxon], entry("per_class", taxon))
            for taxon in sorted(names, key=names.__getitem__)
        ),
        row("mAP50", lambda result: result["map50"]),
        row("COCO AP", entry("coco", "ap")),
        *(row(f"{task} s", entry("log_var", task), 1, 3) for task in ("box", "class")),
        *(row(f"{task} σ²", entry("variance", task), 1, 3) for task in ("box", "class")),
        row("epochs to the best", entry("epochs", "best"), 1, 1),
        row("epochs trained", entry("epochs", "last"), 1, 1),
        [
            "runs",
            *(f"{len(results)} of {len(set(plan.seeds))}" for results in runs.values()),
            *(str(PUBLISHED_RUNS) for _ in beside),
        ],
    ]
    where = (
        f"{'All taxa' if subset == WHOLE else subset}, on {finished[0]['images']} test images of "
        f"{split}"
    )
    caption = f"{where}. AP in %; mean ± sd over seeds; s = log σ²."
    if beside:
        caption += " Published figures are those of Khanzhina et al., on their own random split."
        caption += "" if is_random else " They are not comparable with this split."
    header = ["", *plan.models, *(f"{model}, published" for model in beside)]

    comparisons = []
    for first, second in itertools.combinations([model for model in runs if runs[model]], 2):
        maps, cocos = (
            [[100 * read(result) for result in runs[model]] for model in (second, first)]
            for read in (lambda result: result["map50"], lambda result: result["coco"]["ap"])
        )
        comparisons.append(
            [
                f"{second} against {first}",
                difference(*maps),
                difference(*cocos),
                spread_ratio(*maps),
            ]
        )
    return [
        ExperimentTable(subset, caption, header, rows),
        ExperimentTable(
            f"{subset}-comparisons",
            f"{where}. In points, with 95 % intervals that cover the seeds but not the choice of "
            "test images.",
            ["", "gain in mAP50", "gain in COCO AP", "ratio of mAP50's sd"],
            comparisons,  # type: ignore[arg-type]
        ),
    ]


def _published(subset: str) -> dict[tuple[str, str], Spread]:
    """(row, model) → the paper's figure"""
    lines = (config_folder() / "experiments" / "published.tsv").read_text("utf-8").splitlines()
    return {
        (row["taxon"], model): Spread(float(cell.split("±")[0]), float(cell.split("±")[1]))
        for row in csv.DictReader(
            (line for line in lines if not line.startswith("#")), delimiter="\t"
        )
        if row["set"] == subset
        for model, cell in list(row.items())[2:]
    }
