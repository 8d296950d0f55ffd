from collections import Counter

import numpy as np
import pytest

from pollen_jax.evaluation.counts import count_errors
from pollen_jax.evaluation.expected_error import expected_error

TAXA = list("abcdef")


def slides(rng, count, wrong, clump):
    """Ten grains each. With the chance `wrong`, a clump of them is taken for the next taxon."""
    made = []
    for _ in range(count):
        cells = Counter()
        for taxon in rng.integers(len(TAXA), size=10 // clump):
            found = (taxon + (rng.random() < wrong * (taxon % 2))) % len(TAXA)
            cells[TAXA[taxon], TAXA[found]] += clump
        made.append(cells)
    return made


@pytest.mark.parametrize(("wrong", "clump"), [(0.01, 1), (0.15, 1), (0.15, 5)])
def test_the_range_covers_the_error_of_new_samples(wrong, clump):
    rng, covered, widths = np.random.default_rng(0), [], []
    for _ in range(80):
        stated = expected_error(slides(rng, 60, wrong, clump))
        error = count_errors(sum(slides(rng, 50, wrong, clump), Counter()))["error"]
        covered.append(stated["low"] <= error <= stated["high"])
        widths.append(stated["high"] - stated["low"])
    assert np.mean(covered) >= 0.85
    assert np.mean(widths) < 0.15 * clump**0.5


def test_mistakes_that_cancel_or_never_showed_still_count():
    swaps = Counter({("a", "a"): 4, ("b", "b"): 4, ("a", "b"): 1, ("b", "a"): 1})
    assert count_errors(swaps)["error"] == 0
    assert expected_error([swaps] * 50)["high"] > 0.05
    faultless = Counter({("a", "a"): 5, ("b", "b"): 5})
    few, many = (expected_error([faultless] * count) for count in (5, 500))
    assert few["low"] == 0 < many["high"] < few["high"]


def test_two_slides_tell_nothing_however_many_grains_they_hold():
    assert expected_error([Counter({("a", "a"): 5000})] * 2) is None
