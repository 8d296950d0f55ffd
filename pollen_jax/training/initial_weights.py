"""The weights that a run starts from: random heads on a pretrained backbone, or another run's."""

from pathlib import Path

import jax

from pollen_jax.errors import InputError
from pollen_jax.models.layers import Weights
from pollen_jax.models.retinanet import RetinaNet, initialise
from pollen_jax.runs.folder import Run
from pollen_jax.training.pretrained import pretrained_backbone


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
