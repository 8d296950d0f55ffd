"""ConvNeXt (Liu et al., 2022) as a backbone, in timm's smallest size and with its weights.

pollen-jax train quick model.backbone=convnext model.backbone_width=40 --plugin convnext.py ...
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from huggingface_hub import hf_hub_download

from pollen_jax.models import BACKBONES, Backbone

WEIGHTS, REVISION = "timm/convnext_atto.d2_in1k", "435c0a8d02d5b872e90c8cde36887465982cb399"
BLOCKS = (2, 2, 6, 2)


class Depthwise(nn.Module):
    """7 × 7, as a sum of shifted copies. On a CPU, XLA's own is up to ten times slower to train."""

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        _, height, width, channels = x.shape
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (7, 7, 1, channels))
        padded = jnp.pad(x, ((0, 0), (3, 3), (3, 3), (0, 0)))
        taps = (
            padded[:, i : i + height, j : j + width] * kernel[i, j] for i, j in np.ndindex(7, 7)
        )
        return sum(taps, self.param("bias", nn.initializers.zeros, (channels,)))


class Block(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        width = x.shape[-1]
        y = Depthwise(name="conv_dw")(x)
        y = nn.Dense(4 * width, name="mlp.fc1")(nn.LayerNorm(name="norm")(y))
        y = nn.Dense(width, name="mlp.fc2")(nn.gelu(y, approximate=False))
        return x + y * self.param("gamma", nn.initializers.constant(0.1), (width,))


class ConvNeXt(nn.Module):
    """Its layers have timm's names. It computes in float32, whatever `precision` allows."""

    width: int
    stages: int
    precision: str

    @nn.compact
    def __call__(self, x: jax.Array) -> list[jax.Array]:
        x = nn.LayerNorm(name="stem.1")(nn.Conv(self.width, (4, 4), 4, name="stem.0")(x))
        features = []
        for stage, blocks in enumerate(BLOCKS[: self.stages]):
            if stage:
                x = nn.LayerNorm(name=f"stages.{stage}.downsample.0")(x)
                x = nn.Conv(self.width << stage, (2, 2), 2, name=f"stages.{stage}.downsample.1")(x)
            for block in range(blocks):
                x = Block(name=f"stages.{stage}.blocks.{block}")(x)
            features.append(x)
        return features


def pretrained() -> dict[str, np.ndarray]:
    file = hf_hub_download(WEIGHTS, "model.safetensors", revision=REVISION)
    weights = {}
    for name, tensor in safetensors.numpy.load_file(file).items():
        parts = name.split(".")
        inside = 4 if "blocks" in parts else -1  # A block is a module of its own.
        *layer, kind = parts[inside:]
        if tensor.ndim == 4:
            kind, tensor = "kernel", tensor.transpose(2, 3, 1, 0)
            tensor = tensor[0, 0] if "mlp" in layer else tensor
        path = (".".join(parts[:inside]), ".".join(layer), "scale" if kind == "weight" else kind)
        weights["/".join(filter(None, path))] = tensor
    return weights


def stage_of(path: str) -> int:
    return int(path.split(".")[1]) + 1 if path.startswith("stages") else 0


BACKBONES["convnext"] = Backbone(ConvNeXt, pretrained, stage_of)
