"""Grouping indeterminate grains that look alike, so that a person can name many at once."""

import math

import numpy as np

from pollen_jax.ops.neighbours import unit_vectors
from pollen_jax.structures import Floats, Ints

MOST_DISTANCE = 0.6  # the mean cosine distance at which two groups are still joined
MOST_CLUSTERED = 3000  # Clustering is quadratic, so further grains join their nearest neighbour.
MOST_GROUPS = 50  # where no taxon is known
COMPONENTS = 24
LIKENESS_COMPONENTS, LIKENESS_UNIT = 24, 64
SIZE_STEP = 0.25  # in log size, which counts as much as the first component's standard deviation


def look_alike_groups(features: Floats) -> Ints:
    """[N, D] → [N] numbers from 1, the largest group first. A grain that is like no other has 0."""
    if len(features) < 2 or not features.shape[1]:
        return np.zeros(len(features), int)
    from scipy.cluster import hierarchy  # It is slow to load, and most counts have no need of it.

    vectors = unit_vectors(np.nan_to_num(features.astype(np.float32)) + 1e-9)
    tree = hierarchy.linkage(_sample(vectors), "average", "cosine").clip(min=0)
    return _numbered(vectors, hierarchy.fcluster(tree, MOST_DISTANCE, "distance"))


def groups_without_taxa(features: Floats) -> Ints:
    """Likewise, for frozen features with the log size last [N, D + 1].

    With no known taxa, nothing says how far apart two are. So it makes more groups than there are
    likely to be taxa: naming one taxon twice costs little, and a mixed group gives a wrong count.
    """
    if len(features) < 2:
        return np.zeros(len(features), int)
    from scipy.cluster import hierarchy

    centred = features - features.mean(axis=0)
    looks, vectors = centred[:, :-1], centred[:, -1:] / SIZE_STEP
    if looks.shape[1]:
        _, spreads, axes = np.linalg.svd(_sample(looks), full_matrices=False)
        reduced = looks @ axes[:COMPONENTS].T / np.sqrt(spreads[:COMPONENTS] + 1e-6)
        vectors = np.hstack([reduced / (reduced[:, 0].std() + 1e-6), vectors])
    count = min(MOST_GROUPS, math.ceil(2 * len(vectors) ** 0.5))
    tree = hierarchy.linkage(_sample(vectors), "ward")
    return _numbered(vectors, hierarchy.fcluster(tree, count, "maxclust"))


def principal_components(features: Floats, count: int) -> Floats:
    """[N, D] → [N, min(count, D)], centred. `features` is read in parts, as from a disk."""
    sample = np.nan_to_num(_sample(features).astype(np.float32))
    mean = sample.mean(axis=0)
    centred = (sample - mean).astype(float)
    # Of the two products, the smaller gives the same axes far sooner.
    if is_wide := len(centred) < centred.shape[1]:
        centred = centred.T
    axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :count]
    axes = (np.linalg.qr(centred @ axes)[0] if is_wide else axes).astype(np.float32)
    axes = np.pad(axes, ((0, 0), (0, min(count, len(axes)) - axes.shape[1])))
    parts = np.array_split(features, 1 + len(features) // MOST_CLUSTERED)
    return np.concatenate([(np.nan_to_num(p.astype(np.float32)) - mean) @ axes for p in parts])


def to_likeness(centred: Floats) -> Ints:
    """[N, D] in bytes, for the review page. A typical grain then lies LIKENESS_UNIT from 0."""
    scaled = centred * LIKENESS_UNIT / (np.linalg.norm(centred, axis=1).mean() + 1e-9)
    return scaled.round().clip(-127, 127).astype(np.int8)


def _sample(vectors: Floats) -> Floats:
    return vectors[:: math.ceil(len(vectors) / MOST_CLUSTERED)]


def _numbered(vectors: Floats, sampled_clusters: Ints) -> Ints:
    sample = _sample(vectors)
    halves = (sample**2).sum(axis=1) / 2
    parts = np.array_split(vectors, 1 + len(vectors) // 1000)
    nearest = np.concatenate([(part @ sample.T - halves).argmax(axis=1) for part in parts])
    clusters = sampled_clusters[nearest]
    sizes = np.bincount(clusters)
    ranks = 1 + np.argsort(np.argsort(-sizes, kind="stable"))
    return np.where(sizes[clusters] > 1, ranks[clusters], 0)
