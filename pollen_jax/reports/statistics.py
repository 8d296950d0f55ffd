"""The formulas of counting. Intervals are 95 %, and cover sampling error alone."""

import functools
from typing import NamedTuple

from scipy import special, stats


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def times(self, factor: float) -> "Estimate":
        return Estimate(*(factor * part for part in self))


@functools.lru_cache(maxsize=4096)  # Most lines of a large report repeat a few counts.
def share(count: int, total: int) -> Estimate:
    """Wilson's interval, known in palynology as Maher's limits."""
    low, high = stats.binomtest(count, total).proportion_ci(method="wilson")
    return Estimate(count / total, float(low), float(high))


def poisson(count: int) -> Estimate:
    """Garwood's exact interval."""
    low = special.gammaincinv(count, 0.025) if count else 0.0
    return Estimate(count, float(low), float(special.gammaincinv(count + 1, 0.975)))


def ratio(count: int, other: int) -> Estimate:
    """Of two counts that both vary, such as a taxon's and the marker's: the odds of their share."""
    return Estimate(*(part / (1 - part) for part in share(count, count + other)))


def honey_class(count: int, total: int) -> str:
    """In whole numbers, so that 45 % exactly is never rounded across its border."""
    if 100 * count > 45 * total:
        return "predominant"
    if 100 * count >= 16 * total:
        return "secondary"
    if 100 * count >= 3 * total:
        return "important minor"
    return "minor" if count else ""
