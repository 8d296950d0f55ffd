"""The weights that a run starts from: random heads on pretrained backbones, or another run's."""

from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from pollen_jax.config import Config
from pollen_jax.console import log
from pollen_jax.detection.finder import build_model
from pollen_jax.detection.general_finder import WEIGHTS
from pollen_jax.errors import InputError
from pollen_jax.files import digest
from pollen_jax.models.layers import Weights
from pollen_jax.models.namer import NAMER, NamerNet, initialise_namer
from pollen_jax.models.retinanet import initialise
from pollen_jax.runs.folder import Run
from pollen_jax.runs.packed import unpack
from pollen_jax.runs.pretrained import (
    DINOV2,
    cached,
    download,
    pretrained_backbone,
    pretrained_vit,
)
from pollen_jax.structures import LabelOrigin

_GRAIN, _BACKGROUND = "\0grain", "\0background"  # outputs that no taxon can be called


def weight_shapes(config: Config, taxa: int) -> Weights:
    return jax.eval_shape(lambda: _random(config, taxa, jax.random.key(0)))


def _random(config: Config, taxa: int, key: jax.Array) -> Weights:
    weights = initialise(build_model(config, taxa), key)
    if config.has_namer:
        weights |= initialise_namer(NamerNet(config.model, taxa), jax.random.fold_in(key, 1))
    return weights


def initial_weights(
    config: Config, taxa: Sequence[str], labels_from: LabelOrigin = "people"
) -> Weights:
    # This generator compiles several times faster than the default one.
    key = jax.random.key(config.seed, impl="rbg")
    earlier, given = earlier_run(config), {}
    if config.model.weights and not earlier:
        shapes = weight_shapes(config, len(taxa))
        unprefixed = {path.removeprefix(NAMER): shape for path, shape in shapes.items()}
        backbone = pretrained_backbone(config.model, unprefixed)
        given = {p: backbone[p.removeprefix(NAMER)] for p in shapes if "backbone/" in p}
        if labels_from != "people" and config.model.weights == "imagenet":
            given |= _general_finder(config, shapes)

    @jax.jit
    def draw_the_rest(key: jax.Array) -> Weights:
        return {p: w for p, w in _random(config, len(taxa), key).items() if p not in given}

    weights = {**given, **jax.device_get(draw_the_rest(key))}
    return _from_run(earlier, weights, config, taxa) if earlier else weights


def _general_finder(config: Config, shapes: Weights) -> Weights:
    """If it fits the network. It has seen the clutter that pictures of single grains lack."""
    general = unpack(WEIGHTS)
    fits = config.has_namer and {path: w.shape for path, w in general.weights.items()} == {
        path: shape.shape for path, shape in shapes.items() if not path.startswith(NAMER)
    }
    return general.weights if fits else {}


def earlier_run(config: Config) -> Run | None:
    source = config.model.weights
    if source and source != "imagenet" and Path(source).expanduser().is_dir():
        return Run.open(Path(source).expanduser())
    return None


def starting_digest(config: Config) -> str:
    """Changes with the content of the file or the run that `model.weights` names, if it is one."""
    path = Path(config.model.weights or "imagenet").expanduser()
    file = path / "run.json" if path.is_dir() else path
    return digest(file) if config.model.weights not in (None, "imagenet") and file.is_file() else ""


def _from_run(run: Run, fresh: Weights, config: Config, taxa: Sequence[str]) -> Weights:
    """Another run's weights. A class that it knows by name keeps its output; a new one is fresh.

    If that run has no namer, ours starts from its RetinaNet's backbone.
    """
    old, shapes = run.checkpoint().arrays["weights"], config.model.anchors_per_cell
    weights: Weights = {p: old.get(p, old.get(p.removeprefix(NAMER), w)) for p, w in fresh.items()}
    outputs = [p for p in fresh if p.startswith(("class_head/output/", f"{NAMER}output/"))]
    finders = ("backbone/", "pyramid/", "class_head/", "box_head/")
    if (
        shapes != run.config.model.anchors_per_cell
        or {p for p in old if p.startswith(finders)} != {p for p in fresh if p.startswith(finders)}
        or any(weights[p].shape != fresh[p].shape for p in fresh if p not in outputs)
    ):
        raise InputError(
            f"model.weights: the run {run.path} has another network. Train with the model "
            "settings of its config.yaml."
        )
    if lost := [taxon for taxon in run.info.taxa if taxon not in taxa]:
        log.warning(
            f"The data lacks {len(lost)} taxa of {run.path}, so the new run will not know them: "
            f"{', '.join(lost)}. To keep them, add their images to the data, or use `teach`."
        )
    for path in (path for path in outputs if path in old):
        if path.startswith(NAMER):
            weights[path] = _carried_over(old[path], run.info.taxa, fresh[path], taxa, 1)
        else:
            before, after = (
                (*([_GRAIN] if settings.has_namer else names), _BACKGROUND)
                for settings, names in ((run.config, run.info.taxa), (config, taxa))
            )
            weights[path] = _carried_over(old[path], before, fresh[path], after, shapes)
    return weights


def _carried_over(
    old: np.ndarray, had: Sequence[str], fresh: np.ndarray, has: Sequence[str], anchors: int
) -> np.ndarray:
    """An output layer's kernel or bias. Names past the end of one are outputs that it lacks."""
    before, after = (w.reshape(*w.shape[:-1], anchors, -1).copy() for w in (old, fresh))
    had = had[: before.shape[-1]]
    for index, name in enumerate(has[: after.shape[-1]]):
        if name in had:
            after[..., index] = before[..., had.index(name)]
        elif name == _GRAIN:
            after[..., index] = before[..., [n != _BACKGROUND for n in had]].mean(axis=-1)
    return after.reshape(fresh.shape)


def initial_vit(config: Config) -> Weights | None:
    """The frozen network that `namer.features` names, rounded as the run will store it."""
    earlier = earlier_run(config)
    if config.has_namer and config.namer.features == "auto" and earlier and earlier.info.has_vit:
        return earlier.vit()
    if not (file := vit_file(config)):
        return None
    weights = pretrained_vit(file, depth=config.namer.features_depth)
    return {path: w.astype(np.float16).astype(np.float32) for path, w in weights.items()}


def vit_file(config: Config) -> Path | None:
    """`auto` downloads only where `model.weights` does, and goes on without it if that fails."""
    source, way_out = config.namer.features, "pass namer.features=PATH."
    if not config.has_namer or source is None or (source == "auto" and not config.model.weights):
        return None
    if source not in ("auto", "dinov2"):
        if not (file := Path(source).expanduser()).is_file():
            raise InputError(
                f"namer.features: {file} is no file. Give a .safetensors file, 'dinov2' to "
                "download one, or null to do without."
            )
        return file
    if found := cached(DINOV2):
        return found
    cause = "To download it, pass namer.features=dinov2."
    if source == "dinov2" or config.model.weights == "imagenet":
        try:
            return download(DINOV2, way_out)
        except InputError as error:
            if source == "dinov2":
                raise
            cause = str(error)
    log.warning(
        f"Without DINOv2, strange grains are told less well, by the namer's own features. {cause}"
    )
    return None
