"""The vision transformer of DINOv2 (Oquab et al., 2023), with timm's names for its layers."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.traverse_util import unflatten_dict

from pollen_jax.models.layers import Weights, normalised, run

HEAD_WIDTH = 64  # in every size of DINOv2


def _norm(name: str) -> nn.LayerNorm:
    return nn.LayerNorm(1e-6, use_fast_variance=False, name=name)


class Block(nn.Module):
    hidden: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """[B, tokens, width] → the same"""
        batch, tokens, width = x.shape
        scales = [self.param(name, nn.initializers.ones, (width,)) for name in ("ls1", "ls2")]
        qkv = nn.Dense(3 * width, name="attn.qkv")(_norm("norm1")(x))
        heads = qkv.reshape(batch, tokens, 3, -1, HEAD_WIDTH).transpose(2, 0, 3, 1, 4)
        attention = nn.softmax(heads[0] @ heads[1].swapaxes(2, 3) / HEAD_WIDTH**0.5)
        mixed = (attention @ heads[2]).swapaxes(1, 2).reshape(x.shape)
        x += scales[0] * nn.Dense(width, name="attn.proj")(mixed)
        y = nn.Dense(self.hidden, name="mlp.fc1")(_norm("norm2")(x))
        y *= (1 + jax.lax.erf(y / 2**0.5)) / 2  # GELU by erf, which ONNX has and erfc is not.
        return x + scales[1] * nn.Dense(width, name="mlp.fc2")(y)


class VisionTransformer(nn.Module):
    width: int
    depth: int
    hidden: int
    patch: int

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        """RGB from 0 to 255, [B, S, S, 3] → [B, 1 + patches, width], the class token first."""
        batch, grid = len(images), images.shape[1] // self.patch
        patches = normalised(images).reshape(batch, grid, self.patch, grid, self.patch * 3)
        patches = patches.swapaxes(2, 3).reshape(batch, grid**2, -1)
        first = self.param("cls_token", nn.initializers.zeros, (1, 1, self.width))
        x = nn.Dense(self.width, name="patch_embed.proj")(patches)
        x = jnp.concatenate([jnp.broadcast_to(first, (batch, 1, self.width)), x], axis=1)
        x += self.param("pos_embed", nn.initializers.zeros, (1, 1 + grid**2, self.width))
        for index in range(self.depth):
            x = Block(self.hidden, name=f"blocks.{index}")(x)
        return _norm("norm")(x)


def image_side(weights: Weights) -> int:
    """The side of the images that these weights' position embeddings were resampled for."""
    return _patch(weights) * round((weights["pos_embed"].shape[1] - 1) ** 0.5)


def vit_features(weights: Weights, images: jax.Array) -> jax.Array:
    """[B, S, S, 3] → [B, 2 × width]: the class token, and the mean of the patch tokens."""
    width, hidden = weights["blocks.0/mlp.fc1/kernel"].shape
    depth = sum(path.endswith("/ls1") for path in weights)
    model = VisionTransformer(width, depth, hidden, _patch(weights))
    tokens = run(model, unflatten_dict(weights, sep="/"), images)
    return jnp.concatenate([tokens[:, 0], tokens[:, 1:].mean(axis=1)], axis=1)


def _patch(weights: Weights) -> int:
    return round((len(weights["patch_embed.proj/kernel"]) / 3) ** 0.5)
