"""How far a grain's features lie from those of the taxon that it would be given.

Each taxon is a Gaussian in the features' principal components, and all share one covariance. Two
Mahalanobis distances come of that:

- The relative one (Ren et al., 2021) is that to the taxon less that to all grains together. It
  tells a new taxon on a familiar slide.
- The plain one tells what is unlike any training grain, such as a bubble or another stain.

Both are taken in the namer's own features. A frozen network's features add their relative distance;
their plain one says more about the photograph than about the taxon. A crop hides the grain's size,
so that has a distance of its own.
"""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from pollen_jax.models.layers import Weights
from pollen_jax.structures import Floats, Ints

Space = Literal["tuned", "frozen"]

KNOWN = "known/"  # These arrays stand beside the weights, under paths that start with this.
# A few dozen grains a taxon cannot fix a covariance of hundreds of features.
COMPONENTS, SHRINKAGE = 96, 0.1
LEAST_SIZE_SPREAD = 0.02  # in log size: a box is not measured more finely than this
GROUPING_FEATURES = 64
USUAL_SPREADS: dict[Space, float] = {"tuned": 0.7, "frozen": 0.2}  # for a run without statistics


def fit_known_taxa(space: Space, features: Floats, labels: Ints, taxa: int) -> Weights:
    """From training grains' `features` [N, D] and their `labels` [N], each below `taxa`."""
    features = _unit(features.astype(float))
    centre = features.mean(axis=0)
    components = np.linalg.svd(features - centre, full_matrices=False)[2][:COMPONENTS].T
    reduced = (features - centre) @ components
    members = labels == np.arange(taxa)[:, None]
    means = members @ reduced / members.sum(axis=1, keepdims=True).clip(min=1)
    within, overall = _whitening(reduced - means[labels]), _whitening(reduced)
    arrays = {
        "centre": centre,
        "within": components @ within,
        "overall": components @ overall,
        "means": means @ within,
    }
    return {f"{KNOWN}{space}/{n}": np.ascontiguousarray(a, np.float32) for n, a in arrays.items()}


def distances(known: Weights, features: Mapping[Space, Any], log_sizes: Any, taxa: Any) -> Any:
    """[N, M] from each grain's one-hot taxon [N, K], for `features` that are each [N, D]."""
    xp, usual = taxa.__array_namespace__(), taxa @ known[f"{KNOWN}sizes"]
    relative, plain = _mahalanobis(known, "tuned", features["tuned"], taxa)
    columns = [
        relative,
        xp.log(plain + 1e-6),
        abs(log_sizes[:, None] - usual[:, :1]) / usual[:, 1:],
    ]
    if "frozen" in features:
        columns.append(_mahalanobis(known, "frozen", features["frozen"], taxa)[0])
    return xp.concatenate(columns, axis=1)


def _mahalanobis(known: Weights, space: Space, features: Any, taxa: Any) -> tuple[Any, Any]:
    """The relative and the plain squared distance, each [N, 1]."""
    points = centred(known, space, features)
    gaps = points @ known[f"{KNOWN}{space}/within"] - taxa @ known[f"{KNOWN}{space}/means"]
    overall = points @ known[f"{KNOWN}{space}/overall"]
    plain = (gaps * gaps).sum(axis=1, keepdims=True)
    return plain - (overall * overall).sum(axis=1, keepdims=True), plain


def centred(known: Weights, space: Space, features: Any) -> Any:
    """[N, D] → [N, D]: at unit length, less the training grains' mean if that is known."""
    return _unit(features) - known.get(f"{KNOWN}{space}/centre", 0)


def spread(known: Weights, space: Space) -> float:
    """The root mean square of the training grains' `centred` features."""
    if (whitening := known.get(f"{KNOWN}{space}/overall")) is None:
        return USUAL_SPREADS[space]
    return float(np.sqrt((1 / (whitening**2).sum(axis=0)).sum()))


def grouping_axes(known: Weights, space: Space) -> Floats:
    """[D, C], along each of which the training grains vary by 1."""
    return known[f"{KNOWN}{space}/overall"][:, :GROUPING_FEATURES]


def drawn(known: Weights, space: Space, taxa: Ints, rng: np.random.Generator) -> Floats:
    """[N, D] `centred` features of random grains of these `taxa` [N]."""
    means, within = (known[f"{KNOWN}{space}/{name}"] for name in ("means", "within"))
    return rng.normal(means[taxa]) @ np.linalg.pinv(within.astype(float))


def fit_known_sizes(log_sizes: Floats, labels: Ints, taxa: int) -> Weights:
    """Each taxon's variance is averaged with the pooled one, since a rare taxon's is unsure."""
    members = labels == np.arange(taxa)[:, None]
    counts = members.sum(axis=1).clip(min=1)
    means = members @ log_sizes / counts
    squares = (log_sizes - means[labels]) ** 2
    spreads = np.sqrt((members @ squares / counts + squares.mean()) / 2).clip(LEAST_SIZE_SPREAD)
    return {f"{KNOWN}sizes": np.column_stack([means, spreads]).astype(np.float32)}


def _unit(features: Any) -> Any:
    xp = features.__array_namespace__()
    return features / xp.sqrt((features * features).sum(axis=1, keepdims=True) + 1e-12)


def _whitening(deviations: Floats) -> Floats:
    """[N, D] → [D, D], whose first columns are the directions in which the grains vary most."""
    values, vectors = np.linalg.eigh(deviations.T @ deviations / len(deviations))
    shrunk = (1 - SHRINKAGE) * values + SHRINKAGE * values.mean() + 1e-9
    return (vectors / np.sqrt(shrunk))[:, ::-1]
