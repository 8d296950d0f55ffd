"""Fitting a `Calibration` to validation data."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from pollen_jax.detection.calibration import Calibration, grain_evidence, tempered
from pollen_jax.detections import Detections
from pollen_jax.evaluation.pairing import EXCUSED, pair_up
from pollen_jax.evaluation.uncertainty import INTERVAL_LEVEL, INTERVAL_SIGMAS
from pollen_jax.structures import Floats, Ints, LabelledImage, corners

MIN_GRAINS = 5  # found, for anything to be fitted
THRESHOLD_GRAINS = 50  # A threshold for fewer, of one taxon or of all, would only fit chance.
STRAY_GRAINS = 3  # So many of the farthest validation grains have no say in a distance's scale.
MOST_SPREADS = 5  # from usual to strange, in spreads of the middle 80 % of validation grains
# Outside 0.25 to 0.75, a low count error would only mean that false boxes cancel missed grains.
THRESHOLDS = np.linspace(0.25, 0.75, 11).round(2)


def fit_calibration(
    images: Sequence[LabelledImage],
    named: Sequence[Detections],
    default: Calibration,
    false_alarms: float,
) -> Calibration:
    """`named` has each image's uncalibrated detections, one for each grain.

    `false_alarms` is the share of known grains that may pass for strange.
    """
    partners = [
        pair_up(image, found.boxes, found.grain_probabilities * found.probabilities.max(axis=1))
        for image, found in zip(images, named, strict=True)
    ]
    named = [found.select(p != EXCUSED) for found, p in zip(named, partners, strict=True)]
    partners = [p[p != EXCUSED] for p in partners]
    truths = [image.boxes[n] for image, p in zip(images, partners, strict=True) for n in p[p >= 0]]
    if len(truths) < MIN_GRAINS:
        return default
    every = Detections.concatenated(named)
    taxa, is_grain = every.taxa, np.concatenate(partners) >= 0
    hits, true_taxa = every.select(is_grain), np.array([taxa.index(box.taxon) for box in truths])
    misfit = np.quantile(np.abs(hits.boxes - corners(truths)) / hits.box_sigmas, INTERVAL_LEVEL)
    evidence = grain_evidence(every.grain_probabilities, every.probabilities)
    distance_weights, distance_offset = _strangeness(hits.distances, false_alarms)
    calibration = Calibration(
        grain_weights=_grain_weights(evidence, is_grain, default),
        temperature=_temperature(hits.probabilities, true_taxa),
        sigma_factor=misfit / INTERVAL_SIGMAS,
        distance_weights=distance_weights,
        distance_offset=distance_offset,
    )

    errors = sum(
        _count_errors(image, calibration.calibrated(found))
        for image, found in zip(images, named, strict=True)
    )  # [thresholds, taxa]
    errors = np.asarray(errors)
    labelled = Counter(box.taxon for image in images for box in image.grains)
    if labelled.total() < THRESHOLD_GRAINS:
        return calibration
    shared = _least(errors.sum(axis=1))
    own = {
        taxon: float(THRESHOLDS[_least(errors[:, index])])
        for index, taxon in enumerate(taxa)
        if labelled[taxon] >= THRESHOLD_GRAINS and errors[:, index].min() < errors[shared, index]
    }
    return calibration.with_thresholds(float(THRESHOLDS[shared]), own)


def _grain_weights(
    evidence: Floats, is_grain: np.ndarray, unfitted: Calibration
) -> tuple[float, float, float]:
    """Logistic regression, drawn towards the default so that faultless data does not send it to
    infinity, and kept rising with the scores.

    A few grains are from a field or two, whose quirks must not decide, so they are drawn harder.
    """
    pull = 0.25 + (THRESHOLD_GRAINS / 2 / is_grain.sum()) ** 2
    default = np.array(unfitted.grain_weights)
    bounds = [(0.05, None), (0, None)] if default[0] else [(0, 0), (0.05, None)]

    def cost(weights: Floats) -> float:
        margins = np.where(is_grain, 1, -1) * (evidence @ weights)
        return np.logaddexp(0, -margins).sum() + pull * ((weights - default) ** 2).sum()

    return tuple(minimize(cost, default, bounds=[*bounds, (None, None)]).x.tolist())


def _strangeness(distances: Floats, false_alarms: float) -> tuple[tuple[float, ...], float]:
    """Weights and an offset, from known grains' `distances` [N, M], which are NaN if unmeasured."""
    if not distances.shape[1] or not false_alarms:
        return (), 0.0
    distances = distances[~np.isnan(distances[:, 0])].astype(float)
    if len(distances) < MIN_GRAINS:
        return (), 0.0
    # There are no strange grains to learn weights from, so each distance counts alike. It is scaled
    # by its upper tail, where the limit lies, or the one with the longest tail would decide alone.
    tail = np.clip(1 - STRAY_GRAINS / len(distances), 0.9, 0.99)
    weights = 1 / np.ptp(np.quantile(distances, (0.5, tail), axis=0), axis=0).clip(min=1e-3)
    sums = distances @ weights
    usual = np.median(sums)
    # A new grain passes the kth largest of n with a chance of k / (n + 1). With too few grains for
    # even the largest to do, the limit is moved out as an exponential tail would have it.
    reach = max(np.quantile(sums, 1 - false_alarms, method="weibull") - usual, 1e-3)
    reach *= max(1, np.log(2 * false_alarms) / np.log(2 / (len(sums) + 1)))
    # In a small set, one wrong label or stray grain would put the limit beyond anything's reach.
    reach = min(reach, MOST_SPREADS * max(np.ptp(np.quantile(sums, (0.1, 0.9))), 1e-3))
    return tuple(weights / reach), -usual / reach


def _temperature(probabilities: Floats, truths: Ints) -> float:
    def cost(log_temperature: float) -> float:
        right = tempered(probabilities, np.exp(log_temperature))[np.arange(len(truths)), truths]
        # The floor keeps one wrong label from deciding.
        return -np.log(right + 1e-3).sum() + log_temperature**2

    return float(np.exp(minimize_scalar(cost, bounds=(-2.5, 2)).x))


def _count_errors(image: LabelledImage, found: Detections) -> np.ndarray:
    """[thresholds, taxa]: by how many grains this image's count would be off."""
    labelled = Counter(box.taxon for box in image.grains)
    counts = (found.grain_probabilities >= THRESHOLDS[:, None]).astype(int) @ (
        found.likeliest[:, None] == np.array(found.taxa, object)
    )
    return np.abs(counts - [labelled[taxon] for taxon in found.taxa])


def _least(errors: np.ndarray) -> int:
    """Of the thresholds within one standard error of the best, the one nearest to a half."""
    is_worse = errors > errors.min() + np.sqrt(errors.min())
    return int(np.lexsort((np.abs(THRESHOLDS - 0.5), is_worse))[0])
