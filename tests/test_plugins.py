"""The manual's own plugins, each a file outside the package."""

import re
import shutil
import sys

import numpy as np
import onnxruntime
import pytest

import pollen_jax as library
from pollen_jax.data.images.frames import ImageFiles
from pollen_jax.runs.folder import Run
from pollen_jax.runs.plugins import TABLES
from tests.helpers import ROOT, TINY, pollen_jax, refusal

EXAMPLES = ROOT / "docs" / "examples"
SHIPPED = {key: dict(table) for key, table in TABLES.items()}


def forget_plugins():
    for key, table in TABLES.items():
        table.clear()
        table.update(SHIPPED[key])


@pytest.fixture(autouse=True)
def as_a_new_process():
    yield
    forget_plugins()


def test_a_run_with_its_own_losses_and_backbone(slides, tmp_path):
    manual = (ROOT / "docs" / "extending.md").read_text("utf-8")
    own = tmp_path / "mine.py"
    own.write_text("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)))
    shallow = (EXAMPLES / "convnext.py").read_text().replace("(2, 2, 6, 2)", "(0, 1, 0, 0)")
    (tmp_path / "convnext.py").write_text(shallow)  # which compiles sooner
    files = [own, EXAMPLES / "heteroscedastic.py", tmp_path / "convnext.py"]
    plugins = [part for file in files for part in ("--plugin", file)]
    chosen = ("loss.classification=heteroscedastic", "loss.box=laplace", "model.backbone=convnext")
    train = ("train", "quick", "--data", slides, "--out", run := tmp_path / "run", *TINY, *chosen)
    assert "--plugin" in refusal(*train)
    pollen_jax(*train, *plugins)
    weights = Run.open(run).checkpoint().arrays["weights"]
    assert np.abs(weights["namer/extra_class_noise/kernel"]).max() > 0  # It starts at 0.

    # Nothing in the run's folder is run, and nothing from where its plugins were.
    forget_plugins()
    (run / "mine.py").write_text("raise SystemExit(7)")
    said = refusal("evaluate", run, "--data", slides, *plugins[2:4])
    assert "loss.box=laplace (from mine.py) and model.backbone=convnext (from convnext.py)" in said
    own.write_text(own.read_text() + "# edited\n")
    assert "is not the mine.py" in pollen_jax("evaluate", run, "--data", slides, *plugins).err


def test_further_outputs_reach_the_detections_and_the_onnx_file(demo, run, tmp_path):
    """The demo's working run is given one, whose value is the first taxon's logit."""
    library.load_plugin(EXAMPLES / "heteroscedastic.py")
    opened = Run.open(run)
    best = opened.checkpoint()
    weights = best.arrays["weights"]
    for part in ("class_head", "namer"):
        for kind in ("kernel", "bias"):
            weights[f"{part}/extra_class_noise/{kind}"] = weights[f"{part}/output/{kind}"][
                ..., :1
            ].copy()
    shutil.rmtree(run / "checkpoints")
    opened.checkpoints("best").save(best)
    opened.config = opened.config.updated({"loss.classification": "heteroscedastic"})
    opened.write()

    image = sorted((demo / "new_slides" / "images").iterdir())[3]
    found = library.load_detector(run)(image)
    extra, is_first = found.to_pandas()["class_noise"].to_numpy(), found.likeliest == found.taxa[0]
    assert extra[is_first].min() > extra[~is_first].max()
    pollen_jax("export", run, "--out", tmp_path / "a.onnx", "--check", image)
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    (exported,) = session.run(["extras_class_noise"], {"image": ImageFiles((image,)).read()})
    np.testing.assert_allclose(np.sort(exported), np.sort(extra), atol=0.1)


def test_a_sigma_for_each_grain_settles_at_twice_its_cross_entropy():
    library.load_plugin(EXAMPLES / "heteroscedastic.py")
    example, outputs = sys.modules["_plugin_heteroscedastic"], np.linspace(-12, 8, 4001)
    for p in (0.9, 0.3, 0.02):
        logits = np.log(np.tile([p, 1 - p], (len(outputs), 1)))
        loss = example.of_grains(logits, np.zeros(len(outputs), int), 0, 1, 2, outputs)
        assert loss.min() > 0
        variance = np.exp(example.log_variance(outputs[loss.argmin()]))
        assert variance == pytest.approx(max(1, -2 * np.log(p)), rel=0.01)


def test_mistakes_in_a_plugin_are_named(slides, tmp_path):
    train = ("train", "quick", "--data", slides, "--out", tmp_path / "run", *TINY)
    assert "no such .py file" in refusal(*train, "--plugin", tmp_path / "absent.py")
    assert "No module named 'absent'" in refusal(*train, "--plugin", "absent.module")
    TABLES["model.backbone"]["flat"] = library.models.Backbone(lambda **_: lambda x: [x])
    assert "strides start at 4" in refusal(*train, "model.backbone=flat")
