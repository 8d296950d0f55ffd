"""Cosine similarity among feature vectors."""

import numpy as np

from pollen_jax.structures import Floats

NEIGHBOURS = 10


def unit_vectors(features: Floats) -> Floats:
    return (features / np.linalg.norm(features, axis=1, keepdims=True).clip(min=1e-12)).astype(
        np.float32
    )


def nearest_others(vectors: Floats, count: int = NEIGHBOURS) -> np.ndarray:
    """[N, D] unit vectors → [N, count] indices of the most similar, without a vector itself."""
    count, parts = min(count, len(vectors) - 1), []
    for start in range(0, len(vectors), 256):
        likeness = vectors[start : start + 256] @ vectors.T
        np.fill_diagonal(likeness[:, start:], -2)
        parts.append(np.argpartition(-likeness, count, axis=1)[:, :count].copy())
    return np.concatenate(parts)
