"""Detectors whose true mAP50 is known, on slides that differ in how hard they are."""

import numpy as np
from scipy.special import expit

from pollen_jax.evaluation.comparison import jackknife, paired_gain
from pollen_jax.evaluation.precision import Matches, curves_of, mean_average_precision


def two_detectors(rng, slides, skills, taxa=4, grains=8, spread=0.7):
    """Each one's matches, with a slide for an image. By chance, a slide suits one better."""
    counts = rng.poisson(rng.gamma(2, grains / 2 / taxa, (taxa, slides)))
    ease, detectors = rng.normal(0, spread, slides), []
    hardness = [rng.normal(0, 1, own.sum()) for own in counts]
    for skill in skills:
        level, matches = skill + ease + rng.normal(0, spread / 2, slides), {}
        for taxon, own in enumerate(counts):
            places = np.repeat(np.arange(slides), own)
            sureness = level[places] - hardness[taxon] + rng.normal(0, 0.5, len(places))
            found = rng.random(len(places)) < expit(2 * sureness + 2)
            false = np.repeat(np.arange(slides), rng.poisson(grains / taxa * expit(-level)))
            order = np.argsort(-np.r_[sureness[found], rng.normal(0, 1, len(false))])
            is_hit = np.arange(len(order)) < found.sum()
            matches[taxon] = Matches(is_hit[order], np.r_[places[found], false][order], own)
        detectors.append({taxon: own for taxon, own in matches.items() if own.grains.any()})
    return detectors


def coverage(slides, skills, trials, **settings):
    """The share of intervals that hold the difference on endless slides, and that difference."""
    rng = np.random.default_rng(0)
    a, b = (
        mean_average_precision(curves_of(m)) for m in two_detectors(rng, 40_000, skills, **settings)
    )
    held = []
    for _ in range(trials):
        pair = (
            [jackknife(m, np.arange(slides))]
            for m in two_detectors(rng, slides, skills, **settings)
        )
        _, low, high = paired_gain(*pair)
        if low is not None:
            held.append(low <= b - a <= high)
    return float(np.mean(held)), b - a
