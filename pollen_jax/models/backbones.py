"""The table of backbones that `model.backbone` chooses from."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax

from pollen_jax.config import ModelConfig
from pollen_jax.errors import InputError, chosen
from pollen_jax.models import resnet
from pollen_jax.models.layers import Weights, normalised


class Backbone(NamedTuple):
    """A network that the RetinaNet and the crop namer take their features from."""

    module: Callable[..., nn.Module]
    """Takes the keywords width, stages, precision and name. The module turns normalised images
    [B, H, W, 3] into a list of `stages` feature maps, at strides of 4, 8, 16 and 32."""

    pretrained: Callable[[], Weights] | None = None
    """For `model.weights=imagenet`: the module's parameters, by paths such as stem/kernel."""

    stage_of: Callable[[str], int | None] | None = None
    """For `model.frozen_stages`: a parameter's path → its stage, where the stem is 0, or None if
    it is never trained. Without this, all of the backbone is trained."""


BACKBONES: dict[str, Backbone] = {
    depth: Backbone(functools.partial(resnet.ResNet, depth), stage_of=resnet.stage_of)
    for depth in resnet.DEPTHS
}


def backbone_for(config: ModelConfig) -> Backbone:
    return chosen(BACKBONES, config.backbone, "model.backbone")


def stage_features(
    backbone: Backbone, config: ModelConfig, stages: int, precision: str, images: jax.Array
) -> list[jax.Array]:
    """Call it inside a module. `images` [B, H, W, 3] hold RGB from 0 to 255."""
    module = backbone.module(
        width=config.backbone_width, stages=stages, precision=precision, name="backbone"
    )
    features = module(normalised(images))
    sides = [tuple(each.shape[1:3]) for each in features]
    wanted = [tuple(-(-side // (4 << n)) for side in images.shape[1:3]) for n in range(stages)]
    if sides != wanted:
        raise InputError(
            f"For images of {images.shape[1:3]}, the backbone '{config.backbone}' must give "
            f"feature maps of {wanted}, and gives {sides}. Its strides start at 4, and round up."
        )
    return features


def is_trained(path: str, config: ModelConfig) -> bool:
    """Of any weight's path. False for a backbone's fixed weights and its first `frozen_stages`."""
    _, is_backbones, inside = path.partition("backbone/")
    if not (is_backbones and (stage_of := backbone_for(config).stage_of)):
        return True
    stage = stage_of(inside)
    return stage is not None and stage >= config.frozen_stages
