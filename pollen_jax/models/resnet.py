"""ResNet (He et al., 2016), with the stride on a block's 3 × 3 layer and torchvision's names."""

import functools

import flax.linen as nn
import jax

from pollen_jax.models.convolution import max_pool
from pollen_jax.models.layers import Conv, FrozenNorm

# Blocks in each stage, and whether they are bottlenecks.
DEPTHS = {
    "resnet10": ((1, 1, 1, 1), False),
    "resnet18": ((2, 2, 2, 2), False),
    "resnet34": ((3, 4, 6, 3), False),
    "resnet50": ((3, 4, 6, 3), True),
    "resnet101": ((3, 4, 23, 3), True),
}


class Block(nn.Module):
    width: int
    stride: int
    bottleneck: bool
    precision: str

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        layers = (  # features, size, stride
            [(self.width, 1, 1), (self.width, 3, self.stride), (4 * self.width, 1, 1)]
            if self.bottleneck
            else [(self.width, 3, self.stride), (self.width, 3, 1)]
        )
        conv = functools.partial(Conv, bias_init=None, precision=self.precision)
        y = x
        for number, layer in enumerate(layers, start=1):
            y = conv(*layer, name=f"conv{number}")(y)
            if number < len(layers):
                y = nn.relu(FrozenNorm(name=f"bn{number}")(y))
        # A weak branch lets a randomly started network train without live batch statistics.
        y = FrozenNorm(initial_scale=0.2, name=f"bn{len(layers)}")(y)
        if self.stride > 1 or x.shape[-1] != y.shape[-1]:
            x = conv(y.shape[-1], 1, self.stride, name="downsample.0")(x)
            x = FrozenNorm(name="downsample.1")(x)
        return nn.relu(x + y)


class ResNet(nn.Module):
    depth: str
    width: int = 64
    stages: int = 4
    precision: str = "float32"

    @nn.compact
    def __call__(self, x: jax.Array) -> list[jax.Array]:
        """Normalised images [B, H, W, 3] → each stage's features, C2 onwards."""
        blocks, bottleneck = DEPTHS[self.depth]
        x = Conv(self.width, 7, 2, bias_init=None, precision=self.precision, name="conv1")(x)
        x = max_pool(nn.relu(FrozenNorm(name="bn1")(x)), self.precision)
        features = []
        for stage, count in enumerate(blocks[: self.stages]):
            for index in range(count):
                stride = 2 if stage > 0 and index == 0 else 1
                name = f"layer{stage + 1}.{index}"
                x = Block(self.width << stage, stride, bottleneck, self.precision, name=name)(x)
            features.append(x)
        return features


def stage_of(path: str) -> int | None:
    """Of a parameter, where the stem is 0. None for batch norm, which is frozen."""
    if not path.endswith("/kernel"):
        return None
    return int(path.removeprefix("layer")[0]) if path.startswith("layer") else 0
