"""The library, as the manual shows it."""

import re
from dataclasses import replace

import jax
import numpy as np
import pytest
from PIL import Image

import pollen_jax
from pollen_jax.config import parse_overrides
from tests.helpers import ROOT, TINY, rows_of
from tests.helpers import pollen_jax as command


def test_the_manuals_example_runs(slides, tmp_path, monkeypatch):
    """With a tiny network in place of its settings."""
    manual = (ROOT / "docs" / "python.md").read_text("utf-8")
    code = "\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL))
    assert code.count('{"train.steps": 500}') == 1
    (tmp_path / "my_labels").symlink_to(slides)
    monkeypatch.chdir(tmp_path)
    exec(code.replace('{"train.steps": 500}', repr(parse_overrides(TINY))), names := {})
    said = command("evaluate", "runs/a", "--data", "my_labels", "--json").json()
    assert names["scores"] == said
    assert said["version"] == pollen_jax.__version__
    assert Image.open("found.jpg").width == 256


def test_a_list_of_images_gives_what_predict_does(demo):
    paths = sorted((demo / "new_slides" / "images").iterdir())[:5]
    detector = pollen_jax.load_detector(demo / "run")
    results = detector([*paths[:4], Image.open(paths[4])])
    assert detector([]) == []
    counted = rows_of(demo / "predictions" / "detections.csv")
    for path, result in zip(paths, results, strict=True):
        rows, frame = [row for row in counted if row["image"] == path.name], result.to_pandas()
        assert list(frame["taxon"]) == [row["taxon"] for row in rows]
        for column in ("x1", "y2", "score", "sigma_x2", "p_spiny"):
            assert list(frame[column]) == pytest.approx([float(r[column]) for r in rows], abs=0.02)
    crowded = max(results[:4], key=len)
    assert len(crowded.select(crowded.scores > np.median(crowded.scores)).to_pandas()) < len(
        crowded
    )
    x1, y1, x2, _ = crowded.boxes[0].round().astype(int)
    drawn, plain = (np.asarray(each, int) for each in (crowded.plot(), Image.open(crowded.source)))
    assert np.abs(drawn[y1, x1:x2] - plain[y1, x1:x2]).mean() > 30


def test_the_bare_model_finds_the_grains(demo):
    model, image = (
        pollen_jax.load_model(demo / "run"),
        pollen_jax.load_data(demo / "data").images[1],
    )
    side = round(256 * model.config.input.scale)
    pixels = np.asarray(Image.fromarray(image.picture.read()).resize((side, side)))
    outputs = jax.jit(model.apply)(model.params, pixels[None])
    best = model.boxes(outputs, side, side)[0, jax.nn.softmax(outputs.logits)[0, :, 0].argmax()]
    assert min(np.abs(best * 256 / side - np.array(box[:4])).max() for box in image.boxes) < 4


def test_labels_can_be_changed_in_python_and_mistakes_are_named(demo, run):
    data = pollen_jax.load_data(demo / "new_slides")
    few = replace(data, images=data.images[:8])  # The run has seen none, whatever their split.
    assert pollen_jax.evaluate(run, few, checkpoint=np.int64(800))["images"] == 8
    for options, cause in (({"splitby": "random"}, "split_by"), ({"split_by": "chance"}, "random")):
        with pytest.raises(pollen_jax.InputError, match=cause):
            pollen_jax.load_data(demo / "data", **options)
