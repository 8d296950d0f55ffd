"""The network that names one grain, from an enlarged crop of it and its size."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from pollen_jax.config import ModelConfig
from pollen_jax.models.backbones import Backbone, stage_features
from pollen_jax.models.layers import EXTRA, Extras, Weights, run

NAMER = "namer/"  # Its weights stand beside the finder's, under paths that start with this.
STAGES = 3

# A log size is coded by its nearness to each of these, so that a taxon can favour any range.
SIZE_STEP = 0.2
SIZE_MARKS = np.arange(-10, 11, dtype=np.float32) * SIZE_STEP

NamerOutputs = tuple[jax.Array, Extras, jax.Array]


class NamerNet(nn.Module):
    config: ModelConfig
    backbone_kind: Backbone
    taxa: int
    extras: tuple[str, ...] = ()
    precision: str = "float32"

    @nn.compact
    def __call__(self, crops: jax.Array, log_sizes: jax.Array) -> NamerOutputs:
        """The logits [N, taxa], each of the extras [N], and the features [N, D] behind them.

        `crops` [N, S, S, 3] hold RGB from 0 to 255. `log_sizes` [N] are the logs of the grains'
        sizes over that of the median training grain, which enlarging has hidden.
        """
        stages = stage_features(self.backbone_kind, self.config, STAGES, self.precision, crops)
        cells = stages[-1].astype(jnp.float32)
        # The middle is pooled apart, so that the grain is not confused with its neighbours.
        rim = cells.shape[1] // 3
        middle = cells[:, rim : cells.shape[1] - rim, rim : cells.shape[2] - rim]
        features = jnp.concatenate([cells.mean(axis=(1, 2)), middle.mean(axis=(1, 2))], axis=1)
        features = nn.LayerNorm(use_bias=False, use_scale=False, use_fast_variance=False)(features)
        sizes = 4 * jnp.exp(-(((log_sizes[:, None] - SIZE_MARKS) / SIZE_STEP) ** 2) / 2)
        inputs = jnp.concatenate([features, sizes], axis=1)
        dense = functools.partial(nn.Dense, kernel_init=nn.initializers.zeros)
        extras = {name: dense(1, name=EXTRA + name)(inputs)[:, 0] for name in self.extras}
        return dense(self.taxa, name="output")(inputs), extras, features


def name(model: NamerNet, weights: Weights, crops: jax.Array, log_sizes: jax.Array) -> NamerOutputs:
    return run(model, unflatten_dict(weights, sep="/")["namer"], crops, log_sizes)


def initialise_namer(model: NamerNet, key: jax.Array) -> Weights:
    params = model.init(key, jnp.zeros((1, 32, 32, 3)), jnp.zeros(1))["params"]
    return flatten_dict({"namer": params}, sep="/")
