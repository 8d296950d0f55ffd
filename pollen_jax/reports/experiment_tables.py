"""The paper's tables from finished runs, and the comparisons between their models."""

import csv
import itertools
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from pollen_jax.config import config_folder
from pollen_jax.data.taxa import LATIN_NAMES
from pollen_jax.evaluation.comparison import Interval, Jackknife, paired_gain
from pollen_jax.runs.experiment_plan import WHOLE, Cell, Plan
from pollen_jax.runs.experiment_results import RunResult

PUBLISHED_RUNS = 5  # of each model in the paper
_INTERVALS = (
    "In points, with 95 % intervals. That over slides is paired, and covers the choice of test "
    "slides for these runs. The others cover the choice of seeds, on these slides."
)


class Spread(NamedTuple):
    mean: float
    sd: float | None  # of a sample; None for a single run
    decimals: int = 2
    n: int | None = None  # of the runs


Row = list[str | Spread | Interval | None]
Runs = dict[str, list[RunResult]]  # by model
Diverged = dict[str, list[int]]  # the seeds, by model


class ExperimentTable(NamedTuple):
    name: str
    caption: str
    header: list[str]
    rows: list[Row]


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
    """For the unseen test images and, if the split has others, for the whole of it."""
    own = [(cell, result) for cell, result in done if cell.subset == subset]
    diverged = {
        model: [c.config.seed for c, result in own if c.model == model and "diverged" in result]
        for model in plan.models
    }
    scored = [(cell.model, result) for cell, result in own if "diverged" not in result]
    unseen = [(m, r) for m, r in scored if r["map50"] is not None and not r.get("is_unscreened")]
    whole = [(model, result | (result.get("whole_split") or {})) for model, result in scored]
    parts = [(subset, whole, "test images")]
    if any(result.get("whole_split") or result.get("is_unscreened") for _, result in scored):
        parts = [
            (subset, unseen, "test images that share no slide or field with a training image"),
            (
                f"{subset}-whole-split",
                whole,
                "test images, with any that are akin to training images",
            ),
        ]

    tables = []
    for name, results, images in parts if own else []:
        runs = {model: [r for m, r in results if m == model] for model in plan.models}
        first = results[0][1] if results else {"images": "no"}
        slides = f" ({first['slides']} slides)" if "slides" in first else ""
        taxa = "All taxa" if subset == WHOLE else subset
        where = f"{taxa}, on {first['images']} {images}{slides}, of {split}."
        published = _published(subset) if name == parts[-1][0] else {}
        caption = f"{where} AP in %; mean ± sd over the n runs; s = log σ²."
        if published:
            caption += (
                " Published figures are those of Khanzhina et al., on their own random split."
            )
            caption += "" if is_random else " They are not comparable with this split."
        releases = sorted(
            {f"{r.get('version')} ({r.get('commit')})" for _, r in results if "version" in r}
        )
        caption += f" Scored by pollen-jax {' and '.join(releases)}." if releases else ""
        header, rows = _scores(subset, runs, diverged, len(set(plan.seeds)), published)
        tables += [
            ExperimentTable(name, caption, header, rows),
            ExperimentTable(
                f"{name}-comparisons", f"{where} {_INTERVALS}", *_comparisons(runs, diverged)
            ),
        ]
    return tables


def _scores(
    subset: str,
    runs: Runs,
    diverged: Diverged,
    seeds: int,
    published: dict[tuple[str, str], Spread],
) -> tuple[list[str], list[Row]]:
    beside = [model for model in runs if ("mAP50", model) in published]

    def row(title: str, cells: Iterable[Any], paper: Any = None) -> Row:
        return [title, *cells, *(published.get((title, model), paper) for model in beside)]

    def spreads(part: str | None, key: str, factor: float = 100, decimals: int = 2) -> list[Any]:
        values = ([(r.get(part, {}) if part else r).get(key) for r in own] for own in runs.values())
        return [_spread([factor * v for v in own if v is not None], decimals) for own in values]

    taxa = {taxon for results in runs.values() for r in results for taxon in r["per_class"]}
    names = {taxon if subset == WHOLE else LATIN_NAMES[taxon]: taxon for taxon in taxa}
    rows = [row(name, spreads("per_class", names[name])) for name in sorted(names)]
    rows.append(row("mAP50", spreads(None, "map50")))
    if any(diverged.values()):
        values = ([100 * r["map50"] for r in runs[m]] + [0.0] * len(diverged[m]) for m in runs)
        rows.append(row("mAP50, with diverged runs as 0", map(_spread, values)))
    rows += [
        row("COCO AP", spreads("coco", "ap")),
        *(row(f"{task} s", spreads("log_var", task, 1, 3)) for task in ("box", "class")),
        *(row(f"{task} σ²", spreads("variance", task, 1, 3)) for task in ("box", "class")),
        row("epochs to the best", spreads("epochs", "best", 1, 1)),
        row("epochs trained", spreads("epochs", "last", 1, 1)),
        row("runs", (f"{len(own)} of {seeds}" for own in runs.values()), str(PUBLISHED_RUNS)),
        row("diverged seeds", (", ".join(map(str, own)) or "none" for own in diverged.values())),
    ]
    return ["", *runs, *(f"{model}, published" for model in beside)], rows


def _spread(values: Sequence[float], decimals: int = 2) -> Spread | None:
    sd = float(np.std(values, ddof=1)) if len(values) > 1 else None
    return Spread(float(np.mean(values)), sd, decimals, len(values)) if values else None


def _comparisons(runs: Runs, diverged: Diverged) -> tuple[list[str], list[Row]]:
    def size(model: str) -> str:
        return f"{len(runs[model])}" + (f" (+{n} diverged)" if (n := len(diverged[model])) else "")

    rows: list[Row] = []
    for first, second in itertools.combinations([model for model in runs if runs[model]], 2):
        maps = [[100 * r["map50"] for r in runs[model]] for model in (second, first)]
        cocos = [[100 * r["coco"]["ap"] for r in runs[model]] for model in (second, first)]
        gains = difference(*maps), _over_slides(runs[first], runs[second]), difference(*cocos)
        sizes = f"{size(second)} and {size(first)}"
        rows.append([f"{second} against {first}", *gains, spread_ratio(*maps), sizes])
    header = ["gain in mAP50", "gain in mAP50, over slides", "gain in COCO AP"]
    return ["", *header, "ratio of mAP50's sd", "runs"], rows


def _over_slides(a: Sequence[RunResult], b: Sequence[RunResult]) -> Interval | None:
    """In points, if all the runs were scored on the same slides."""
    digests = {result.get("slides_digest") for result in (*a, *b)}
    if None in digests or len(digests) > 1:
        return None
    before, after = ([Jackknife(**r["jackknife"]) for r in own] for own in (a, b))
    gain, low, high = paired_gain(before, after)
    return Interval(100 * gain, low and 100 * low, high and 100 * high)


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
