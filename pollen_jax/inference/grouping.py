"""Grouping indeterminate grains that look alike, so that a person can name a group at once."""

import numpy as np

from pollen_jax.ops.neighbours import unit_vectors
from pollen_jax.structures import Floats, Ints

MOST_DISTANCE = 0.6  # the mean cosine distance at which two groups are still joined
MOST_CLUSTERED = 3000  # Clustering is quadratic, so further grains join their nearest neighbour.
COMPONENTS = 24
SIZE_STEP = 0.25  # in log size, which counts as much as one component's standard deviation


def against_each_other(features: Floats) -> Floats:
    """Frozen features with the log size last [N, D + 1] → how each grain differs from the rest.

    With no known taxa to compare with, what all of a job's grains share is taken out.
    """
    if len(features) < 2:
        return features
    centred = features - features.mean(axis=0)
    looks, sizes = centred[:, :-1], centred[:, -1:] / SIZE_STEP
    if not looks.shape[1]:
        return np.hstack([np.cos(sizes), np.sin(sizes)])
    _, spreads, axes = np.linalg.svd(looks[:: 1 + len(looks) // MOST_CLUSTERED], False)
    reduced = looks @ axes[:COMPONENTS].T / np.sqrt(spreads[:COMPONENTS] + 1e-6)
    return np.hstack([reduced / (reduced[:, 0].std() + 1e-6), sizes])


def look_alike_groups(features: Floats) -> Ints:
    """[N, D] → [N] numbers from 1, the largest group first. A grain that is like no other has 0."""
    if len(features) < 2 or not features.shape[1]:
        return np.zeros(len(features), int)
    from scipy.cluster import hierarchy  # It is slow to load, and most counts have no need of it.

    vectors = unit_vectors(np.nan_to_num(features.astype(np.float32)) + 1e-9)
    sample = vectors[:: -(-len(vectors) // MOST_CLUSTERED)]
    tree = hierarchy.linkage(sample, "average", "cosine").clip(min=0)
    clusters = hierarchy.fcluster(tree, MOST_DISTANCE, "distance")
    parts = np.array_split(vectors, 1 + len(vectors) // 1000)
    clusters = clusters[np.concatenate([(part @ sample.T).argmax(axis=1) for part in parts])]
    sizes = np.bincount(clusters)
    ranks = 1 + np.argsort(np.argsort(-sizes, kind="stable"))
    return np.where(sizes[clusters] > 1, ranks[clusters], 0)
