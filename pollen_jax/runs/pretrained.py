"""Published weights: finding their files, and converting them to our layers."""

import math
import re
from pathlib import Path

import cv2
import numpy as np
import safetensors
import safetensors.numpy

from pollen_jax.config import ModelConfig
from pollen_jax.errors import InputError, some_of
from pollen_jax.models.backbones import backbone_for
from pollen_jax.models.layers import Weights
from pollen_jax.models.resnet import DEPTHS
from pollen_jax.runs.downloads import IMAGENET, published_file

BATCH_NORM_EPSILON = 1e-5
VIT_GRID = 5  # patches across a crop, which makes 70 pixels for DINOv2

# From the names that transformers gives a DINOv2's tensors to those of timm and of its authors.
_VIT_NAMES = {
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "embeddings.": "",
    "encoder.layer.": "blocks.",
    "attention.attention.": "attn.",
    "attention.output.dense": "attn.proj",
    "layer_scale": "ls",
    "lambda1": "gamma",
    "layernorm": "norm",
}


def pretrained_backbone(config: ModelConfig, shapes: Weights) -> Weights:
    """What `model.weights` names, for the backbone's entries in `shapes`."""
    shapes = {path: shape for path, shape in shapes.items() if path.startswith("backbone/")}
    return (_resnet if config.backbone in DEPTHS else _plugins_backbone)(config, shapes)


def fetch_backbone(config: ModelConfig) -> Path | None:
    """Download it, if it is one that is downloaded. Only a ResNet's file is known."""
    if config.weights != "imagenet":
        return None
    if config.backbone not in DEPTHS and (pretrained := backbone_for(config).pretrained):
        pretrained()
        return None
    return weights_file(config)


def _plugins_backbone(config: ModelConfig, shapes: Weights) -> Weights:
    """From the plugin, or from a file that has the module's parameters under their own paths."""
    pretrained = backbone_for(config).pretrained if config.weights == "imagenet" else None
    tensors = pretrained() if pretrained else _tensors(weights_file(config))
    given = {f"backbone/{path}": np.asarray(each, np.float32) for path, each in tensors.items()}
    if unfit := [p for p in shapes if p not in given or given[p].shape != shapes[p].shape]:
        raise InputError(
            f"model.weights={config.weights} does not fit the backbone '{config.backbone}' of "
            f"width {config.backbone_width}. Missing, or of another shape: {some_of(unfit)}."
        )
    return {path: given[path] for path in shapes}


def _resnet(config: ModelConfig, shapes: Weights) -> Weights:
    """From a file of timm or torchvision."""
    file, paths = weights_file(config), list(shapes)
    tensors = _tensors(file)
    try:
        weights = {path: _converted(tensors, path).astype(np.float32) for path in paths}
    except KeyError as error:
        raise InputError(f"{file} is no {config.backbone}: it lacks {error}.") from error
    # A deeper ResNet holds every name of a shallower one, so count the blocks too.
    blocks = {path.split("/")[1] for path in paths if "/layer" in path}
    stages = tuple({block.split(".")[0] for block in blocks})
    in_file = {".".join(name.split(".")[:2]) for name in tensors if name.startswith(stages)}
    if in_file != blocks or any(weights[path].shape != shapes[path].shape for path in paths):
        raise InputError(
            f"{file} is no {config.backbone} of width {config.backbone_width}: its layers differ. "
            "Make model.backbone and model.weights agree."
        )
    return weights


def weights_file(config: ModelConfig) -> Path:
    if config.weights != "imagenet":
        file = Path(str(config.weights)).expanduser()
        if not file.is_file():
            raise InputError(
                f"model.weights: {file} is no file. Give a .safetensors file, a run folder, "
                "'imagenet' to download one, or null to start from random weights."
            )
        return file
    random = "model.weights=null model.frozen_stages=0"
    if config.backbone not in IMAGENET:
        raise InputError(f"There are no ImageNet weights for {config.backbone}. Pass {random}.")
    return published_file(
        IMAGENET[config.backbone],
        f"(or start from random weights, which learns far less: {random})",
    )


