import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from pollen_jax.data.images.drawn import draw_slide
from pollen_jax.structures import corners
from tests.helpers import TINY, f1, pollen_jax, read, refusal, rows_of, write_pictures

pytestmark = pytest.mark.usefixtures("backbones")


@pytest.fixture(scope="module")
def fields(tmp_path_factory):
    """Two reference slides, with each image's true boxes. One holds a far larger stray."""
    folder, rng, truth = tmp_path_factory.mktemp("reference"), np.random.default_rng(0), {}
    for taxon in ("smooth", "furrowed"):
        (folder / taxon).mkdir()
        for number in range(5):
            pixels, truth[f"{taxon}/{number}.png"] = draw_slide(rng, 6, (192, 288), [taxon])
            if (taxon, number) == ("furrowed", 0):
                stray = cv2.resize(draw_slide(rng, 1, (60, 60), ["smooth"])[0], (96, 96))
                pixels = np.hstack([pixels, np.pad(stray, ((0, 192), (0, 0), (0, 0)), "edge")])
            Image.fromarray(pixels).save(folder / taxon / f"{number}.png")
    return folder, truth


def test_fields_get_their_boxes_and_a_stray_is_set_aside(fields, tmp_path):
    folder, truth = fields
    seen = pollen_jax("inspect", folder, "--json", "--sheets", tmp_path / "sheets").json()
    assert (seen["labels_from"], sorted(seen["classes"])) == ("fields", ["furrowed", "smooth"])
    aside = rows_of(tmp_path / "sheets" / "set_aside.csv")
    assert [r["image"] for r in aside if float(r["x1"]) > 192] == ["furrowed/0.png"]

    pollen_jax("convert", folder, "--to", "coco", "--out", tmp_path / "boxes")
    data, _ = read(tmp_path / "boxes")
    assert data.labels_from == "fields"
    assert np.mean([f1(corners(i.grains), truth[i.name]) for i in data.images]) > 0.9
    assert all(b.taxon == i.name.split("/")[0] for i in data.images for b in i.grains)


def test_a_run_from_fields_says_whose_labels_it_had(fields, tmp_path):
    pollen_jax("prepare", fields[0], "--out", tmp_path / "set")
    run, out = tmp_path / "run", tmp_path / "out"
    said = pollen_jax("train", "quick", "--data", tmp_path / "set", "--out", run, *TINY).out
    assert "program-made" in said
    pollen_jax("predict", run, fields[0] / "smooth", "--out", out)
    assert json.loads((out / "predictions.json").read_text())["expected_error"] is None
    pollen_jax("report", out)
    assert "program-made" in (out / "report" / "review.html").read_text("utf-8")


@pytest.mark.parametrize(("margin", "options"), [(0, ()), (14, ("--format", "pictures"))])
def test_pictures_are_scored_by_accuracy(demo, tmp_path, margin, options):
    for taxon in ("smooth", "spiny", "furrowed"):
        write_pictures(tmp_path / "library" / taxon, taxon, 8, margin=margin)
    write_pictures(tmp_path / "library" / "smooth" / "misfiled", "furrowed", 6, 1, margin)
    arguments = ("--data", tmp_path / "library", "--out", tmp_path / "scores", "--json")
    scores = pollen_jax("evaluate", demo / "run", *arguments, *options).json()
    assert scores["labels_from"] == "pictures"
    assert scores["accuracy"] == pytest.approx(24 / 30, abs=0.04)


def test_pictures_train_a_run_that_keeps_its_split(tmp_path):
    for split, seed in (("train", 0), ("val", 1), ("test", 2)):
        for taxon in ("smooth", "spiny"):
            write_pictures(tmp_path / "library" / split / taxon, taxon, 4, seed)
    arguments = ("--data", tmp_path / "library", "--format", "pictures")
    pollen_jax("train", "quick", *arguments, "--out", tmp_path / "run", *TINY)
    scores = pollen_jax("evaluate", tmp_path / "run", *arguments, "--json").json()
    assert (scores["images"], sorted(scores["per_class"])) == (8, ["smooth", "spiny"])


def test_what_cannot_be_learnt_is_refused_with_its_cause(fields, tmp_path):
    def cause(*options):
        folders = ("--data", tmp_path / "set", "--out", tmp_path / "run")
        return refusal("train", "quick", *folders, *options)

    write_pictures(tmp_path / "set" / "smooth", "smooth", 1)
    assert "one taxon" in cause("--format", "pictures")
    write_pictures(tmp_path / "set" / "spiny", "spiny", 6)
    assert "smooth (" in cause("--format", "pictures")

    shutil.rmtree(tmp_path / "set")
    for taxon in ("smooth", "nothing"):
        (tmp_path / "set" / taxon).mkdir(parents=True)
    shutil.copy(fields[0] / "smooth" / "1.png", tmp_path / "set" / "smooth")
    Image.new("RGB", (600, 500), "white").save(tmp_path / "set" / "nothing" / "1.png")
    assert "No grain was found in the folders of nothing" in cause()
    assert not (tmp_path / "run" / "run.json").exists()
