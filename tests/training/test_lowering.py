"""The full-size programs for CUDA, which can be made and read without a GPU."""

import re

import jax
import numpy as np
import pytest

from pollen_jax.config import load_config
from pollen_jax.data.pipeline.batches import Batches
from pollen_jax.detection.finder_network import FinderNetwork
from pollen_jax.detection.namers.crop import averaged_views, build_namer
from pollen_jax.training.fitting import fit_to_data
from pollen_jax.training.initial_weights import weight_shapes
from pollen_jax.training.optimizer import Schedule
from pollen_jax.training.step import initial_state, make_step
from tests.helpers import read

# Those that XLA itself expands, on any device.
PORTABLE_CALLS = {"mhlo.topk", "mhlo.erf", "Sharding"}


def lowered(function, *arguments):
    return function.trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()


def assert_suits_a_gpu(text, convolutions):
    assert not re.search(r"callback|stablehlo\.(infeed|outfeed|send|recv)\b|xf64>", text)
    assert set(re.findall(r"custom_call @([\w.]+)", text)) <= PORTABLE_CALLS
    # The CPU's routes would turn most layers into matrix products.
    assert text.count("stablehlo.convolution") >= convolutions
    products = re.findall(r"stablehlo\.(?:convolution|dot_general).*", text)
    assert all("HIGHEST" in line for line in products if "bf16" not in line)


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")


@pytest.mark.usefixtures("as_on_a_gpu")
@pytest.mark.parametrize("name", ["best", "paper/bayesian_softmax", "paper/bayesian_sigmoid"])
def test_training_and_detection(name, slides):
    data = read(slides)[0]
    config, taxa = fit_to_data(load_config(name), data), data.taxa
    assert min(config.input.crop) == (416 if name == "best" else 800)
    weights, schedule = weight_shapes(config, taxa), Schedule.of(config, 100)
    layers = sum(weight.ndim == 4 for weight in weights.values())
    state = jax.eval_shape(lambda w: initial_state(w, config), weights)
    batch = jax.tree.map(lambda array: array[None], Batches(data, config)[0])
    step = make_step(config, taxa, "bfloat16", jax.devices()[:1])
    assert_suits_a_gpu(lowered(jax.jit(step), state, batch, schedule), 2.5 * layers)

    images = np.zeros((2, *config.input.crop, 3), np.uint8)
    text = lowered(FinderNetwork.detect, FinderNetwork.of(config, taxa), weights, images)
    if config.namer.grains:
        crops, sizes = (array[0, 0] for array in batch.grains[:2])
        text += lowered(averaged_views, build_namer(config, taxa), 8, weights, crops, sizes)
    assert_suits_a_gpu(text, layers)
