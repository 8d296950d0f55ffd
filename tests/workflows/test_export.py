import json
import shutil
from collections import Counter

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from pollen_jax import load_detector
from pollen_jax.config import load_config
from pollen_jax.data.images.drawn import draw_slide
from tests.helpers import pollen_jax, refusal
from tests.stored.comparing import unpacked


@pytest.mark.parametrize("border", [0, 16])
def test_onnx_runtime_finds_the_grains_that_jax_finds(run, tmp_path, border):
    run = shutil.copytree(run, tmp_path / "run")
    settings = load_config(run / "config.yaml", [f"detect.border={border}"])
    (run / "config.yaml").write_text(settings.to_yaml())
    (path := tmp_path / "model.onnx").write_text("mine")
    assert "did not write" in refusal("export", run, "--out", path)
    path.unlink()
    pollen_jax("export", run, "--out", path, "--size", 250, 200)
    session, detector = onnxruntime.InferenceSession(path), load_detector(run)
    inside = {
        key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()
    }
    assert inside["threshold"] == detector.calibration.threshold

    rng = np.random.default_rng(3)
    for grains in range(8):
        pixels, _ = draw_slide(rng, grains, (250, 200))
        boxes, scores, labels = session.run(["boxes", "scores", "labels"], {"image": pixels})
        expected, order = detector(pixels, scale=1), np.argsort(boxes[:, 0])
        expected = expected.select(np.argsort(expected.boxes[:, 0]))
        assert [inside["taxa"][label] for label in labels[order]] == expected.labels.tolist()
        assert boxes[order] == pytest.approx(expected.boxes, abs=0.5)
        assert scores[order] == pytest.approx(expected.scores, abs=0.02)


def test_a_check_on_no_grains_is_no_check(run, tmp_path):
    Image.new("RGB", (250, 200), (220, 220, 220)).save(blank := tmp_path / "blank.png")
    assert "finds no grain" in refusal(
        "export", run, "--out", tmp_path / "m.onnx", "--check", blank
    )
    assert not (tmp_path / "m.onnx").exists()


def test_a_taught_run_needs_no_images_to_check_on(tmp_path):
    """This one has frozen features and prototypes, and no picture of a training batch."""
    run = unpacked("format_2.zip", tmp_path / "old") / "work/runs/model-1"
    assert "agrees with JAX" in pollen_jax("export", run, "--out", tmp_path / "model.onnx").out
    session, (pixels, _) = (
        onnxruntime.InferenceSession(tmp_path / "model.onnx"),
        draw_slide(np.random.default_rng(2), 12),
    )
    taxa = json.loads(session.get_modelmeta().custom_metadata_map["taxa"])
    names = Counter(taxa[label] for label in session.run(["labels"], {"image": pixels})[0])
    assert names == load_detector(run)(pixels).counts()
    assert names["Pinus"]
