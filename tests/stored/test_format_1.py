"""What the release at commit fe8e708 stored still opens, and gives what it gave then."""

import json

import numpy as np
import pytest

from pollen_jax.config import load_config
from pollen_jax.runs.folder import Run
from pollen_jax.training.fitting import fit_to_data
from pollen_jax.training.initial_weights import initial_weights
from tests.helpers import pollen_jax, read, refusal, rows_of
from tests.stored.comparing import BY_BASIS, assert_holds, unpacked

NETWORK = ("model.backbone_width=6", "model.width=12")


@pytest.fixture
def old(tmp_path):
    return unpacked("format_1.zip", tmp_path / "old")


def test_a_run_finds_the_same_grains(old, tmp_path):
    pollen_jax("predict", old / "run", old / "new" / "images", "--out", tmp_path / "now")
    for name in ("detections.csv", "counts.csv", "images.csv"):
        assert_holds(tmp_path / "now" / name, old / "predictions" / name)


def test_a_run_scores_the_same_on_its_prepared_set(old):
    now = pollen_jax("evaluate", old / "run", "--data", old / "prepared", "--json").json()
    before = json.loads((old / "scores.json").read_text())
    for key in ("images", "map50", "per_class", "coco", "log_var"):
        assert now[key] == pytest.approx(before[key], abs=1e-3)
    assert now["counts"]["error"] == before["counts"]["error"]


def test_predictions_and_decisions_give_the_same_tables(old, tmp_path):
    decisions = ("--decisions", old / "decisions.json")
    pollen_jax("report", old / "predictions", "--out", tmp_path / "now", *decisions)
    for name in ("report.csv", "matrix.csv"):
        assert_holds(tmp_path / "now" / name, old / "report" / name, but=BY_BASIS)


def test_a_run_goes_on_with_its_own_recipe(old):
    settings = (*NETWORK, "optimizer.rate=0.006", "train.steps=502")
    pollen_jax("train", "demo", "--data", old / "prepared", "--out", old / "run", *settings)
    run = Run.open(old / "run")
    before, last = run.metrics()[-2:]
    assert (before["step"], last["step"], run.config.namer_kind) == (500, 502, "head")
    assert last["val_map50"] == pytest.approx(before["val_map50"], abs=0.05)


def test_a_setting_that_the_user_gives_is_never_dropped_for_the_old_recipes(old):
    command = ("train", "demo", "--data", old / "prepared", "--out", old / "run", *NETWORK)
    assert "optimizer.rate was 0.006 and is now 0.5" in refusal(*command, "optimizer.rate=0.5")
    pollen_jax(*command, "detect.views=4")
    assert Run.open(old / "run").config.detect.views == 4


def test_a_new_run_with_a_namer_starts_from_its_weights(old):
    run = Run.open(old / "run")
    config = load_config("demo", [*NETWORK, f"model.weights={run.path}"])
    now = initial_weights(fit_to_data(config, read(old / "new")[0]), run.info.taxa)
    before = run.checkpoint().arrays["weights"]
    shared = [path for path in now if "backbone/" in path]
    assert any(path.startswith("namer/") for path in shared)
    for path in shared:
        np.testing.assert_allclose(now[path], before[path.removeprefix("namer/")], atol=1e-6)


def test_a_run_without_a_namer_is_exported_audited_and_embedded(old, tmp_path):
    run, data = old / "run", ("--data", old / "prepared", "--split", "val")
    images = sorted((old / "new" / "images").iterdir())
    pollen_jax("export", run, "--out", tmp_path / "model.onnx", "--check", *images)
    pollen_jax("audit", run, *data, "--out", tmp_path / "audit")
    pollen_jax("embed", run, *data, "--out", tmp_path / "embedded")
    vectors = np.load(tmp_path / "embedded" / "embeddings" / "run.npz")
    wrong = [r for r in rows_of(tmp_path / "audit" / "suspects.csv") if "wrong" in r["reason"]]
    assert vectors["vectors"].shape[1] == 12
    assert len(wrong) < len(vectors["taxa"]) / 3  # The drawn slides' labels are all right.
