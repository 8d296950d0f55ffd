"""How far a grain's features lie from those of the known taxa.

Each taxon is a Gaussian, and all share one covariance. Two Mahalanobis distances come of that:

- The relative one (Ren et al., 2021) is that to the nearest taxon less that to all grains
  together. It tells a new taxon on a familiar slide.
- The plain one, to the nearest taxon, tells what is unlike any training grain, such as a bubble or
  a grain in another stain.
"""

from typing import Any

import numpy as np

from pollen_jax.models.layers import Weights
from pollen_jax.structures import Floats, Ints

KNOWN = "known/"  # These arrays stand beside the weights, under paths that start with this.
SHRINKAGE = 0.1  # A few dozen grains a taxon cannot fix a covariance of hundreds of features.
GROUPING_FEATURES = 64


def fit_known_taxa(features: Floats, labels: Ints) -> Weights:
    """From training grains' `features` [N, D] and their taxa [N]."""
    features = _unit(features.astype(float))
    _, labels = np.unique(labels, return_inverse=True)
    means = np.stack([features[labels == n].mean(axis=0) for n in range(labels.max() + 1)])
    centre = features.mean(axis=0)
    within, overall = (_whitening(features - about) for about in (means[labels], centre))
    arrays = {
        "centre": centre,
        "within": within,
        "overall": overall,
        "means": (means - centre) @ within,
    }
    return {KNOWN + name: np.ascontiguousarray(a, np.float32) for name, a in arrays.items()}


def distances(known: Weights, features: Any) -> tuple[Any, Any]:
    """[N, D] → the relative and the plain distance [N, 2], and short vectors to group by."""
    xp = features.__array_namespace__()
    centred = _unit(features) - known[KNOWN + "centre"]
    within, overall = (centred @ known[KNOWN + name] for name in ("within", "overall"))
    gaps = within[:, None] - known[KNOWN + "means"]
    nearest = (gaps * gaps).sum(axis=2).min(axis=1, keepdims=True)
    relative = nearest - (overall * overall).sum(axis=1, keepdims=True)
    return xp.concatenate([relative, nearest], axis=1), overall[:, :GROUPING_FEATURES]


def _unit(features: Any) -> Any:
    xp = features.__array_namespace__()
    return features / xp.sqrt((features * features).sum(axis=1, keepdims=True) + 1e-12)


def _whitening(deviations: Floats) -> Floats:
    """[N, D] → [D, D], whose first columns are the directions in which the grains vary most."""
    values, vectors = np.linalg.eigh(deviations.T @ deviations / len(deviations))
    shrunk = (1 - SHRINKAGE) * values + SHRINKAGE * values.mean() + 1e-9
    return (vectors / np.sqrt(shrunk))[:, ::-1]
