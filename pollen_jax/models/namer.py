"""The network that names one grain, from an enlarged crop of it and its size."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from pollen_jax.config import ModelConfig
from pollen_jax.models.layers import Weights, normalised, run
from pollen_jax.models.resnet import ResNet

NAMER = "namer/"  # Its weights stand beside the finder's, under paths that start with this.
STAGES = 3

# A log size is coded by its nearness to each of these, so that a taxon can favour any range.
SIZE_STEP = 0.2
SIZE_MARKS = np.arange(-10, 11, dtype=np.float32) * SIZE_STEP


class NamerNet(nn.Module):
    config: ModelConfig
    taxa: int
    precision: str = "float32"

    @nn.compact
    def __call__(self, crops: jax.Array, log_sizes: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The logits [N, taxa], and the features [N, D] that they are read from.

        `crops` [N, S, S, 3] hold RGB from 0 to 255. `log_sizes` [N] are the logs of the grains'
        sizes over that of the median training grain, which enlarging has hidden.
        """
        backbone = ResNet(
            self.config.backbone,
            self.config.backbone_width,
            STAGES,
            self.precision,
            name="backbone",
        )
        cells = backbone(normalised(crops))[-1].astype(jnp.float32)
        # The middle is pooled apart, so that the grain is not confused with its neighbours.
        rim = cells.shape[1] // 3
        middle = cells[:, rim : cells.shape[1] - rim, rim : cells.shape[2] - rim]
        features = jnp.concatenate([cells.mean(axis=(1, 2)), middle.mean(axis=(1, 2))], axis=1)
        features = nn.LayerNorm(use_bias=False, use_scale=False, use_fast_variance=False)(features)
        sizes = 4 * jnp.exp(-(((log_sizes[:, None] - SIZE_MARKS) / SIZE_STEP) ** 2) / 2)
        output = nn.Dense(self.taxa, kernel_init=nn.initializers.zeros, name="output")
        return output(jnp.concatenate([features, sizes], axis=1)), features


def name(
    model: NamerNet, weights: Weights, crops: jax.Array, log_sizes: jax.Array
) -> tuple[jax.Array, jax.Array]:
    return run(model, unflatten_dict(weights, sep="/")["namer"], crops, log_sizes)


def initialise_namer(model: NamerNet, key: jax.Array) -> Weights:
    params = model.init(key, jnp.zeros((1, 32, 32, 3)), jnp.zeros(1))["params"]
    return flatten_dict({"namer": params}, sep="/")
