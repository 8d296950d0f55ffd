"""The weights that a run starts from: random heads on pretrained backbones, or another run's."""

import functools
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from pollen_jax.config import ANY_GRAIN, Config
from pollen_jax.console import log
from pollen_jax.detection.finder_network import build_model
from pollen_jax.detection.general_finder import WEIGHTS
from pollen_jax.detection.namers import namer_class
from pollen_jax.detection.namers.crop import build_namer
from pollen_jax.errors import InputError
from pollen_jax.files import digest
from pollen_jax.models.layers import EXTRA, Weights
from pollen_jax.models.namer import NAMER, NamerNet, initialise_namer
from pollen_jax.models.retinanet import PARTS, RetinaNet, initialise
from pollen_jax.runs.downloads import DINOV2, local_file, published_file
from pollen_jax.runs.folder import Run
from pollen_jax.runs.packed import unpack
from pollen_jax.runs.pretrained import pretrained_backbone, pretrained_vit

_BACKGROUND = "\0background"  # an output that no taxon can be called


def weight_shapes(config: Config, taxa: Sequence[str]) -> Weights:
    return jax.eval_shape(
        functools.partial(_random, *_networks(config, taxa), ()), jax.random.key(0)
    )


def _networks(config: Config, taxa: Sequence[str]) -> tuple[RetinaNet, NamerNet | None]:
    namer = build_namer(config, taxa) if config.namer.grains else None
    return build_model(config, taxa), namer


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _random(
    finder: RetinaNet, namer: NamerNet | None, without: tuple[str, ...], key: jax.Array
) -> Weights:
    """The paths in `without` are not drawn, which spares compiling them."""
    weights = initialise(finder, key)
    if namer:
        weights |= initialise_namer(namer, jax.random.fold_in(key, 1))
    return {path: weight for path, weight in weights.items() if path not in without}


def initial_weights(config: Config, taxa: Sequence[str]) -> Weights:
    # This generator compiles several times faster than the default one.
    key = jax.random.key(config.seed, impl="rbg")
    earlier, given = earlier_run(config), {}
    if config.model.weights and not earlier:
        shapes = weight_shapes(config, taxa)
        unprefixed = {path.removeprefix(NAMER): shape for path, shape in shapes.items()}
        backbone = pretrained_backbone(config.model, unprefixed)
        given = {p: backbone[p.removeprefix(NAMER)] for p in shapes if "backbone/" in p}
        if config.model.general_finder:
            given |= unpack(WEIGHTS).weights
    weights = given | jax.device_get(_random(*_networks(config, taxa), tuple(given), key))
    return _from_run(earlier, weights, config, taxa) if earlier else weights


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
    if (
        shapes != run.config.model.anchors_per_cell
        or _finders_layers(old) != _finders_layers(fresh)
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
            before = (*run.config.finder_classes(run.info.taxa), _BACKGROUND)
            after = (*config.finder_classes(taxa), _BACKGROUND)
            weights[path] = _carried_over(old[path], before, fresh[path], after, shapes)
    return weights


def _finders_layers(weights: Weights) -> set[str]:
    return {path for path in weights if path.startswith(PARTS) and f"/{EXTRA}" not in path}


def _carried_over(
    old: np.ndarray, had: Sequence[str], fresh: np.ndarray, has: Sequence[str], anchors: int
) -> np.ndarray:
    """An output layer's kernel or bias. Names past the end of one are outputs that it lacks."""
    before, after = (w.reshape(*w.shape[:-1], anchors, -1).copy() for w in (old, fresh))
    had = had[: before.shape[-1]]
    for index, name in enumerate(has[: after.shape[-1]]):
        if name in had:
            after[..., index] = before[..., had.index(name)]
        elif name == ANY_GRAIN:
            after[..., index] = before[..., [n != _BACKGROUND for n in had]].mean(axis=-1)
    return after.reshape(fresh.shape)


def initial_vit(config: Config) -> Weights | None:
    """The frozen network that `namer.features` names, rounded as the run will store it."""
    earlier = earlier_run(config)
    if _wants_vit(config) and config.namer.features == "auto" and earlier and earlier.info.has_vit:
        return earlier.vit()
    if not (file := vit_file(config)):
        return None
    weights = pretrained_vit(file, depth=config.namer.features_depth)
    return {path: w.astype(np.float16).astype(np.float32) for path, w in weights.items()}


def _wants_vit(config: Config) -> bool:
    return namer_class(config).uses_frozen_features


def vit_file(config: Config) -> Path | None:
    """`auto` downloads only where `model.weights` does."""
    source = config.namer.features
    if not source or not _wants_vit(config) or (source == "auto" and not config.model.weights):
        return None
    if source not in ("auto", "dinov2"):
        if not (file := Path(source).expanduser()).is_file():
            raise InputError(
                f"namer.features: {file} is no file. Give a .safetensors file, 'dinov2' to "
                "download one, or null to do without."
            )
        return file
    if source == "dinov2" or config.model.weights == "imagenet":
        return published_file(DINOV2, "(or do without it, for a weaker model: namer.features=null)")
    if not (found := local_file(DINOV2)):
        log.warning(
            "Without DINOv2, strange grains are told less well, by the namer's own features. To "
            "download it, pass namer.features=dinov2."
        )
    return found
