"""Learning names from examples, in the review and in `teach` alike.

The classifier is two logistic regressions on the boxes' embeddings: one for whether a box is a
grain, and a multinomial one for its taxon. Their logits are added to those of the model that found
the boxes, so without examples they change nothing. Class 0 is "no grain", and the taxa follow.

What applies the classifier takes NumPy and JAX arrays alike, so that the ONNX file does the same.
"""

from typing import Any

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController

from pollen_jax.detection.calibration import log_odds, softmax
from pollen_jax.ops.boxes import sizes
from pollen_jax.structures import Array, Floats, Ints

# A namer scales its embeddings so that a mix of grains lies about 1 from its mean. These numbers
# are in that unit. They were chosen on the Cretan and air fields, on Pollen13K, and on grains23's
# validation slides.
PRIOR_VARIANCE = 250.0  # of a weight
# With ten examples of a taxon, 98 % of its grains are this near to one of them, and about a third
# of other taxa's grains.
FAMILIAR = 1.1
SHAPE_WEIGHT, SCORE_WEIGHT, INTERCEPT = 0.3, 0.1, 0.3
DOUBT = 0.02  # No model is taken to be surer than 1 − DOUBT, so an example can overrule it.
LEAST_SHARE = 20  # examples that a class keeps, however many classes there are
ITERATIONS = 60
_THREADS = ThreadpoolController()


def features(embeddings: Array, boxes: Array, grain_probabilities: Array) -> Array:
    """Centred embeddings [N, D] → [N, D + 3], with the box's shape, its score and a constant."""
    xp = embeddings.__array_namespace__()
    log_sides, score = xp.log(sizes(boxes).clip(min=1)), _log_odds(grain_probabilities)
    shape = SHAPE_WEIGHT * abs(log_sides[:, :1] - log_sides[:, 1:])
    more: list[Any] = [shape, SCORE_WEIGHT * score, INTERCEPT * xp.ones_like(shape)]
    return xp.concatenate([embeddings, *(part.astype(np.float32) for part in more)], axis=1)


def prior_logits(grain_probabilities: Array, probabilities: Array, taxa: int) -> Array:
    """[N] and [N, T] → [N, 1 + taxa]. The model knows the first T taxa, and T may be 0."""
    xp, known = probabilities.__array_namespace__(), probabilities.shape[1]
    shares = probabilities @ np.eye(known, taxa, dtype=np.float32) + DOUBT / max(1, known)
    named = xp.log(shares / shares.sum(axis=1, keepdims=True))
    return xp.concatenate([-_log_odds(grain_probabilities), named], axis=1).astype(np.float32)


def classify(weights: Floats, features: Array, priors: Array) -> tuple[Array, Array]:
    """The probability [N] that each box is a grain, and that of each taxon if it is [N, K]."""
    xp, logits = features.__array_namespace__(), features @ weights + priors
    is_grain = 1 / (1 + xp.exp(logits[:, 0].clip(max=50)))
    return is_grain, softmax(logits[:, 1:])


def novelty(embeddings: Array, examples: Floats) -> Array:
    """[N, D] and [E, D], E > 0 → [N]. Above 1, a box is unlike every example."""
    xp = embeddings.__array_namespace__()
    halves = (examples * examples).sum(axis=1) / 2
    nearest = (halves - embeddings @ examples.T).min(axis=1)
    return xp.sqrt(((embeddings * embeddings).sum(axis=1) + 2 * nearest).clip(min=0)) / FAMILIAR


def fit(features: Floats, priors: Floats, classes: Ints, anchor_weight: float = 0) -> Floats:
    """The most probable weights [D, 1 + K], for examples [E, D] and their priors [E, 1 + K].

    Any rows past the end of `classes` are anchors: they are what their priors say, and each counts
    as `anchor_weight` examples.
    """
    features, examples = features.astype(float), slice(len(classes))
    taxa = anchor_weight * np.exp(priors[:, 1:])
    taxa[examples] = classes[:, None] == np.arange(1, priors.shape[1])
    named = _multinomial(features, priors[:, 1:], taxa)
    if classes.all():  # Grains alone would teach that everything is one.
        return np.pad(named, ((0, 0), (1, 0)))
    offsets = np.pad(priors[:, :1], ((0, 0), (0, 1)))
    targets = anchor_weight * softmax(offsets)
    targets[examples] = np.eye(2)[classes.clip(max=1)]
    both = _multinomial(features, offsets, targets)
    return np.hstack([both[:, :1] - both[:, 1:], named])


def _multinomial(features: Floats, offsets: Floats, targets: Floats) -> Floats:
    """[E, D], [E, C] and [E, C] → [D, C]. scikit-learn's regression takes no offsets."""
    shape, counts = (features.shape[1], offsets.shape[1]), targets.sum(axis=1, keepdims=True)

    def cost(flat: Floats) -> tuple[float, Floats]:
        logits = features @ flat.reshape(shape) + offsets
        logits -= logits.max(axis=1, keepdims=True)
        totals = (powers := np.exp(logits)).sum(axis=1, keepdims=True)
        loss = (targets * (np.log(totals) - logits)).sum() + flat @ flat / (2 * PRIOR_VARIANCE)
        gradient = features.T @ (counts * powers / totals - targets)
        return loss, gradient.ravel() + flat / PRIOR_VARIANCE

    start, options = np.zeros(shape).ravel(), {"maxiter": ITERATIONS}
    # NumPy's and SciPy's threads would wait on each other, which makes these small sums far slower.
    with _THREADS.limit(limits=1, user_api="blas"):
        found = minimize(cost, start, jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(shape).astype(np.float32)


def within_limit(classes: Ints, most: int) -> np.ndarray:
    """[E] mask of the examples to keep: the first of each class, and about `most` in all."""
    order = np.argsort(classes, kind="stable")
    ranks = np.empty(len(classes), int)
    ranks[order] = np.arange(len(classes)) - np.searchsorted(classes[order], classes[order])
    if len(classes) <= most:
        return ranks >= 0
    return ranks < max(LEAST_SHARE, np.partition(ranks, most)[most])


def _log_odds(probabilities: Array) -> Array:
    """[N] → [N, 1]"""
    return log_odds(probabilities[:, None], DOUBT / 2)
