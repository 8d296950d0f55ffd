"""The crop namer's prototype classifier: a grain's probabilities, and its distances from taxa.

A prototype is a mean of embeddings. The arrays in `known` have one for each trained taxon, and
then one for each set of examples that `teach` has added. A taught prototype competes with the
network's own choice, by which of the two lies nearer to the grain.

Everything here takes NumPy and JAX arrays alike, so that the ONNX file does the same.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pollen_jax.detection.strangeness import (
    COMPONENTS,
    KNOWN,
    Space,
    distances,
    size_distances,
    whitened,
)
from pollen_jax.models.layers import Weights

PROTOTYPE_TAXA = f"{KNOWN}taught/taxa"  # [R, K], one-hot: the taxon of each prototype
SLACK = f"{KNOWN}taught/slack"  # [R, M]: how much further than usual its own grains lie
# The namer was tuned to tell only its own taxa apart, so the frozen features say more of a new one.
SPACE_WEIGHTS: dict[Space, float] = {"tuned": 1, "frozen": 5}
SIZE_WEIGHT = 1.5
# A mean of few examples lies further from its grains than a trained taxon's does. This much is
# taken off a new taxon's cost.
HEAD_START = 0.3
SHARPNESS = 40.0
# In a run that has this array, it weighs the frozen features' vote on the trained taxa.
VOTE = f"{KNOWN}frozen/vote"


class GrainEmbeddings(NamedTuple):
    """What the networks make of N grains."""

    probabilities: Any  # [N, trained taxa]
    log_sizes: Any  # [N]
    tuned: Any  # [N, D] the namer's features
    frozen: Any = None  # [N, E] the ViT's, or None in a run without one

    def spaces(self) -> dict[Space, Any]:
        both: dict[Space, Any] = {"tuned": self.tuned, "frozen": self.frozen}
        return {space: features for space, features in both.items() if features is not None}

    def at(self, index: Any) -> "GrainEmbeddings":
        return GrainEmbeddings(*(None if array is None else array[index] for array in self))

    @classmethod
    def concatenated(cls, parts: Sequence["GrainEmbeddings"]) -> "GrainEmbeddings":
        return cls(*(None if c[0] is None else np.concatenate(c) for c in zip(*parts, strict=True)))


def classify(known: Weights, grains: GrainEmbeddings) -> tuple[Any, Any, Any]:
    """Probabilities [N, K], distances [N, M] from the likeliest prototype, and embeddings."""
    if VOTE in known:
        grains = grains._replace(probabilities=_with_frozen_vote(known, grains))
    if PROTOTYPE_TAXA not in known:
        return grains.probabilities, *distances_from(known, grains, _one_hot(grains.probabilities))
    shares = prototype_shares(grains.probabilities, costs(known, grains))
    rows = _one_hot(shares)
    distance, vectors = distances_from(known, grains, rows)
    return shares @ known[PROTOTYPE_TAXA], distance - rows @ known[SLACK], vectors


def _with_frozen_vote(known: Weights, grains: GrainEmbeddings) -> Any:
    xp, trained = grains.tuned.__array_namespace__(), grains.probabilities.shape[1]
    squares = _squares(known, "frozen", grains.frozen)[:, :trained]
    nearness = xp.exp(-known[VOTE] * (squares - squares.min(axis=1, keepdims=True)))
    joint = (grains.probabilities + 1e-12) * nearness
    return joint / joint.sum(axis=1, keepdims=True)


def _squares(known: Weights, space: Space, features: Any) -> Any:
    """[N, R] The squared distance to each prototype."""
    points, means = whitened(known, space, features), known[f"{KNOWN}{space}/means"]
    return (points**2).sum(axis=1, keepdims=True) - 2 * points @ means.T + (means**2).sum(axis=1)


def distances_from(known: Weights, grains: GrainEmbeddings, rows: Any) -> tuple[Any, Any]:
    """From each grain's one-hot prototype [N, R]."""
    own, vectors = distances(known, "tuned", grains.tuned, rows)
    columns = [own, size_distances(known, grains.log_sizes, rows)]
    if grains.frozen is not None:
        more, vectors = distances(known, "frozen", grains.frozen, rows)
        columns.append(more[:, :1])
    return rows.__array_namespace__().concatenate(columns, axis=1), vectors


def costs(known: Weights, grains: GrainEmbeddings) -> Any:
    """[N, R] How badly each grain fits each prototype."""
    xp = grains.tuned.__array_namespace__()
    usual, spreads = known[f"{KNOWN}sizes"].T
    total = SIZE_WEIGHT * xp.log(
        1 + ((grains.log_sizes[:, None] - usual) / spreads) ** 2 / COMPONENTS
    )
    whole = sum(SPACE_WEIGHTS[space] for space in grains.spaces())
    for space, features in grains.spaces().items():
        squares = _squares(known, space, features)
        total += SPACE_WEIGHTS[space] / whole * xp.log(xp.maximum(squares, 1e-3))
    return total - HEAD_START * known[PROTOTYPE_TAXA][:, grains.probabilities.shape[1] :].sum(
        axis=1
    )


def prototype_shares(probabilities: Any, costs: Any) -> Any:
    """The namer's `probabilities` [N, T] and `costs` [N, R] → [N, R], each adding up to 1."""
    xp, trained = probabilities.__array_namespace__(), probabilities.shape[1]
    own = (costs[:, :trained] * _one_hot(probabilities)).sum(axis=1, keepdims=True)
    logits = -SHARPNESS * xp.concatenate([own, costs[:, trained:]], axis=1)
    shares = xp.exp(logits - logits.max(axis=1, keepdims=True))
    shares = shares / shares.sum(axis=1, keepdims=True)
    return xp.concatenate([shares[:, :1] * probabilities, shares[:, 1:]], axis=1)


def _one_hot(scores: Any) -> Any:
    return (scores.argmax(axis=1)[:, None] == np.arange(scores.shape[1])).astype(np.float32)
