"""How far a total may lie from its estimate, when only a stratified sample of its units is known.

The usual variance is too small here, since a sample that meets no mistake shows none. So, as in the
gamma interval of Fay and Feuer (1997), each end allows for a mistake that the sample has missed, in
the stratum where it would weigh most. The ends are quantiles of the gamma distribution that has
the total's first three cumulants.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from pollen_jax.structures import Floats

TAIL = 0.025
# The weight of the missed mistake. With this, a sample of a share f that meets none allows 3 ÷ f.
UNSEEN = 0.7
Content = tuple[str, ...]  # the taxon of each grain in one unit, sorted
Weights = Mapping[str, float]  # by taxon: the sum of counts that is wanted. Others weigh 0.


class Stratum(NamedTuple):
    drawn: Counter[Content]  # how many of the drawn units, at least one, had each content
    undrawn: float  # the units that they stand for
    clump: float = 1  # the grains that a unit may hold, for all that the sample shows


class Margins:
    """`design_effect` is the number of units that come in one lot, and so say the same."""

    def __init__(self, strata: Sequence[Stratum] = (), design_effect: float = 1) -> None:
        rows = [(n, c, k) for n, stratum in enumerate(strata) for c, k in stratum.drawn.items()]
        self._taxa = sorted({taxon for _, content, _ in rows for taxon in content})
        columns = {taxon: column for column, taxon in enumerate(self._taxa)}
        self._contents = np.zeros((len(rows), len(columns)))
        for row, (_, content, _) in enumerate(rows):
            np.add.at(self._contents[row], [columns[taxon] for taxon in content], 1)
        self._stratum = np.array([row[0] for row in rows], int)
        self._frequency = np.array([row[2] for row in rows], float)
        self._drawn = np.array([stratum.drawn.total() for stratum in strata], float)
        self._undrawn = np.array([stratum.undrawn for stratum in strata], float)
        self._clump = np.array([stratum.clump for stratum in strata], float)
        self._lot = design_effect

    def of(self, weights: Weights) -> tuple[float, float]:
        """How far below and how far above its estimate this sum of counts may lie."""
        if not len(self._drawn):
            return 0.0, 0.0
        values = self._contents @ np.array([weights.get(taxon, 0.0) for taxon in self._taxa])
        means = self._by_stratum(values) / self._drawn
        gaps = values - means[self._stratum]
        # Given one event in the sample, those among the undrawn units are negative binomial.
        _, second, third = self._cumulants(self._undrawn / self._drawn)
        bessel = self._drawn / np.maximum(1, self._drawn - 1)
        variance = second * bessel @ self._by_stratum(gaps**2) / self._lot
        skew = third @ self._by_stratum(gaps**3) / self._lot

        unseen = self._cumulants(self._undrawn / (self._drawn + UNSEEN * self._lot))
        least, most = min(0, *weights.values(), 0), max(0, *weights.values(), 0)

        def margin(sign: int, extreme: float) -> float:
            gap = np.maximum(0, sign * (extreme * self._clump - means))
            worst = np.argmax(unseen[1] * gap**2)
            more = [UNSEEN * k[worst] * gap[worst] ** n for n, k in enumerate(unseen, start=1)]
            return _upper_quantile(more[0], variance + more[1], sign * skew + more[2])

        return margin(-1, least), margin(1, most)

    def _by_stratum(self, values: Floats) -> Floats:
        return np.bincount(self._stratum, self._frequency * values, len(self._drawn)).astype(float)

    def _cumulants(self, weight: Floats) -> tuple[Floats, Floats, Floats]:
        """Of the events that one drawn lot stands for, where a drawn unit stands for `weight`."""
        first = self._lot * weight
        second = self._lot * first * (weight + 1)
        return first, second, self._lot * second * (2 * weight + 1)


def _upper_quantile(mean: float, variance: float, third: float) -> float:
    """Of Pearson's type III distribution with these cumulants, and 0 at least."""
    if variance <= 0:
        return 0.0
    skewness = third / variance**1.5
    if abs(skewness) < 1e-3:
        standard = special.ndtri(1 - TAIL)
    else:
        shape = 4 / skewness**2
        quantile = special.gammaincinv(shape, 1 - TAIL if skewness > 0 else TAIL)
        standard = np.sign(skewness) * (quantile - shape) / np.sqrt(shape)
    return max(0.0, float(mean + standard * np.sqrt(variance)))
