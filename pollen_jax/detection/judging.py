"""From what the networks see in a grain to its probabilities and its distances from what is known.

The known arrays have a row for each trained taxon, and then one for each set of examples that
`teach` has added. A taught row competes with the namer's own choice, by which of them lies nearer.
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

TAUGHT = f"{KNOWN}taught/taxa"  # [rows, K], one-hot: the taxon that each row stands for
SLACK = f"{KNOWN}taught/slack"  # [rows, M]: how much further than usual its own grains lie
# The namer was tuned to tell only its own taxa apart, so the frozen features say more of a new one.
SPACE_WEIGHTS: dict[Space, float] = {"tuned": 1, "frozen": 5}
SIZE_WEIGHT = 1.5
# A mean of few examples lies further from its grains than a trained taxon's does. This much is
# taken off a new taxon's cost.
HEAD_START = 0.3
SHARPNESS = 40.0
# In a run that has this array, it weighs the frozen features' vote on the trained taxa.
VOTE = f"{KNOWN}frozen/vote"


class Seen(NamedTuple):
    probabilities: Any  # [N, trained taxa]
    log_sizes: Any  # [N]
    tuned: Any  # [N, D] the namer's features
    frozen: Any  # [N, E] the ViT's, or None in a run without one

    def spaces(self) -> dict[Space, Any]:
        both: dict[Space, Any] = {"tuned": self.tuned, "frozen": self.frozen}
        return {space: features for space, features in both.items() if features is not None}

    def at(self, index: Any) -> "Seen":
        return Seen(*(None if array is None else array[index] for array in self))

    @classmethod
    def joined(cls, parts: Sequence["Seen"]) -> "Seen":
        return cls(*(None if c[0] is None else np.concatenate(c) for c in zip(*parts, strict=True)))


def judged(known: Weights, seen: Seen) -> tuple[Any, Any, Any]:
    """Probabilities [N, K], distances [N, M] from the likeliest row, and vectors to group by."""
    if VOTE in known:
        seen = seen._replace(probabilities=_with_frozen_vote(known, seen))
    if TAUGHT not in known:
        return seen.probabilities, *distances_from(known, seen, _one_hot(seen.probabilities))
    shares = row_shares(seen.probabilities, costs(known, seen))
    rows = _one_hot(shares)
    far, vectors = distances_from(known, seen, rows)
    return shares @ known[TAUGHT], far - rows @ known[SLACK], vectors


def _with_frozen_vote(known: Weights, seen: Seen) -> Any:
    xp, trained = seen.tuned.__array_namespace__(), seen.probabilities.shape[1]
    squares = _squares(known, "frozen", seen.frozen)[:, :trained]
    nearness = xp.exp(-known[VOTE] * (squares - squares.min(axis=1, keepdims=True)))
    joint = (seen.probabilities + 1e-12) * nearness
    return joint / joint.sum(axis=1, keepdims=True)


def _squares(known: Weights, space: Space, features: Any) -> Any:
    """[N, R] The squared distance to each row's mean."""
    points, means = whitened(known, space, features), known[f"{KNOWN}{space}/means"]
    return (points**2).sum(axis=1, keepdims=True) - 2 * points @ means.T + (means**2).sum(axis=1)


def distances_from(known: Weights, seen: Seen, rows: Any) -> tuple[Any, Any]:
    """From each grain's one-hot row [N, R]."""
    own, vectors = distances(known, "tuned", seen.tuned, rows)
    columns = [own, size_distances(known, seen.log_sizes, rows)]
    if seen.frozen is not None:
        more, vectors = distances(known, "frozen", seen.frozen, rows)
        columns.append(more[:, :1])
    return rows.__array_namespace__().concatenate(columns, axis=1), vectors


def costs(known: Weights, seen: Seen) -> Any:
    """[N, R] How badly each grain fits each row."""
    xp = seen.tuned.__array_namespace__()
    usual, spreads = known[f"{KNOWN}sizes"].T
    total = SIZE_WEIGHT * xp.log(
        1 + ((seen.log_sizes[:, None] - usual) / spreads) ** 2 / COMPONENTS
    )
    whole = sum(SPACE_WEIGHTS[space] for space in seen.spaces())
    for space, features in seen.spaces().items():
        squares = _squares(known, space, features)
        total += SPACE_WEIGHTS[space] / whole * xp.log(xp.maximum(squares, 1e-3))
    return total - HEAD_START * known[TAUGHT][:, seen.probabilities.shape[1] :].sum(axis=1)


def row_shares(probabilities: Any, costs: Any) -> Any:
    """The namer's `probabilities` [N, T] and `costs` [N, R] → [N, R], each adding up to 1."""
    xp, trained = probabilities.__array_namespace__(), probabilities.shape[1]
    own = (costs[:, :trained] * _one_hot(probabilities)).sum(axis=1, keepdims=True)
    logits = -SHARPNESS * xp.concatenate([own, costs[:, trained:]], axis=1)
    shares = xp.exp(logits - logits.max(axis=1, keepdims=True))
    shares = shares / shares.sum(axis=1, keepdims=True)
    return xp.concatenate([shares[:, :1] * probabilities, shares[:, 1:]], axis=1)


def _one_hot(scores: Any) -> Any:
    return (scores.argmax(axis=1)[:, None] == np.arange(scores.shape[1])).astype(np.float32)
