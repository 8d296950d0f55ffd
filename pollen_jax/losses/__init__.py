"""The losses of Khanzhina et al., unreduced and usable in any JAX project."""

from pollen_jax.losses.box_losses import BOX_LOSSES, BoxLoss
from pollen_jax.losses.class_losses import CLASS_LOSSES, ClassLoss
from pollen_jax.losses.formulas import (
    bayesian_sigmoid_focal,
    bayesian_smooth_l1,
    bayesian_softmax_focal,
    bayesian_softmax_focal_uniform,
    smooth_l1,
)

__all__ = [
    "BOX_LOSSES",
    "CLASS_LOSSES",
    "BoxLoss",
    "ClassLoss",
    "bayesian_sigmoid_focal",
    "bayesian_smooth_l1",
    "bayesian_softmax_focal",
    "bayesian_softmax_focal_uniform",
    "smooth_l1",
]
