import numpy as np
import pytest
from scipy import stats

from pollen_jax.evaluation.comparison import jackknife, paired_gain
from pollen_jax.evaluation.precision import Matches
from tests.evaluation.simulated import coverage


def finding(found, grains=10):
    """With no false box, AP is the share of the grains that are found."""
    places = np.repeat(np.arange(len(found)), found)
    return {"x": Matches(np.ones(len(places), bool), places, np.full(len(found), grains))}


def test_where_map_is_a_mean_the_interval_is_that_of_the_paired_t_test():
    a, b = np.random.default_rng(0).integers(3, 11, (2, 12))
    gain = paired_gain(*([jackknife(finding(each), np.arange(12))] for each in (a, b)))
    assert gain == pytest.approx(
        (np.mean(b - a) / 10, *stats.ttest_rel(b / 10, a / 10).confidence_interval())
    )


def test_more_images_of_the_same_slides_do_not_narrow_it():
    a, b = np.random.default_rng(1).integers(3, 11, (2, 8))
    once, often = (
        paired_gain(
            *([jackknife(finding(np.tile(x, n)), np.tile(np.arange(8), n))] for x in (a, b))
        )
        for n in (1, 5)
    )
    assert often == pytest.approx(once)


def test_two_slides_give_no_interval():
    gain = paired_gain(*([jackknife(finding(x), np.array([0, 0, 1]))] for x in ([5] * 3, [7] * 3)))
    assert gain == (pytest.approx(0.2), None, None)


def test_the_interval_holds_a_known_difference():
    held, difference = coverage(slides=15, skills=(0.5, 1.0), trials=400)
    assert difference > 0.05
    assert 0.93 <= held < 0.99