def _tensors(file: Path) -> Weights:
    try:
        return safetensors.numpy.load_file(file)
    except (safetensors.SafetensorError, TypeError) as error:
        raise InputError(
            f"{file} is not a float safetensors file ({error}). Pickled .pt and .pth files are "
            "never loaded: use the model's model.safetensors."
        ) from error


def _converted(tensors: Weights, path: str) -> np.ndarray:
    *layer, kind = path.split("/")[1:]
    name = ".".join(layer)
    if kind == "kernel":
        return tensors[f"{name}.weight"].transpose(2, 3, 1, 0)
    scale = tensors[f"{name}.weight"] / np.sqrt(tensors[f"{name}.running_var"] + BATCH_NORM_EPSILON)
    if kind == "scale":
        return scale
    return tensors[f"{name}.bias"] - tensors[f"{name}.running_mean"] * scale


def pretrained_vit(file: Path, grid: int = VIT_GRID, depth: float = 1.0) -> Weights:
    """Read a DINOv2 that transformers or timm saved, for images of `grid` × `grid` patches.

    `depth` is the share of its blocks to keep, from the first.
    """
    tensors = {}
    for name, tensor in _tensors(file).items():
        name = re.sub(r"^(dinov2|backbone|model)\.", "", name)  # A tuned one lies under its head.
        for theirs, ours in _VIT_NAMES.items():
            name = name.replace(theirs, ours)
        tensors[name] = tensor.astype(np.float32)
    try:
        if any(name.startswith("reg") for name in tensors):
            raise ValueError("it has register tokens")
        return _converted_vit(tensors, grid, depth)
    except (KeyError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"namer.features: {file} is no plain DINOv2 ViT-S, B or L: {cause}."
        ) from error


def _converted_vit(tensors: Weights, grid: int, depth: float) -> Weights:
    places = tensors["pos_embed"][0]
    before, width = round((len(places) - 1) ** 0.5), places.shape[1]
    # OpenCV's bicubic weights are PyTorch's, with which the model was trained.
    planes = places[1:].T.reshape(width, before, before)
    resampled = [cv2.resize(p, (grid, grid), interpolation=cv2.INTER_CUBIC).ravel() for p in planes]
    weights = {
        "cls_token": tensors["cls_token"],
        "pos_embed": np.vstack([places[:1], np.transpose(resampled)])[None],
    }

    def add(layer: str) -> None:
        for theirs, ours in (("weight", "scale" if "norm" in layer else "kernel"), ("bias",) * 2):
            name = f"{layer.replace('/', '.')}.{theirs}"
            apart = [name.replace("qkv", part) for part in ("query", "key", "value")]
            tensor = np.concatenate([tensors[n] for n in ([name] if name in tensors else apart)])
            if tensor.ndim == 4:
                tensor = tensor.transpose(0, 2, 3, 1).reshape(width, -1)
            weights[f"{layer}/{ours}"] = np.ascontiguousarray(tensor.T)

    add("patch_embed.proj")
    add("norm")
    blocks = max(1, sum(name.endswith("norm1.weight") for name in tensors))
    kept = math.ceil(depth * blocks)
    if kept < blocks:  # The last norm's own scale and bias suit only the last block.
        weights |= {"norm/scale": np.ones(width, "f4"), "norm/bias": np.zeros(width, "f4")}
    for index in range(kept):
        for layer in ("norm1", "attn.qkv", "attn.proj", "norm2", "mlp.fc1", "mlp.fc2"):
            add(f"blocks.{index}/{layer}")
        for scale in ("ls1", "ls2"):
            weights[f"blocks.{index}/{scale}"] = tensors[f"blocks.{index}.{scale}.gamma"]
    return weights
