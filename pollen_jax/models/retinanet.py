"""RetinaNet (Lin et al., 2017): a feature pyramid with a class head and a box head."""

from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from pollen_jax.config import ModelConfig
from pollen_jax.models.backbones import Backbone, stage_features
from pollen_jax.models.layers import EXTRA, Conv, Extras, Weights, run

INITIAL_EDGE_LOG_VAR = -1.0
PARTS = ("backbone/", "pyramid/", "class_head/", "box_head/")  # Its weights' paths start so.
# For a head's hidden layers, and for its last one. `normal` is that of Lin et al. and of the paper.
HEAD_INITS = {
    "he": tuple(nn.initializers.variance_scaling(s, "fan_in", "uniform") for s in (2.0, 0.01)),
    "normal": (nn.initializers.normal(0.01),) * 2,
}


class Outputs(NamedTuple):
    logits: jax.Array  # [B, A, C]
    offsets: jax.Array  # [B, A, 4]
    edge_log_var: jax.Array  # [B, A, 4]: log σ² of each offset
    extras: Extras  # each [B, A]
    features: jax.Array  # [B, cells, width]: what the class head decides from


class Pyramid(nn.Module):
    width: int
    top_level: int
    precision: str

    @nn.compact
    def __call__(self, stages: Sequence[jax.Array]) -> list[jax.Array]:
        """C3 onwards → P3 up to the top level."""

        def conv(name: str, size: int, stride: int = 1) -> Conv:
            start = nn.initializers.glorot_uniform()
            return Conv(self.width, size, stride, start, precision=self.precision, name=name)

        levels: list[jax.Array] = []
        above = None
        for level, stage in reversed(list(enumerate(stages, start=3))):
            merged = conv(f"lateral{level}", 1)(stage)
            if above is not None:
                doubled = above.repeat(2, axis=1).repeat(2, axis=2)
                merged += doubled[:, : merged.shape[1], : merged.shape[2]]
            levels.insert(0, conv(f"p{level}", 3)(merged))
            above = merged
        if self.top_level >= 6:
            levels.append(conv("p6", 3, 2)(stages[-1]))
        if self.top_level >= 7:
            levels.append(conv("p7", 3, 2)(nn.relu(levels[-1])))
        return levels


class Head(nn.Module):
    """The same layers on every level. They give `len(bias)` numbers an anchor [B, A, len(bias)],
    each of the `extras` [B, A], and the features that those are read from."""

    config: ModelConfig
    bias: tuple[float, ...]
    extras: tuple[str, ...]
    precision: str

    @nn.compact
    def __call__(self, levels: Sequence[jax.Array]) -> tuple[jax.Array, Extras, jax.Array]:
        config = self.config
        hidden_init, output_init = HEAD_INITS[config.head_init]
        for index in range(config.head_depth):
            conv = Conv(
                config.width, 3, 1, hidden_init, precision=self.precision, name=f"conv{index}"
            )
            levels = [nn.leaky_relu(conv(x), config.head_leak) for x in levels]

        def output(name: str, bias: tuple[float, ...]) -> jax.Array:
            biases = np.tile(np.array(bias, np.float32), config.anchors_per_cell)
            start = nn.initializers.constant(biases)
            conv = Conv(len(biases), 3, 1, output_init, start, self.precision, name=name)
            return _joined([conv(x) for x in levels], len(bias))

        # Each extra has a layer of its own, so that a run can start from one that lacks it.
        extras = {name: output(EXTRA + name, (0.0,))[..., 0] for name in self.extras}
        return output("output", self.bias), extras, _joined(levels, config.width)


def _joined(levels: Sequence[jax.Array], width: int) -> jax.Array:
    """Each [B, H, W, n × width] → [B, all cells × n, width]"""
    return jnp.concatenate([x.reshape(len(x), -1, width) for x in levels], 1, jnp.float32)


class RetinaNet(nn.Module):
    config: ModelConfig
    backbone_kind: Backbone
    class_bias: tuple[float, ...]
    class_extras: tuple[str, ...] = ()
    box_extras: tuple[str, ...] = ()
    precision: str = "float32"  # of the arithmetic; weights and outputs are always float32

    @nn.compact
    def __call__(self, images: jax.Array) -> Outputs:
        """`images` [B, H, W, 3] hold RGB from 0 to 255."""
        config, precision = self.config, self.precision
        stages = min(config.top_level, 5) - 1
        features = stage_features(self.backbone_kind, config, stages, precision, images)
        levels = Pyramid(config.width, config.top_level, precision, name="pyramid")(features[1:])
        class_head = Head(config, self.class_bias, self.class_extras, precision, name="class_head")
        logits, class_extras, deciding = class_head(levels)
        box_bias = (0.0,) * 4 + (INITIAL_EDGE_LOG_VAR,) * (4 if config.edge_sigma else 0)
        box_head = Head(config, box_bias, self.box_extras, precision, name="box_head")
        box, box_extras, _ = box_head(levels)
        edge_log_var = box[..., 4:].clip(-10, 6) if config.edge_sigma else jnp.zeros_like(box)
        return Outputs(logits, box[..., :4], edge_log_var, class_extras | box_extras, deciding)


def forward(model: RetinaNet, weights: Weights, images: jax.Array) -> Outputs:
    return run(model, unflatten_dict(weights, sep="/"), images)


def initialise(model: RetinaNet, key: jax.Array) -> Weights:
    return flatten_dict(model.init(key, jnp.zeros((1, 32, 32, 3)))["params"], sep="/")
