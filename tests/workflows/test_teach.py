import json
import shutil

import numpy as np
import pytest
from PIL import Image

from pollen_jax import load_detector
from pollen_jax.data.images.drawn import TAXA, draw_slide, write_slides
from pollen_jax.evaluation.counts import confusion
from pollen_jax.review.loading import load_predictions
from tests.helpers import labelled, pollen_jax, refusal, write_pictures
from tests.review.decided import write_decisions


def _barred(u, v):
    """A sixth taxon: a dark disc with a pale cross."""
    return np.hypot(u, v), 0.8 - 1.2 * (np.minimum(abs(u), abs(v)) < 0.15)


@pytest.fixture
def sixth(monkeypatch):
    monkeypatch.setitem(TAXA, "barred", (_barred, 21))


def share_right(run):
    """Of the first five taxa's grains that are found."""
    rng, detector = np.random.default_rng(11), load_detector(run)
    drawn = [draw_slide(rng, 6) for _ in range(20)]
    cells = confusion([labelled(*b) for _, b in drawn], [detector(p) for p, _ in drawn])
    return np.mean([truth == found for truth, found in cells.elements() if truth and found])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.usefixtures("backbones", "sixth")
def test_ten_pictures_add_a_taxon_and_leave_the_rest(demo, slides, tmp_path):
    # As `quick` has them. Without frozen features, it is luck whether a new taxon stands apart.
    settings = (f"model.weights={demo / 'run'}", "namer.features=dinov2", "train.steps=1")
    write_slides(data := tmp_path / "set", 40, seed=3)
    pollen_jax("train", "demo", "--data", data, "--out", run := tmp_path / "run", *settings)
    write_pictures(tmp_path / "lessons" / "barred", "barred", 10)
    before, old = contents(run), share_right(run)
    lessons = ("--data", tmp_path / "lessons", "--format", "pictures")
    said = pollen_jax("teach", run, *lessons, "--out", tmp_path / "new").out
    assert "barred" in said
    assert contents(run) == before

    shutil.rmtree(run)
    assert share_right(tmp_path / "new") >= old - 0.02
    # On pictures, since the demo's small finder boxes a taxon that it never saw too loosely.
    write_pictures(tmp_path / "others" / "barred", "barred", 20, seed=1)
    others = ("--data", tmp_path / "others", "--format", "pictures")
    scores = pollen_jax("evaluate", tmp_path / "new", *others, "--json")
    assert scores.json()["accuracy"] > 0.85
    Image.fromarray(draw_slide(np.random.default_rng(0), 8, taxa=["barred", "spiny"])[0]).save(
        check := tmp_path / "check.png"
    )
    pollen_jax("export", tmp_path / "new", "--out", tmp_path / "new.onnx", "--check", check)
    assert "made by `teach`" in refusal(
        "train", "demo", "--data", slides, "--out", tmp_path / "new"
    )


def test_a_review_teaches_only_what_a_person_decided(demo, tmp_path):
    found, out = demo / "predictions", tmp_path / "new"
    assert "--decisions" in refusal("teach", demo / "run", "--data", found, "--out", out)
    items = load_predictions(found).review_set.items
    pines = [n for n, item in enumerate(items) if item.taxon == "saccate"]
    taxa = dict.fromkeys(pines[:6], "=Pinus") | {pines[6]: None, pines[7]: "lone"}
    file = write_decisions(found, tmp_path / "decisions.json", taxa)
    said = pollen_jax("teach", demo / "run", "--data", found, "--decisions", file, "--out", out)
    assert json.loads((out / "run.json").read_text())["taught"] == {"=Pinus": 6}
    assert "Not learnt: lone (1)" in said.err
    assert "no frozen features" in said.err
    assert any("=Pinus" in line and "saccate" in line for line in said.out.splitlines())

    pollen_jax("predict", out, demo / "new_slides" / "images", "--out", tmp_path / "counted")
    assert load_predictions(tmp_path / "counted").predictions.expected_error is None


def test_more_examples_of_known_taxa_keep_their_names_and_can_be_taught_twice(run, tmp_path):
    for seed, source in ((7, run), (8, tmp_path / "7")):
        write_slides(tmp_path / f"set {seed}", 10, seed)
        pollen_jax(
            "teach", source, "--data", tmp_path / f"set {seed}", "--out", tmp_path / f"{seed}"
        )
    old, new = load_detector(run), load_detector(tmp_path / "8")
    assert new.taxa == old.taxa
    pixels, _ = draw_slide(np.random.default_rng(1), 8)
    assert new(pixels).counts() == old(pixels).counts()


def test_a_class_that_the_run_left_out_is_learnt_and_then_scored(run, tmp_path):
    facts = json.loads((run / "run.json").read_text())
    facts["relabelling"]["table"] = {"Pinus": "ignore", "prickly": "spiny"}
    (run / "run.json").write_text(json.dumps(facts))
    write_slides(data := tmp_path / "set", 10, 7)
    for file in data.glob("*.csv"):
        file.write_text(file.read_text().replace("saccate", "Pinus").replace("spiny", "prickly"))
    pollen_jax("teach", run, "--data", data, "--out", tmp_path / "new")
    assert load_detector(tmp_path / "new").taxa == (*facts["taxa"], "Pinus")
    scores = pollen_jax("evaluate", tmp_path / "new", "--data", data, "--split", "all", "--json")
    assert scores.json()["counts"]["per_class"]["Pinus"]["labelled"] > 0


@pytest.mark.usefixtures("backbones")
def test_refusals_write_nothing(run, tmp_path):
    def cause(out=tmp_path / "new"):
        lessons = ("--data", tmp_path / "lessons", "--format", "pictures")
        return refusal("teach", run, *lessons, "--out", out)

    write_pictures(tmp_path / "lessons" / "Pinus", "saccate", 1)
    assert "too little to learn from: Pinus (1)" in cause()
    assert "exists already" in cause(run)
    write_pictures(tmp_path / "lessons" / "Spiny", "spiny", 5)
    assert "differs only by case" in cause()
    assert not (tmp_path / "new").exists()
