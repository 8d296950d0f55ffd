"""A linear probe on the frozen features, whose logits are mixed with the crop network's.

It overfits less than the network, so it helps most with odd grains and with few examples. It is the
linear discriminant of the Gaussians in `strangeness`, and costs no further network.
"""

import numpy as np
from scipy.optimize import minimize

from pollen_jax.detection.calibration import softmax, tempered
from pollen_jax.detection.strangeness import KNOWN, centred
from pollen_jax.models.layers import Weights
from pollen_jax.structures import Array, Floats, Ints

SHARE = f"{KNOWN}probe_share"  # of the mixed logits. A run without it has no probe.
# The features are far from Gaussian, so the discriminant is too sure. This makes it about as sure
# as the network.
SURENESS = 0.1
USUAL_SHARE, SHARE_SPREAD = 0.5, 0.2  # the prior, which decides if validation shows few mistakes


def probe_logits(known: Weights, features: Array) -> Array:
    """[N, D] → [N, K]"""
    means = known[f"{KNOWN}frozen/means"]
    points = centred(known, "frozen", features) @ known[f"{KNOWN}frozen/within"]
    return SURENESS * (points @ means.T - (means * means).sum(axis=1) / 2)


def mixed(probabilities: Array, logits: Array, share: float) -> Array:
    """The network's `probabilities` [N, K] and the probe's `logits` [N, K] → probabilities."""
    xp = probabilities.__array_namespace__()
    return softmax((1 - share) * xp.log(probabilities + 1e-9) + share * logits)


def fit_share(probabilities: Floats, logits: Floats, labels: Ints) -> float:
    """From held-out grains. Each share is judged at its best temperature, as it will be used."""

    def cost(values: Floats) -> float:
        share, log_temperature = values
        both = mixed(probabilities.astype(float), logits, share)
        right = tempered(both, np.exp(log_temperature))[np.arange(len(labels)), labels]
        prior = ((share - USUAL_SHARE) / SHARE_SPREAD) ** 2 / 2 + log_temperature**2
        return prior - np.log(right + 1e-3).sum()  # The floor keeps one wrong label from deciding.

    return float(minimize(cost, [USUAL_SHARE, 0], bounds=[(0, 1), (-2.5, 2)]).x[0])
