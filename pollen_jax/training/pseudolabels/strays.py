"""Telling what does not belong on a reference slide: other pollen, clumps, bubbles and debris."""

import numpy as np
from scipy.stats import median_abs_deviation

from pollen_jax.ops.neighbours import unit_vectors
from pollen_jax.structures import Floats

LEAST_GRAINS = 10  # of a taxon, for anything to stand out from them
DEVIATIONS = 3.5  # robust ones, as in Iglewicz and Hoaglin's rule for outliers
LEAST_SIZE_SPREAD = 0.1  # in log size


def why_stray(
    features: Floats, taxa: np.ndarray, is_cut: np.ndarray, is_sure: np.ndarray
) -> list[str]:
    """For each box, how it differs from the sure grains of its taxon, or "" if it does not.

    `features` [N, D + 1] end with the log size. A grain that the image's edge cuts is bound to
    look odd and small, so it is only judged too large.
    """
    reasons = np.full(len(taxa), "", object)
    for taxon in np.unique(taxa):
        own, whole = taxa == taxon, (taxa == taxon) & ~is_cut
        if (usual := whole & is_sure).sum() < LEAST_GRAINS:
            continue
        looks = unit_vectors(features[:, :-1])
        gaps = np.linalg.norm(looks - np.median(looks[usual], axis=0), axis=1)
        reasons[whole & (_deviations(gaps, usual, 1e-6) > DEVIATIONS)] = "looks unlike the rest"
        size = _deviations(features[:, -1], usual, LEAST_SIZE_SPREAD)
        reasons[whole & (size < -DEVIATIONS)] = "smaller than the rest"
        reasons[own & (size > DEVIATIONS)] = "larger than the rest"
    return reasons.tolist()


def _deviations(values: Floats, usual: np.ndarray, least_spread: float) -> Floats:
    spread = max(median_abs_deviation(values[usual], scale="normal"), least_spread)
    return (values - np.median(values[usual])) / spread
