"""The weights that a run starts from: random heads on a pretrained backbone, or another run's."""

from pathlib import Path

import jax
import numpy as np
import safetensors
import safetensors.numpy

from pollen_jax.config import ModelConfig
from pollen_jax.errors import InputError
from pollen_jax.models.retinanet import RetinaNet, Weights, initialise
from pollen_jax.runs.folder import Run

BATCH_NORM_EPSILON = 1e-5


def weight_shapes(model: RetinaNet) -> Weights:
    return jax.eval_shape(lambda: initialise(model, jax.random.key(0)))


def initial_weights(model: RetinaNet, taxa: tuple[str, ...], seed: int) -> Weights:
    key = jax.random.key(seed, impl="rbg")  # compiles several times faster than the default
    source, shapes = model.config.weights, weight_shapes(model)
    if source and source != "imagenet" and Path(source).expanduser().is_dir():
        fresh = jax.device_get(jax.jit(lambda key: initialise(model, key))(key))
        return _from_run(Run.open(Path(source).expanduser()), fresh, model, taxa)
    given = pretrained_backbone(model.config, shapes) if source else {}

    @jax.jit
    def draw_the_rest(key: jax.Array) -> Weights:
        return {path: w for path, w in initialise(model, key).items() if path not in given}

    return {**given, **jax.device_get(draw_the_rest(key))}


def _from_run(run: Run, fresh: Weights, model: RetinaNet, taxa: tuple[str, ...]) -> Weights:
    """Another run's weights. A taxon that it knows by name keeps its output; a new one is fresh."""
    old = run.checkpoint().arrays["weights"]
    outputs = ("class_head/output/kernel", "class_head/output/bias")
    shapes = model.config.anchors_per_cell
    if (
        shapes != run.config.model.anchors_per_cell
        or old.keys() != fresh.keys()
        or any(old[path].shape != fresh[path].shape for path in fresh if path not in outputs)
    ):
        raise InputError(
            f"model.weights: the run {run.path} has another network. Train with the model "
            "settings of its config.yaml."
        )
    weights = dict(old)
    for path in outputs:
        before, after = (w[path].reshape(*w[path].shape[:-1], shapes, -1) for w in (old, fresh))
        after = after.copy()
        for index, taxon in enumerate(taxa):
            if taxon in run.info.taxa:
                after[..., index] = before[..., run.info.taxa.index(taxon)]
        if before.shape[-1] > len(run.info.taxa) and after.shape[-1] > len(taxa):
            after[..., -1] = before[..., -1]  # the background class
        weights[path] = after.reshape(fresh[path].shape)
    return weights


def pretrained_backbone(config: ModelConfig, shapes: Weights) -> Weights:
    """Read a timm or torchvision ResNet, for the backbone's entries in `shapes`."""
    file = weights_file(config)
    try:
        tensors = safetensors.numpy.load_file(file)
    except (safetensors.SafetensorError, TypeError) as error:
        raise InputError(
            f"{file} is not a float safetensors file ({error}). Pickled .pt and .pth files are "
            "never loaded: use the model.safetensors of a timm ResNet."
        ) from error

    paths = [path for path in shapes if path.startswith("backbone/")]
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
                "'imagenet' to "
                "download one, or null to start from random weights."
            )
        return file

    import huggingface_hub  # slow, and most commands never need it

    repository = f"timm/{config.backbone}.a1_in1k"
    cached = huggingface_hub.try_to_load_from_cache(repository, "model.safetensors")
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(huggingface_hub.hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # each version of the hub's client raises its own HTTP library's
        raise InputError(
            f"Cannot download the ImageNet weights {repository} ({type(error).__name__}). On a "
            f"machine with network, fetch https://huggingface.co/{repository}/resolve/main/"
            "model.safetensors and pass model.weights=PATH. To start from random weights, which "
            "learns far less, pass model.weights=null model.frozen_stages=0."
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
