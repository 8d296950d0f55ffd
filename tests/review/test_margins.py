from collections import Counter

import numpy as np
import pytest
from scipy import stats

from pollen_jax.review.margins import Margins, Stratum

X = {"x": 1.0}


def test_a_sample_that_meets_no_mistake_allows_three_for_each_share():
    sure = Margins([Stratum(Counter({("x",): 100}), undrawn=9900)])
    assert sure.of(X) == (pytest.approx(3 / 0.01, rel=0.03), 0)
    assert sure.of({"y": 1}) == (0, pytest.approx(3 / 0.01, rel=0.03))
    assert sure.of({"x": 1, "y": 1})[1] == 0
    assert Margins().of(X) == (0, 0)


@pytest.mark.parametrize(("hits", "drawn", "undrawn"), [(3, 40, 400), (20, 50, 100), (48, 50, 900)])
def test_one_stratum_has_the_beta_binomials_range(hits, drawn, undrawn):
    stratum = Stratum(Counter({("x",): hits, (): drawn - hits}), undrawn)
    (below, above), middle = Margins([stratum]).of(X), undrawn * hits / drawn
    low = stats.betabinom(undrawn, hits + 0.3, drawn - hits + 0.7).ppf(0.025)
    high = stats.betabinom(undrawn, hits + 0.7, drawn - hits + 0.3).ppf(0.975)
    assert (middle - below, middle + above) == pytest.approx((low, high), abs=0.1 * (high - low))


@pytest.mark.parametrize("seed", range(3))
def test_ranges_hold_over_strata_of_unequal_weights(seed):
    rng, held = np.random.default_rng(seed), []
    for _ in range(300):
        strata, error = [], 0
        for size, drawn, rate in zip(
            (600, 200, 40), (30, 30, 10), rng.beta(0.4, 6, 3), strict=True
        ):
            hits, others = rng.binomial((drawn, size - drawn), rate)
            strata.append(Stratum(+Counter({("x",): hits, (): drawn - hits}), size - drawn))
            error += others - (size - drawn) * hits / drawn
        below, above = Margins(strata).of(X)
        held.append(-below - 0.5 <= error <= above + 0.5)
    assert np.mean(held) >= 0.93
