import shutil

import pytest
from PIL import Image

from tests.helpers import pollen_jax, refusal, rows_of


def scores_of(run, data, *more):
    return pollen_jax("evaluate", run, "--data", data, "--json", *more).json()


def test_a_moved_run_scores_only_its_test_part(demo, run):
    scores = scores_of(run, demo / "data")
    held_out = [row for row in rows_of(run / "splits.csv") if row["split"] == "test"]
    assert (scores["images"], scores["split"]) == (len(held_out), "test")
    assert 32 <= len(held_out) <= 48
    assert scores["map50"] >= 0.8
    assert set(scores["log_var"]) == {"box", "class"}
    assert {p.name for p in run.glob("evaluation/test/*.png")} == {
        "confusion.png",
        "precision_recall.png",
        "uncertainty.png",
    }


def test_score_agrees_with_evaluate(demo, run):
    scores = scores_of(run, demo / "new_slides")
    assert (scores["images"], scores["split"]) == (28, "all")
    again = pollen_jax(
        "score", run / "evaluation/test/candidates.csv", "--data", demo / "new_slides", "--json"
    ).json()
    assert again["per_class"] == pytest.approx(scores["per_class"])
    assert again["coco"] == pytest.approx(scores["coco"], abs=1e-3)
    for name in ("detections.csv", "coco.json"):
        counted = pollen_jax(
            "score",
            demo / "predictions" / name,
            "--data",
            demo / "new_slides",
            "--threshold",
            0,
            "--json",
        )
        assert counted.json()["counts"] == scores["counts"]


def test_training_images_never_slip_into_a_test_score(demo, run, tmp_path):
    expected = {row["image"] for row in rows_of(run / "splits.csv") if row["split"] == "test"}
    pollen_jax("prepare", demo / "data", "--out", tmp_path / "resplit", "--split-seed", 5)
    copy = shutil.copytree(demo / "data", tmp_path / "recompressed")
    for path in copy.glob("images/*"):
        Image.open(path).save(path, quality=80)
    for data in (tmp_path / "resplit", copy):
        scores_of(run, data)
        assert {row["image"] for row in rows_of(run / "evaluation/test/candidates.csv")} == expected


def test_taxa_are_matched_by_name(demo, run, tmp_path):
    expected = scores_of(run, demo / "new_slides")["per_class"]
    copy = shutil.copytree(demo / "new_slides", tmp_path / "set")
    (copy / "class_map.csv").write_text("spiny,0\nalder,1\nsmooth,2\nporate,3")
    assert scores_of(run, copy)["per_class"] == expected | {"alder": None}
    (tmp_path / "taxa.csv").write_text("*,pollen")
    assert "share no taxon" in refusal(
        "evaluate", run, "--data", copy, "--taxa", tmp_path / "taxa.csv"
    )


def test_a_run_of_a_later_format_is_refused(demo, run):
    (run / "run.json").write_text('{"format": 99}')
    assert "Upgrade" in refusal("evaluate", run, "--data", demo / "data")
