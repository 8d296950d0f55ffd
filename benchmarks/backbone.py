"""Whether the loaded ImageNet backbones give timm's features."""

from collections.abc import Iterator

import jax
import numpy as np
from common import parser, peer, table, work_folder
from flax.traverse_util import unflatten_dict

from pollen_jax.config import load_config
from pollen_jax.inference.network import build_model
from pollen_jax.models.resnet import ResNet
from pollen_jax.training.initial_weights import pretrained_backbone, weight_shapes


def rows() -> Iterator[tuple[object, ...]]:
    images = np.random.default_rng(0).normal(size=(1, 224, 200, 3)).astype(np.float32)
    path = work_folder(given) / "features.npz"
    for name in given.backbones:
        model = build_model(load_config("paper/sigmoid", [f"model.backbone={name}"]), 2)
        weights = unflatten_dict(pretrained_backbone(model.config, weight_shapes(model)), sep="/")
        own = jax.jit(ResNet(name).apply)({"params": weights["backbone"]}, images)
        np.savez(path, images)
        peer("features", name, path)
        pairs = zip(own, np.load(path).values(), strict=True)
        yield name, *(f"{np.abs(a - b).max() / np.abs(b).max():.0e}" for a, b in pairs)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("backbones", nargs="*", default=["resnet18", "resnet50"])
    given = options.parse_args()
    table(("largest difference ÷ largest feature", "C2", "C3", "C4", "C5"), rows())
