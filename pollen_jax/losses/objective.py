"""The training objective: box loss plus class loss, summed over anchors."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp

from pollen_jax.config import Config, LossConfig
from pollen_jax.errors import InputError, chosen
from pollen_jax.losses.box_losses import BOX_LOSSES, BoxLoss
from pollen_jax.losses.class_losses import CLASS_LOSSES, ClassLoss
from pollen_jax.losses.formulas import bayesian_smooth_l1
from pollen_jax.ops.boxes import decode, encode, generalized_iou
from pollen_jax.ops.matching import Targets
from pollen_jax.structures import IGNORED

LogVar = dict[str, jax.Array]  # s = log σ² of the tasks "box" and "class"
INITIAL_LOG_VAR = {"box": 1.0, "class": 0.0}
EDGE_SIGMA_WEIGHT = 0.05  # small, so that the layers shared with the boxes hardly notice


class Sums(NamedTuple):
    """Not yet divided by `positives`, so that those of several devices can be added."""

    box: jax.Array
    classification: jax.Array
    noise: jax.Array  # trains the σ that only measure, and is not reported as loss
    positives: jax.Array
    naming: jax.Array | float = 0.0  # the namer's loss, which is divided by its grains instead


def class_loss_for(config: LossConfig, taxa: int) -> ClassLoss:
    loss = chosen(CLASS_LOSSES, config.classification, "loss.classification")
    if taxa < loss.min_taxa:
        raise InputError(
            f"The loss '{config.classification}' needs at least {loss.min_taxa} taxa, and the data "
            f"has {taxa}. Set loss.classification=softmax, which has a background class."
        )
    return loss


def box_loss_for(config: LossConfig) -> BoxLoss:
    return chosen(BOX_LOSSES, config.box, "loss.box")


def objective(
    logits: jax.Array,  # [B, A, C]
    offsets: jax.Array,  # [B, A, 4]
    edge_log_var: jax.Array,  # [B, A, 4]
    extras: Mapping[str, jax.Array],  # each [B, A]
    anchors: jax.Array,  # [A, 4]
    targets: Targets,  # with a leading B
    log_var: LogVar,
    settings: Config,
    taxa: int,
) -> Sums:
    config = settings.loss
    positive = targets.labels >= 0
    one_hot = jax.nn.one_hot(targets.labels, taxa)
    error = offsets - encode(targets.boxes, anchors)

    weighs, boxes = config.sigma_weighs, decode(offsets, anchors)
    box_loss, class_loss = box_loss_for(config), class_loss_for(config, taxa)
    box = config.box_weight * box_loss.loss(
        *(error, boxes, targets.boxes, log_var["box"] if weighs else None),
        **{name: extras[name] for name in box_loss.extras},
    )
    if config.iou_weight:
        box += config.iou_weight * (1 - generalized_iou(boxes, targets.boxes))
    classification = class_loss.loss(
        *(logits, one_hot, log_var["class"] if weighs else jnp.zeros(())),
        *(config.alpha, config.gamma),
        **{name: extras[name] for name in class_loss.extras},
    )
    for key, values in (("loss.box", box), ("loss.classification", classification)):
        if values.shape != positive.shape:
            raise InputError(
                f"{key} must give one number for each anchor, {list(positive.shape)}, and gives "
                f"{list(values.shape)}."
            )

    noise = jnp.zeros_like(box)
    if config.sigma_measures:
        noise = _noise_likelihood(logits[..., :taxa], one_hot, error, log_var)
    if settings.model.edge_sigma:
        likelihood = bayesian_smooth_l1(jax.lax.stop_gradient(error), edge_log_var)
        noise += EDGE_SIGMA_WEIGHT * likelihood.mean(-1)
    return Sums(
        box=jnp.where(positive, box, 0).sum(),
        classification=jnp.where(targets.labels != IGNORED, classification, 0).sum(),
        noise=jnp.where(positive, noise, 0).sum(),
        positives=positive.sum().astype(jnp.float32),
    )


def naming_objective(
    logits: jax.Array,  # [N, K]
    extras: Mapping[str, jax.Array],  # each [N]
    labels: jax.Array,  # [N]
    log_var: jax.Array,
    settings: Config,
) -> tuple[jax.Array, jax.Array]:
    """The namer's loss summed over its grains, and the term that fits a measuring σ.

    With label smoothing, a share of each grain's loss is the mean over all taxa as its label.
    """
    config, taxa = settings.loss, logits.shape[-1]
    s = log_var if config.sigma_weighs else 0.0
    naming = class_loss_for(config, 1).naming
    as_each_taxon = jax.vmap(
        lambda taxon: naming(logits, jnp.full_like(labels, taxon), s, 1.0, config.gamma, **extras),
        out_axes=1,
    )(jnp.arange(taxa))
    one_hot, smoothing = jax.nn.one_hot(labels, taxa), settings.namer.smoothing
    loss = ((1 - smoothing) * one_hot + smoothing / taxa) * as_each_taxon
    return loss.sum(), _class_noise(logits, one_hot, log_var).sum() * config.sigma_measures


def _noise_likelihood(
    logits: jax.Array, one_hot: jax.Array, error: jax.Array, log_var: LogVar
) -> jax.Array:
    """Fits both σ to the network's errors on grains, and sends no gradient to the network.

    The box σ minimises Eq. 1. The class σ² settles at twice the cross-entropy among the taxa
    (Kendall et al., 2018). Background is left out, since its many easy anchors would pin σ.
    """
    box = bayesian_smooth_l1(jax.lax.stop_gradient(error), log_var["box"]).mean(-1)
    return box + _class_noise(logits, one_hot, log_var["class"])


def _class_noise(logits: jax.Array, one_hot: jax.Array, s: jax.Array) -> jax.Array:
    cross_entropy = -(one_hot * jax.nn.log_softmax(jax.lax.stop_gradient(logits))).sum(-1)
    return jnp.exp(-s) * cross_entropy + s / 2
