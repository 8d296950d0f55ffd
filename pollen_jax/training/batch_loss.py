"""The loss of a batch as a pure function: warp, match the anchors, run the networks, add up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp

from pollen_jax.config import Config
from pollen_jax.detection.finder_network import build_model
from pollen_jax.detection.namers.crop import build_namer
from pollen_jax.losses import BoxLoss, ClassLoss
from pollen_jax.losses.objective import (
    LogVar,
    Sums,
    box_loss_for,
    class_loss_for,
    naming_objective,
    objective,
)
from pollen_jax.models.layers import Weights
from pollen_jax.models.namer import NamerNet, name
from pollen_jax.models.retinanet import RetinaNet, forward
from pollen_jax.ops.anchors import anchors_by_level
from pollen_jax.ops.matching import match
from pollen_jax.ops.warping import render
from pollen_jax.structures import Batch


@dataclass(frozen=True)
class BatchLoss:
    """Equal ones share their compiled programs."""

    config: Config
    classes: int  # the finder's
    finder: RetinaNet
    namer: NamerNet | None
    losses: tuple[ClassLoss, BoxLoss]  # only to compare, since a user may redefine a name

    @classmethod
    def of(cls, config: Config, taxa: Sequence[str], precision: str) -> Self:
        classes = len(config.finder_classes(taxa))
        return cls(
            config,
            classes,
            build_model(config, taxa, precision),
            build_namer(config, taxa, precision) if config.namer.grains else None,
            (class_loss_for(config.loss, classes), box_loss_for(config.loss)),
        )

    def __call__(
        self, trained: Weights, log_var: LogVar, frozen: Weights, batch: Batch
    ) -> tuple[jax.Array, Sums]:
        """What is to be minimised, and its parts. Nothing is divided by the grains yet."""
        config, weights = self.config, {**frozen, **trained}
        assert config.input.crop is not None, "fit the config to the data first"
        width, height = config.input.crop
        levels = anchors_by_level(config.model, height, width)
        targets = jax.vmap(
            lambda boxes, labels: match(
                levels, boxes, labels, config.loss, config.model.anchors_per_cell
            )
        )(batch.boxes, batch.labels)
        outputs = forward(self.finder, weights, render(batch, height, width))
        # Where there is a namer, the class σ is its own.
        finders = log_var | ({"class": jnp.zeros(())} if self.namer else {})
        anchors = jnp.concatenate(levels)
        sums = objective(*outputs[:4], anchors, targets, finders, config, self.classes)
        if self.namer and batch.grains:
            pixels, log_sizes, labels = (a.reshape(-1, *a.shape[2:]) for a in batch.grains)
            logits, extras, _ = name(self.namer, weights, pixels.astype(jnp.float32), log_sizes)
            naming, noise = naming_objective(logits, extras, labels, log_var["class"], config)
            sums = sums._replace(naming=naming, noise=sums.noise + noise)
        return sums.box + sums.classification + sums.naming + sums.noise, sums
