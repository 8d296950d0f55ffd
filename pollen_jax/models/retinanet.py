"""RetinaNet (Lin et al., 2017): a feature pyramid with a class head and a box head."""

from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from pollen_jax.config import ModelConfig
from pollen_jax.models.layers import Conv, Weights, normalised, run
from pollen_jax.models.namer import NAMER
from pollen_jax.models.resnet import ResNet

INITIAL_EDGE_LOG_VAR = -1.0
PARTS = ("backbone/", "pyramid/", "class_head/", "box_head/")  # Its weights' paths start so.


class Outputs(NamedTuple):
    logits: jax.Array  # [B, A, C]
    offsets: jax.Array  # [B, A, 4]
    edge_log_var: jax.Array  # [B, A, 4]: log σ² of each offset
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
    """The same layers on every level, giving `len(bias)` numbers an anchor, and its features."""

    config: ModelConfig
    bias: tuple[float, ...]
    precision: str

    @nn.compact
    def __call__(self, levels: Sequence[jax.Array]) -> tuple[jax.Array, jax.Array]:
        hidden = [
            Conv(self.config.width, 3, precision=self.precision, name=f"conv{index}")
            for index in range(self.config.head_depth)
        ]
        bias = np.tile(np.array(self.bias, np.float32), self.config.anchors_per_cell)
        last = Conv(
            len(bias),
            3,
            kernel_init=nn.initializers.variance_scaling(0.01, "fan_in", "uniform"),
            bias_init=nn.initializers.constant(bias),
            precision=self.precision,
            name="output",
        )
        outputs, features = [], []
        for x in levels:
            for conv in hidden:
                x = nn.leaky_relu(conv(x), self.config.head_leak)
            outputs.append(last(x).reshape(len(x), -1, len(self.bias)))
            features.append(x.reshape(len(x), -1, x.shape[-1]))
        return jnp.concatenate(outputs, 1, jnp.float32), jnp.concatenate(features, 1, jnp.float32)


class RetinaNet(nn.Module):
    config: ModelConfig
    class_bias: tuple[float, ...]
    precision: str = "float32"  # of the arithmetic; weights and outputs are always float32

    @nn.compact
    def __call__(self, images: jax.Array) -> Outputs:
        """`images` [B, H, W, 3] hold RGB from 0 to 255."""
        config, precision = self.config, self.precision
        stages = min(config.top_level, 5) - 1
        backbone = ResNet(
            config.backbone, config.backbone_width, stages, precision, name="backbone"
        )
        features = backbone(normalised(images))
        levels = Pyramid(config.width, config.top_level, precision, name="pyramid")(features[1:])
        logits, deciding = Head(config, self.class_bias, precision, name="class_head")(levels)
        box_bias = (0.0,) * 4 + (INITIAL_EDGE_LOG_VAR,) * (4 if config.edge_sigma else 0)
        box, _ = Head(config, box_bias, precision, name="box_head")(levels)
        edge_log_var = box[..., 4:].clip(-10, 6) if config.edge_sigma else jnp.zeros_like(box)
        return Outputs(logits, box[..., :4], edge_log_var, deciding)


def forward(model: RetinaNet, weights: Weights, images: jax.Array) -> Outputs:
    return run(model, unflatten_dict(weights, sep="/"), images)


def initialise(model: RetinaNet, key: jax.Array) -> Weights:
    return flatten_dict(model.init(key, jnp.zeros((1, 32, 32, 3)))["params"], sep="/")


def is_trained(path: str, config: ModelConfig) -> bool:
    """False for batch norm, and for the first `frozen_stages` stages (the stem is the first)."""
    path = path.removeprefix(NAMER)
    if not path.startswith("backbone/"):
        return True
    stage = int(path.removeprefix("backbone/layer")[0]) if "/layer" in path else 0
    return path.endswith("/kernel") and stage >= config.frozen_stages
