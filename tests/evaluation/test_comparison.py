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


def gain_of(a, b, slides, grains=10):
    return paired_gain(*([jackknife(finding(each, grains), slides)] for each in (a, b)))


def test_where_map_is_a_mean_of_many_grains_the_interval_is_that_of_the_paired_t_test():
    a, b = np.random.default_rng(0).integers(300, 1000, (2, 12))
    wanted = np.mean(b - a) / 1000, *stats.ttest_rel(b / 1000, a / 1000).confidence_interval()
    assert gain_of(a, b, np.arange(12), 1000) == pytest.approx(wanted, abs=1e-5)


def test_more_images_of_the_same_slides_do_not_narrow_it():
    a, b = np.random.default_rng(1).integers(300, 1000, (2, 8))
    often = gain_of(np.tile(a, 5), np.tile(b, 5), np.tile(np.arange(8), 5), 1000)
    assert often == pytest.approx(gain_of(a, b, np.arange(8), 1000), abs=1e-5)


def test_two_detectors_that_miss_none_of_fifty_grains_may_still_differ():
    gain, low, high = gain_of([10] * 5, [10] * 5, np.arange(5))
    assert low < gain - 1 / 50 < gain + 1 / 50 < high


def test_two_slides_give_no_interval():
    assert gain_of([5] * 3, [7] * 3, np.array([0, 0, 1])) == (pytest.approx(0.2), None, None)


def test_the_interval_holds_a_known_difference():
    held, difference = coverage(slides=15, skills=(0.5, 1.0), trials=400)
    assert difference > 0.05
    assert 0.93 <= held < 0.99
