"""The layers that a user's backbone is likely to have, against ONNX Runtime."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest

from pollen_jax import InputError
from pollen_jax.export.to_onnx import as_model, to_onnx

X = np.random.default_rng(0).normal(size=(2, 7, 6, 8)).astype(np.float32)
LAYERS = {
    "depthwise": nn.Conv(8, (3, 3), feature_group_count=8),
    "dilated": nn.Conv(4, (3, 3), 2, kernel_dilation=2),
    "attention": nn.MultiHeadDotProductAttention(2),
    "norms": nn.Sequential([nn.LayerNorm(), nn.GroupNorm(2), nn.Dense(3)]),
    "activations": nn.Sequential([nn.gelu, nn.silu, nn.softplus, nn.elu, nn.hard_swish]),
    "exact gelu": nn.Sequential([lambda x: nn.gelu(x, approximate=False)]),
    "mean": nn.Sequential([lambda x: nn.avg_pool(x, (3, 3), (2, 2), "SAME")]),
    "max": nn.Sequential([lambda x: nn.max_pool(x, (3, 3), (2, 2), "SAME")]),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_gives_what_jax_gives(name):
    wanted, weights = jax.jit(LAYERS[name].init_with_output)(jax.random.key(0, impl="rbg"), X)
    graph = to_onnx(lambda x: LAYERS[name].apply(weights, x), {"x": X}, ["y"])
    (found,) = onnxruntime.InferenceSession(as_model(graph).SerializeToString()).run(None, {"x": X})
    np.testing.assert_allclose(found, wanted, atol=1e-4)


def test_an_operation_without_a_translation_is_named():
    with pytest.raises(InputError, match="cumsum"):
        to_onnx(lambda x: jnp.cumsum(x, 1), {"x": X}, ["y"])
