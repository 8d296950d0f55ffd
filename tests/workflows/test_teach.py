import json
import shutil

import numpy as np
import pytest
from PIL import Image

from pollen_jax import Review, load_detector
from pollen_jax.data.images.drawn import TAXA, draw_slide, write_slides
from pollen_jax.evaluation.counts import confusion
from pollen_jax.review.loading import load_predictions
from pollen_jax.runs.checkpoints import Checkpoint
from pollen_jax.runs.folder import Run
from tests.helpers import labelled, pollen_jax, refusal, write_pictures
from tests.review.decided import write_decisions
from tests.review.simulated import Person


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

    taught_on = {items[number].image for number in taxa}
    scores = pollen_jax("evaluate", out, "--data", demo / "new_slides", "--json").json()
    assert scores["images"] == 28 - len(taught_on)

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
    assert share_right(tmp_path / "8") >= share_right(run)


@pytest.mark.usefixtures("backbones")
def test_the_general_finder_keeps_examples_and_debris_after_their_slides_are_gone(tmp_path):
    def week(number, taxa, command):
        """The person takes the spiny grains for debris."""
        rng, labels, folder = np.random.default_rng(number), {}, tmp_path / f"week {number}"
        (folder / "slides").mkdir(parents=True)
        for name in ("a.png", "b.png", "c.png"):
            pixels, boxes = draw_slide(rng, 9, taxa=taxa)
            Image.fromarray(pixels).save(folder / "slides" / name)
            labels[name] = [(box[:4], box[4]) for box in boxes if box[4] != "spiny"]
        pollen_jax(*command, folder / "slides", "--out", folder / "count", "--no-pictures")
        return Review(folder / "count"), Person(labels)

    def teach(model, review, out):
        review.save(file := out.with_suffix(".json"))
        given = ("--data", review.loaded.folder, "--decisions", file)
        pollen_jax("teach", model, *given, "--out", out)
        return json.loads((out / "run.json").read_text())

    review, person = week(1, ["porate", "smooth", "spiny"], ("find", "--diameter", 38))
    first = teach("general", person.answer(review, further=True), tmp_path / "first")
    assert (first["taxa"], first["rejected"] >= 3) == (["porate", "smooth"], True)
    assert teach(tmp_path / "first", review, tmp_path / "again") == first
    shutil.rmtree(tmp_path / "week 1" / "slides")
    assert teach("general", review, tmp_path / "late")["taxa"] == first["taxa"]

    review, person = week(2, ["furrowed"], ("predict", tmp_path / "again"))
    teach(tmp_path / "again", person.answer(review, further=True), tmp_path / "second")
    shutil.rmtree(tmp_path / "week 2" / "slides")
    assert "furrowed" in teach(tmp_path / "again", review, tmp_path / "later")["taught"]
    review, person = week(3, ["furrowed", "porate", "spiny"], ("predict", tmp_path / "second"))
    assert person.count_error(review) <= 0.2


def test_a_run_that_was_never_validated_can_be_taught(run, tmp_path):
    opened = Run.open(run)
    weights = opened.checkpoint().arrays["weights"]
    bare = {path: array for path, array in weights.items() if not path.startswith("known/")}
    opened.checkpoints("best").save(Checkpoint(9999, {"weights": bare}, None, {}))
    write_slides(tmp_path / "set", 10, 7)
    pollen_jax("teach", run, "--data", tmp_path / "set", "--out", tmp_path / "new")
    assert share_right(tmp_path / "new") >= 0.9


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
