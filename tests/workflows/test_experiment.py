import json
import statistics

import numpy as np
import pytest
from scipy import stats

from pollen_jax.reports.experiment_tables import (
    ExperimentTable,
    Interval,
    Spread,
    difference,
    spread_ratio,
    tables_of,
)
from pollen_jax.reports.typesetting import write_tables
from pollen_jax.runs.experiment_plan import load_plan
from pollen_jax.runs.experiment_results import claimed
from tests.helpers import TINY, pollen_jax, refusal, rows_of

A, B = [96.2, 96.5, 96.3, 96.4, 96.45], [95.1, 96.4, 95.9, 96.2]


def test_the_papers_grid():
    plan, cells = load_plan("experiments/paper", [])
    assert (len({(c.subset, c.model, c.config.seed) for c in cells}), plan.split_by) == (
        60,
        "random",
    )


def test_intervals():
    assert difference(A, B)[1:] == pytest.approx(
        stats.ttest_ind(A, B, equal_var=False).confidence_interval()
    )
    value, low, high = spread_ratio(A, B)
    assert value == pytest.approx(statistics.stdev(A) / statistics.stdev(B))
    assert stats.f.cdf([(value / high) ** 2, (value / low) ** 2], 4, 3) == pytest.approx(
        [0.025, 0.975]
    )


def test_a_value_that_rounds_to_zero_has_no_sign(tmp_path):
    row = ["s", Spread(-1e-5, 0.5), Interval(-1e-5, -1, 1)]
    write_tables([ExperimentTable("t", "", ["", "a", "b"], [row])], tmp_path / "tables")
    page = (tmp_path / "tables" / "t.md").read_text("utf-8")
    assert "| s | 0.00 ± 0.50 | 0.00 (−1.00 to 1.00) |" in page


def test_a_failed_run_loses_no_other_and_the_grid_resumes(slides, tmp_path):
    models = {"broken": {"base": "quick", "loss.classification": "none"}, "sound_one": "quick"}
    (tmp_path / "plan.yaml").write_text(json.dumps({"models": models, "seeds": [0, 1]}))
    command = (
        "experiment",
        tmp_path / "plan.yaml",
        "--data",
        slides,
        "--out",
        out := tmp_path / "out",
        *TINY,
    )
    assert "2 runs have failed" in refusal(*command)
    results = [json.loads(path.read_text()) for path in sorted(out.rglob("result.json"))]
    assert len({(path.parent / "splits.csv").read_text() for path in out.rglob("result.json")}) == 1

    cells = {(row["row"], row["column"]): row for row in rows_of(out / "tables" / "all.csv")}
    values = [result["log_var"]["class"] for result in results]
    shown = [float(cells["class s", "sound_one"][key]) for key in ("value", "sd")]
    assert shown == pytest.approx([statistics.mean(values), statistics.stdev(values)], abs=1e-4)
    assert cells["runs", "broken"]["value"] == "0 of 2"
    assert r"sound\_one" in (out / "tables" / "all.tex").read_text()
    assert "keeps near-duplicates together" in (out / "tables" / "all.md").read_text("utf-8")
    assert "Training" not in pollen_jax(*command, "models={sound_one: quick}").err

    tables = (out / "tables" / "all.csv").read_bytes()
    for change in ("train.steps=6", "train.steps=20", "model.weights=imagenet", "detect.views=2"):
        assert change.split("=")[0] in refusal(*command, "models={sound_one: quick}", change)
    assert "another split" in refusal(*command, "models={sound_one: quick}", "--split-seed", 1)
    assert (out / "tables" / "all.csv").read_bytes() == tables


def test_a_claimed_run_is_left_alone_and_a_diverged_one_is_shown(slides, tmp_path):
    models = {"wild": {"base": "quick", "optimizer.rate": 1e30}, "tame": "quick"}
    (plan := tmp_path / "plan.yaml").write_text(json.dumps({"models": models, "seeds": [3]}))
    command = ("experiment", plan, "--data", slides, "--out", out := tmp_path / "out", *TINY)
    with claimed(out / "runs" / "all" / "tame" / "seed3"):
        assert "1 of 2 runs are finished" in pollen_jax(*command).err
    said = pollen_jax(*command).err
    assert (said.count("Training on"), "2 of 2 runs are finished" in said) == (1, True)
    cells = {
        (row["row"], row["column"]): row["value"] for row in rows_of(out / "tables" / "all.csv")
    }
    assert [cells["diverged seeds", model] for model in models] == ["3", "none"]
    assert (cells["mAP50", "wild"], cells["mAP50, with diverged runs as 0", "wild"]) == ("", "0.0")


def test_the_tables_give_both_scores_and_both_intervals(tmp_path):
    plan, cells = load_plan("experiments/paper", ["seeds=[0,1]", "subsets=[honey8]"])
    rng = np.random.default_rng(0)
    by_slide = {cell.folder(tmp_path): rng.uniform(0.5, 0.9, 9) for cell in cells}

    def scores(values):
        rests = list((values.sum() - values) / (len(values) - 1))
        return {
            **{"images": len(values), "slides": len(values), "slides_digest": str(len(values))},
            **{"map50": values.mean(), "per_class": {"clover": 0.5}, "coco": {"ap": values.min()}},
            "jackknife": {"map50": values.mean(), "without_each": rests, "one_mistake": 0},
        }

    done = [
        (cell, scores(values[:6]) | {"whole_split": scores(values)})
        for cell, values in zip(cells, by_slide.values(), strict=True)
    ]
    tables = {table.name: table for table in tables_of("honey8", plan, done, "a split", True)}
    assert "sigmoid, published" in set(tables["honey8-whole-split"].header) - set(
        tables["honey8"].header
    )
    for name, count in (("honey8", 6), ("honey8-whole-split", 9)):
        a, b = (
            100
            * np.mean([by_slide[c.folder(tmp_path)][:count] for c in cells if c.model == m], axis=0)
            for m in ("sigmoid", "bayesian_sigmoid")
        )
        _, _, over_slides, *_, runs = tables[f"{name}-comparisons"].rows[0]
        assert over_slides == pytest.approx(
            (np.mean(b - a), *stats.ttest_rel(b, a).confidence_interval())
        )
        assert runs == "2 and 2"
