"""Which of a check's open units to ask about, so that it ends soon.

The plan only chooses how far to go in each stratum's order. If its forecast is wrong, the check
takes longer, and its result is as valid.
"""

from collections import Counter

import numpy as np

from pollen_jax.review.check import LEAST_DRAWN, Check, StratumState, sampling_width
from pollen_jax.review.draws import Unit
from pollen_jax.review.margins import UNSEEN
from pollen_jax.structures import INDETERMINATE, NO_GRAIN, Floats

PRIOR_UNITS = 6  # The doubt that a stratum was drawn with counts as much as this many answers.
AREA_COST = 2  # An area takes as long as this many boxes.
LEAST_PLANNED = 5
SOFTNESS = 6  # The largest of several weights is taken as their norm of this order.


def planned(check: Check, further: int = 0) -> list[Unit]:
    """Those that are expected to end the check, or `further` more, the most useful first."""
    strata = check.strata
    if check.reopened or not strata or (check.has_ended and not further):
        return list(check.reopened)
    forecast = _Forecast(check)
    room = np.array([len(stratum.open) for stratum in strata])
    asked = np.clip(LEAST_DRAWN - forecast.drawn, 0, room).astype(int)

    def more(index: int, start: int, count: int) -> list[Unit]:
        numbers = strata[index].open[start : start + count].tolist()
        return [check.draw.unit(strata[index].plan.kind, number) for number in numbers]

    units = [unit for index, count in enumerate(asked) for unit in more(index, 0, count)]
    costs = np.array([AREA_COST if stratum.plan.kind == "area" else 1 for stratum in strata])
    while (asked < room).any():
        ratios = forecast.ratios(asked)
        if ratios.max() <= 1 and len(units) >= (further or LEAST_PLANNED):
            break
        steps = np.minimum(room - asked, 1 + (forecast.drawn + asked) // 8).astype(int)
        gains = forecast.gains(asked, steps, (ratios / ratios.max()) ** 8)
        gains = np.where(steps > 0, gains / (costs * steps.clip(min=1)), -1)
        for index in np.flatnonzero((gains >= 0.6 * gains.max()) & (steps > 0)).tolist():
            units += more(index, asked[index], steps[index])
            asked[index] += steps[index]
    return units


class _Forecast:
    """Of each group's range over its sampling error, as a smooth stand-in for `Margins`.

    Arrays are [H] for the strata, or [H, Q] for the strata and the groups.
    """

    def __init__(self, check: Check) -> None:
        strata = check.strata
        self.drawn = np.array([stratum.drawn.total() for stratum in strata], float)
        self.undrawn = np.array([stratum.undrawn for stratum in strata], float)
        # Asking about one unit also brings in the answered ones that follow it.
        self.pace = self.undrawn / [len(stratum.open) for stratum in strata]
        mix = Counter(check.confirmed)
        for stratum in (s for s in strata if s.plan.taxon not in (NO_GRAIN, INDETERMINATE)):
            mix[stratum.plan.taxon] += len(stratum.open)
        groups = check.groups(check.counts if check.has_estimate else mix)
        shares = [sum(mix[t] for t in group) / mix.total() if mix else 1 for group in groups]
        moments = [
            [
                _moments(stratum, set(group), share)
                for group, share in zip(groups, shares, strict=True)
            ]
            for stratum in strata
        ]
        means, squares = np.moveaxis(np.array(moments), 2, 0)
        self.variances = (squares - means**2).clip(min=0)
        clumps = np.array([stratum.clump for stratum in strata])
        self.gaps = np.stack([means, (clumps[:, None] - means).clip(min=0)])  # below, above
        counts = np.array([len(stratum.open) for stratum in strata]) @ means
        counts += [sum(check.confirmed[taxon] for taxon in group) for group in groups]
        self.targets = np.array(list(map(sampling_width, counts)))

    def ratios(self, asked: Floats) -> Floats:
        """[Q], after this many more answers in each stratum."""
        variances, unseen = self._parts(asked)
        return self._ratios(variances.sum(axis=0), unseen.max(axis=1))

    def gains(self, asked: Floats, steps: Floats, importance: Floats) -> Floats:
        """[H] By how much each stratum's step alone would lower the ratios, weighted [Q]."""
        (variances, unseen), (fewer, smaller) = self._parts(asked), self._parts(asked + steps)
        variance, powers = variances.sum(axis=0), (unseen**SOFTNESS).sum(axis=1)
        before = self._ratios(variance, powers ** (1 / SOFTNESS))
        powers = (powers[:, None] - unseen**SOFTNESS + smaller**SOFTNESS).clip(min=0)
        after = self._ratios((variance - variances + fewer).clip(min=0), powers ** (1 / SOFTNESS))
        return ((before - after) @ importance).clip(min=0)

    def _parts(self, asked: Floats) -> tuple[Floats, Floats]:
        """The variances [H, Q], and what a missed mistake would weigh [2, H, Q]."""
        drawn = self.drawn + asked * self.pace
        weights = (self.undrawn - asked * self.pace).clip(min=0) / drawn
        squares = weights * (weights + 1)
        return (drawn * squares)[:, None] * self.variances, np.sqrt(squares)[:, None] * self.gaps

    def _ratios(self, variance: Floats, unseen: Floats) -> Floats:
        margins = 1.96 * np.sqrt(variance + UNSEEN * unseen**2) + 1.2 * unseen
        return margins.sum(axis=0) / self.targets


def _moments(stratum: StratumState, group: set[str], share: float) -> tuple[float, float]:
    """The mean and the mean square of a unit's grains of `group`, which has this `share` of all."""
    plan = stratum.plan
    if plan.taxon in (NO_GRAIN, INDETERMINATE):
        chance = plan.doubt * share
    else:  # Half of a taxon's mistakes are taken to be other grains, and half no grains.
        chance = (1 - plan.doubt) * (plan.taxon in group) + plan.doubt * share / 2
    counts = [(sum(t in group for t in content), n) for content, n in stratum.drawn.items()]
    first, second = (
        (PRIOR_UNITS * chance * plan.clump**power + sum(n * count**power for count, n in counts))
        / (PRIOR_UNITS + stratum.drawn.total())
        for power in (1, 2)
    )
    return first, second
