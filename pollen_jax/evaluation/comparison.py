"""A paired interval for a difference in mAP50, over the choice of test slides.

Each slide is left out in turn, from both detectors' scores. How much the difference moves gives
its standard error (the jackknife), and Student's t the interval. With few slides, a bootstrap's
percentiles would be too narrow.

Two good detectors may by chance differ on no grain of a small test set, which would give an error
of 0. So the error allows for one more mistake of each.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from pollen_jax.evaluation.precision import Matches, curves_of, mean_average_precision
from pollen_jax.structures import Ints

LEVEL = 0.95
MOST_PARTS = 200  # More slides are left out several at a time.
LEAST_SLIDES = 3


class Interval(NamedTuple):
    value: float
    low: float | None
    high: float | None


class Jackknife(NamedTuple):
    map50: float
    without_each: Sequence[float]  # slide. It is empty if no interval can be had.
    one_mistake: float  # what it would cost in mAP50, as the root mean square over the taxa


def jackknife(matches: Mapping[str, Matches], slides: Ints) -> Jackknife | None:
    """`slides` [images] tell each image's. None if the images have no grain."""
    if (whole := mean_average_precision(curves_of(matches))) is None:
        return None
    parts = np.unique(slides, return_inverse=True)[1] % MOST_PARTS
    grains = np.array([each.grains for each in matches.values()])  # [taxa, images]
    one_mistake = float(np.sqrt(np.mean(1 / (len(grains) * grains.sum(axis=1)) ** 2)))
    if len(np.unique(parts[grains.any(axis=0)])) < LEAST_SLIDES:
        return Jackknife(whole, [], one_mistake)
    rests = (curves_of(matches, parts != part) for part in range(parts.max() + 1))
    return Jackknife(whole, [mean_average_precision(rest) or 0.0 for rest in rests], one_mistake)


def paired_gain(a: Sequence[Jackknife], b: Sequence[Jackknife]) -> Interval:
    """The mean mAP50 of the runs `b` less that of `a`, all of which saw the same slides."""
    gain = float(np.mean([run.map50 for run in b]) - np.mean([run.map50 for run in a]))
    before, after = (np.mean([run.without_each for run in runs], axis=0) for runs in (a, b))
    if not (count := len(before)):
        return Interval(gain, None, None)
    error = np.sqrt((count - 1) * np.var(after - before) + 2 * a[0].one_mistake ** 2)
    margin = float(stats.t.ppf((1 + LEVEL) / 2, count - 1) * error)
    return Interval(gain, max(-1.0, gain - margin), min(1.0, gain + margin))
