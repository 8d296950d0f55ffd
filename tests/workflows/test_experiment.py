import json
import statistics

import pytest
from scipy import stats

from pollen_jax.reports.experiment_tables import (
    ExperimentTable,
    Interval,
    Spread,
    difference,
    spread_ratio,
)
from pollen_jax.reports.typesetting import write_tables
from pollen_jax.runs.experiment_plan import load_plan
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
