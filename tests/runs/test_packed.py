import numpy as np
import pytest

from pollen_jax.detection.general_finder import WEIGHTS
from pollen_jax.errors import InputError
from pollen_jax.runs import packed
from pollen_jax.runs.checkpoints import Checkpoint
from pollen_jax.runs.folder import Run

pytestmark = pytest.mark.usefixtures("backbones")


def test_weights_come_back_within_half_a_step_and_take_under_five_megabytes(tmp_path):
    config, info, shipped = packed.unpack(WEIGHTS)
    rng, run = np.random.default_rng(0), Run(tmp_path, config, info)
    path = "backbone/layer2.0/conv1/kernel"
    weights = shipped | {path: rng.uniform(-9, 9, shipped[path].shape).astype(np.float32)}
    run.write()
    run.checkpoints("best").save(Checkpoint(1, {"weights": weights}))
    packed.pack(run, tmp_path / "finder.safetensors")
    back = packed.unpack(tmp_path / "finder.safetensors").weights
    assert back.keys() == weights.keys()
    for name, weight in weights.items():
        np.testing.assert_allclose(back[name], weight, atol=12 / 254 if name == path else 1e-4)
    assert WEIGHTS.stat().st_size < 5e6


def test_another_backbone_is_refused(monkeypatch):
    real = packed.pretrained_backbone
    monkeypatch.setattr(
        packed, "pretrained_backbone", lambda *a: {path: -w for path, w in real(*a).items()}
    )
    with pytest.raises(InputError, match="is not the backbone"):
        packed.unpack(WEIGHTS)
