import numpy as np
import pytest
import safetensors.numpy

from pollen_jax import load_detector
from pollen_jax.errors import InputError
from pollen_jax.models.vit import vit_features
from pollen_jax.runs.pretrained import pretrained_vit
from tests.helpers import pollen_jax

WIDTH, HIDDEN, PATCH, GRID = 128, 256, 4, 5
PIXELS = np.random.default_rng(1).uniform(0, 255, (1, 3 * PATCH, 3 * PATCH, 3)).astype(np.float32)
# Every 32nd feature that transformers' Dinov2Model gives for `made_up_tensors` and these pixels.
EXPECTED = [-0.9355, 0.6509, 1.309, 0.5947, -1.0091, 0.6351, 1.311, 0.757]


def made_up_tensors():
    """A DINOv2 of two blocks, under transformers' names."""
    layers = {"embeddings.patch_embeddings.projection": (WIDTH, 3, PATCH, PATCH)}
    shapes = {
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.mask_token": (1, WIDTH),
        "embeddings.position_embeddings": (1, 1 + GRID**2, WIDTH),
    }
    for block in ("encoder.layer.0", "encoder.layer.1"):
        for part in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{block}.attention.{part}"] = (WIDTH, WIDTH)
        layers |= {f"{block}.mlp.fc1": (HIDDEN, WIDTH), f"{block}.mlp.fc2": (WIDTH, HIDDEN)}
        layers |= {f"{block}.norm{n}": (WIDTH,) for n in "12"}
        shapes |= {f"{block}.layer_scale{n}.lambda1": (WIDTH,) for n in "12"}
    for layer, shape in (layers | {"layernorm": (WIDTH,)}).items():
        shapes |= {f"{layer}.weight": shape, f"{layer}.bias": shape[:1]}
    rng = np.random.default_rng(0)
    return {
        name: rng.uniform(-1, 1, shape).astype(np.float32) * (1 if len(shape) == 1 else 0.2)
        for name, shape in shapes.items()
    }


def test_the_features_are_those_of_transformers(tmp_path):
    safetensors.numpy.save_file(made_up_tensors(), file := tmp_path / "vit.safetensors")
    features = vit_features(pretrained_vit(file, grid=3), PIXELS)
    assert features[0, ::32].tolist() == pytest.approx(EXPECTED, abs=2e-4)


def test_half_of_a_network_is_its_first_block_with_a_plain_norm(tmp_path):
    first = {name: t for name, t in made_up_tensors().items() if "layer.1" not in name}
    first |= {"layernorm.weight": np.ones(WIDTH), "layernorm.bias": np.zeros(WIDTH)}
    safetensors.numpy.save_file(first, short := tmp_path / "short")
    safetensors.numpy.save_file(made_up_tensors(), whole := tmp_path / "whole")
    np.testing.assert_equal(pretrained_vit(whole, depth=0.5), pretrained_vit(short))


def test_fetch_finds_the_features_that_training_would_use(tmp_path):
    safetensors.numpy.save_file(made_up_tensors(), file := tmp_path / "vit.safetensors")
    assert str(file) in pollen_jax("fetch", "demo", f"namer.features={file}").err
    assert not pollen_jax("fetch", "demo").err


def test_a_file_of_another_network_is_refused(tmp_path):
    safetensors.numpy.save_file({"conv1.weight": np.zeros(3)}, file := tmp_path / "other")
    with pytest.raises(InputError, match="no plain DINOv2"):
        pretrained_vit(file)


@pytest.mark.slow
def test_a_run_keeps_its_own_copy_of_a_local_file_and_exports_it(demo, tmp_path):
    safetensors.numpy.save_file(made_up_tensors(), file := tmp_path / "vit.safetensors")
    settings = (f"model.weights={demo / 'run'}", f"namer.features={file}", "train.steps=1")
    pollen_jax("train", "demo", "--data", demo / "data", "--out", tmp_path / "run", *settings)
    file.unlink()
    images = sorted((demo / "new_slides" / "images").iterdir())[:4]
    detector = load_detector(tmp_path / "run")
    assert len(detector.calibration.distance_weights) == 4
    assert np.median(detector(images[0]).strangeness) < 1
    pollen_jax("export", tmp_path / "run", "--out", tmp_path / "model.onnx", "--check", *images)
