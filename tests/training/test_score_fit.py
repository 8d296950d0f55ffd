import numpy as np
import pytest

from pollen_jax.detection.namers.base import Namer
from pollen_jax.detections import Detections
from pollen_jax.structures import LabelledImage, corners
from pollen_jax.training.score_fit import fit_calibration
from pollen_jax.training.validation import held_out_confusions
from tests.helpers import labelled

DEFAULT, FALSE_ALARMS = Namer.default_calibration, 0.02
PLACES = [(30 * n, 0, 30 * n + 20, 20, "a") for n in range(20)]


def named(scores, rng):
    boxes = corners(PLACES)
    return Detections.of(
        boxes + rng.normal(0, 1, boxes.shape),
        scores,
        ["a"] * len(boxes),
        taxa=("a", "b"),
        probabilities=np.tile([0.99, 0.01], (len(boxes), 1)),
        box_sigmas=np.full(boxes.shape, 0.5),
        distances=rng.normal(size=(len(boxes), 2)),
    )


def test_the_fit_finds_the_truth_behind_the_scores():
    rng = np.random.default_rng(0)
    chances = rng.uniform(0.02, 0.98, (200, len(PLACES)))
    images = [
        labelled(*(p for p, c in zip(PLACES, row, strict=True) if rng.random() < c))
        for row in chances
    ]
    odds = np.sqrt(chances / (1 - chances)) / 2  # The network is too unsure, and too low.
    fitted = fit_calibration(images, [named(o / (1 + o), rng) for o in odds], DEFAULT, FALSE_ALARMS)
    assert fitted.grain_weights == pytest.approx((0, 2, 2 * np.log(2)), abs=0.2)
    assert fitted.sigma_factor == pytest.approx(2, abs=0.1)
    assert np.mean(fitted.strangeness(rng.normal(size=(20_000, 2))) > 1) == pytest.approx(
        0.02, abs=0.008
    )
    on_the_limit = fitted.calibrated(named(np.full(20, fitted.least_objectness), rng))
    assert (
        0 < fitted.threshold - on_the_limit.grain_probabilities[0] < 0.03 or fitted.taxon_thresholds
    )


def test_one_stray_grain_does_not_blunt_the_check_for_strange_ones():
    rng = np.random.default_rng(0)
    found = [named(np.full(20, 0.9), rng) for _ in range(2)]
    found[0].distances[0] = 1000
    fitted = fit_calibration([labelled(*PLACES)] * 2, found, DEFAULT, FALSE_ALARMS)
    assert (fitted.strangeness(np.array([[2.0, 2], [20, 20]])) > 1).tolist() == [False, True]


def test_a_stray_grain_does_not_silence_the_one_distance_in_which_it_strays():
    rng = np.random.default_rng(0)
    found = [named(np.full(20, 0.9), rng) for _ in range(2)]
    found[0].distances[0, 0] = 1000
    fitted = fit_calibration([labelled(*PLACES)] * 2, found, DEFAULT, FALSE_ALARMS)
    assert fitted.strangeness(np.array([[40.0, 0]])) > 1


def test_a_distance_with_a_long_tail_does_not_drown_the_others():
    rng = np.random.default_rng(0)
    found = [named(np.full(20, 0.9), rng) for _ in range(50)]
    for each in found:
        each.distances[0, 0] = 12  # one known grain in twenty
    fitted = fit_calibration([labelled(*PLACES)] * 50, found, DEFAULT, FALSE_ALARMS)
    assert (fitted.strangeness(np.array([[8.0, 0], [0, 6]])) > 1).tolist() == [False, True]


def test_false_grains_are_not_let_in_to_make_up_for_missed_ones():
    rng = np.random.default_rng(0)
    unseen = [(x1, 500, x2, 520, "a") for x1, _, x2, _, _ in PLACES[:10]]
    images = [labelled(*PLACES[:9], *unseen, *PLACES[19:] * (n % 2)) for n in range(20)]
    found = [named(np.repeat([0.9, 0.1], [9, 11]), rng) for _ in images]
    fitted = fit_calibration(images, found, DEFAULT, 0)
    assert len(fitted.grains(found[0])) == 9


@pytest.mark.parametrize(("slides", "moves"), [(1, False), (10, True)])
def test_the_threshold_leaves_a_half_only_on_enough_evidence(slides, moves):
    """Four doubtful boxes in ten are grains, and the other six would make up for missed ones."""
    rng = np.random.default_rng(0)
    missed = [(x1, 500, x2, 520, "a") for x1, _, x2, _, _ in PLACES[:6]]
    images = [labelled(*PLACES[:8], *missed)] * slides
    found = [named(np.repeat([0.99, 0.4, 0.01], [4, 10, 6]), rng) for _ in images]
    assert (fit_calibration(images, found, DEFAULT, 0).threshold < 0.5) == moves


def test_two_unlabelled_grains_in_a_small_validation_do_not_halve_every_count():
    rng = np.random.default_rng(0)
    found = named(np.repeat([0.9, 0.9, 0.6, 0.05], [6, 2, 4, 8]), rng)
    fitted = fit_calibration([labelled(*PLACES[:6])], [found], DEFAULT, 0)
    assert len(fitted.grains(named(np.full(20, 0.6), rng))) == 20


def test_a_slide_is_counted_by_a_threshold_that_it_did_not_choose():
    rng = np.random.default_rng(0)
    boxes = labelled(*PLACES[:10]).boxes
    images = [LabelledImage(str(n), None, boxes) for n in range(6)]
    # The last slide's grains score what the others' debris does.
    levels = [(0.9, 0.3)] * 4 + [(0.3, 0.01)] * 2
    found = [named(np.repeat(pair, 10), rng) for pair in levels]
    slides = held_out_confusions(images, np.arange(6) // 2, found, DEFAULT, FALSE_ALARMS)
    assert (len(slides), slides[-1]["a", None]) == (3, 20)
