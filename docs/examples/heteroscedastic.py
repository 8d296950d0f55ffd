"""A class σ for each anchor and each grain, in the Bayesian Focal Softmax loss.

    pollen-jax train quick loss.classification=heteroscedastic --plugin heteroscedastic.py ...

docs/extending.md derives it.
"""

import jax

from pollen_jax import losses

SOFTMAX = losses.CLASS_LOSSES["softmax"]
START = -2.0  # An output of 0 is s = 0.13: near the plain loss, but not where s stops moving.


def log_variance(class_noise: jax.Array) -> jax.Array:
    """s = log σ² from the network's output. Below 0, Eq. 4 would have no minimum."""
    return jax.nn.softplus(class_noise + START)


def of_anchors(
    logits: jax.Array,
    targets: jax.Array,
    log_var: jax.Array,
    alpha: float,
    gamma: float,
    class_noise: jax.Array,
) -> jax.Array:
    return SOFTMAX.loss(logits, targets, log_variance(class_noise), alpha, gamma)


def of_grains(
    logits: jax.Array,
    labels: jax.Array,
    log_var: jax.Array,
    alpha: float,
    gamma: float,
    class_noise: jax.Array,
) -> jax.Array:
    return SOFTMAX.naming(logits, labels, log_variance(class_noise), alpha, gamma)


losses.CLASS_LOSSES["heteroscedastic"] = SOFTMAX._replace(
    loss=of_anchors, naming=of_grains, extras=("class_noise",)
)
