"""Whether the loaded backbones give timm's features, and DINOv2 gives transformers'."""

from collections.abc import Iterator

import jax
import numpy as np
from common import parser, peer, table, work_folder
from flax.traverse_util import unflatten_dict

from pollen_jax.config import load_config
from pollen_jax.models.layers import normalised
from pollen_jax.models.resnet import ResNet
from pollen_jax.models.vit import image_side, vit_features
from pollen_jax.runs.pretrained import pretrained_backbone, pretrained_vit
from pollen_jax.training.initial_weights import vit_file, weight_shapes


def rows() -> Iterator[tuple[object, ...]]:
    rng, path = np.random.default_rng(0), work_folder(given) / "features.npz"
    for name in given.backbones:
        if name == "dinov2":
            weights = pretrained_vit(vit_file(load_config("quick", ["namer.features=dinov2"])))
            pixels = rng.uniform(0, 255, (2, *[image_side(weights)] * 2, 3)).astype(np.float32)
            images, own = normalised(pixels), [jax.jit(vit_features)(weights, pixels)]
        else:
            images = rng.normal(size=(1, 224, 200, 3)).astype(np.float32)
            config = load_config("paper/sigmoid", [f"model.backbone={name}"])
            weights = pretrained_backbone(config.model, weight_shapes(config, ("a", "b")))
            params = unflatten_dict(weights, sep="/")["backbone"]
            own = jax.jit(ResNet(name).apply)({"params": params}, images)
        np.savez(path, images)
        peer("features", name, path)
        pairs = zip(own, np.load(path).values(), strict=True)
        yield name, f"{max(np.abs(a - b).max() / np.abs(b).max() for a, b in pairs):.0e}"


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("backbones", nargs="*", default=["resnet18", "resnet50", "dinov2"])
    given = options.parse_args()
    table(("network", "largest difference ÷ largest feature"), rows())
