"""What the release at commit fbd547d stored still opens, and gives what it gave then."""

import json

import pytest

from pollen_jax.runs.folder import Run
from pollen_jax.structures import Box
from tests.helpers import f1, found_in, pollen_jax, rows_of
from tests.stored.comparing import BY_BASIS, assert_holds, unpacked

SETTINGS = ("model.backbone_width=6", "model.width=12", "optimizer.rate=0.006")


@pytest.fixture
def old(tmp_path):
    return unpacked("format_2.zip", tmp_path / "old")


def grains_in(count):
    rows = rows_of(count / "detections.csv")
    return sorted((row["image"], round(float(row["x1"])), row["taxon"]) for row in rows)


@pytest.mark.parametrize(
    ("run", "images", "count"),
    [
        ("work/runs/first", "work/samples", "work/counts/count-2"),
        ("work/runs/model-1", "work/samples", "work/counts/count-3"),  # made by `teach`
        ("voting", "new/images", "voted"),  # trained on program-made labels
    ],
)
def test_a_run_finds_the_same_grains(old, tmp_path, run, images, count):
    pollen_jax("predict", old / run, old / images, "--out", tmp_path / "now", "--no-pictures")
    assert_holds(tmp_path / "now/counts.csv", old / count / "counts.csv")
    if run.endswith("first"):
        assert_holds(tmp_path / "now/detections.csv", old / count / "detections.csv")
    else:  # Today's classifier gives other probabilities, and so another order.
        assert grains_in(tmp_path / "now") == grains_in(old / count)
    assert_holds(tmp_path / "now/images.csv", old / count / "images.csv")
    now, before = (
        json.loads((folder / "predictions.json").read_text())
        for folder in (tmp_path / "now", old / count)
    )
    for key in before.keys() - {"format", "folder", "run", "images"}:
        assert now[key] == before[key]


@pytest.mark.usefixtures("backbones")
def test_find_gives_the_same_grains(old, tmp_path):
    pollen_jax("find", old / "work/samples", "--out", tmp_path / "now", "--diameter", 38)
    before = found_in(old / "work/counts/count-1")
    assert f1(found_in(tmp_path / "now"), [Box(*box, "") for box in before]) > 0.9


def test_a_taught_run_keeps_its_lesson_when_it_is_taught_more(old, tmp_path):
    given = ("--data", old / "data", "--out", tmp_path / "more")
    pollen_jax("teach", old / "work/runs/model-1", *given)
    assert Run.open(tmp_path / "more").info.taught["Pinus"] > 0


def test_a_run_scores_the_same(old):
    now = pollen_jax("evaluate", old / "work/runs/first", "--data", old / "data", "--json").json()
    before = json.loads((old / "scores.json").read_text())
    for key in ("images", "map50", "per_class", "coco", "log_var", "uncertainty"):
        assert now[key] == pytest.approx(before[key], abs=1e-3)
    assert now["counts"] == before["counts"]


def test_predictions_and_decisions_give_the_same_tables(old, tmp_path):
    given = ("--decisions", old / "decisions.json", "--no-page")
    pollen_jax("report", old / "work/counts/count-2", "--out", tmp_path / "now", *given)
    for name in ("report.csv", "matrix.csv"):
        assert_holds(tmp_path / "now" / name, old / "report" / name, but=BY_BASIS)


def test_a_run_goes_on_where_it_stopped(old):
    run = old / "work/runs/first"
    pollen_jax("train", "demo", "--data", old / "data", "--out", run, *SETTINGS, "train.steps=502")
    before, last = Run.open(run).metrics()[-2:]
    assert (before["step"], last["step"]) == (500, 502)
    assert last["val_map50"] == pytest.approx(before["val_map50"], abs=0.05)
