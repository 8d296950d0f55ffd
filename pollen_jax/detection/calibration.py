"""The third part of a detector: from the networks' scores to probabilities, names and counts.

The arithmetic takes NumPy and JAX arrays alike, so the ONNX file is made from this very code.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Generic, NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from pollen_jax.detections import Detections
from pollen_jax.runs.records import CalibrationParameters
from pollen_jax.structures import INDETERMINATE, NO_GRAIN, Array

SURE_TAXON = 0.5  # A grain is indeterminate unless one taxon is likelier than all the others.
EXTREME_SCORE = 1e-4  # A score is kept this far from 0 and 1, so that its log odds are finite.


class Calibrated(NamedTuple, Generic[Array]):
    grain_probabilities: Array  # [N]
    probabilities: Array  # [N, K]
    scores: Array  # [N] that box and likeliest taxon are right
    strangeness: Array  # [N]
    classes: Array  # [N] the index of its taxon, or K for an indeterminate grain
    is_counted: Array  # [N]


class Calibration(CalibrationParameters):
    """The defaults leave the scores nearly as they are."""

    def apply(
        self,
        objectness: Array,
        probabilities: Array,
        distances: Array,
        taxa: Sequence[str],
        novelty: Array | None = None,
    ) -> Calibrated[Array]:
        """Decide on each box whether it counts, and what it is called.

        Args:
            objectness: [N], the finder's score that the box holds a grain of any taxon.
            probabilities: [N, K], the namer's for each of `taxa`.
            distances: [N, M] from the known taxa, with M = 0 if the namer measures none.
            novelty: [N] among the examples that were taught, or NaN. A grain that is like one of
                those is not strange.
        """
        xp = objectness.__array_namespace__()
        evidence = grain_evidence(objectness, probabilities) @ np.array(self.grain_weights)
        is_grain = 1 / (1 + xp.exp(-evidence))
        probabilities = tempered(probabilities, self.temperature)
        likeliest, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
        strangeness = self.strangeness(distances)
        if novelty is not None:
            strangeness = xp.where(
                strangeness <= novelty, strangeness, or_else(novelty, strangeness)
            )
        is_named = (confidence >= SURE_TAXON) & ~(strangeness > 1)  # NaN is not strange.
        thresholds = np.array([self.taxon_thresholds.get(t, self.threshold) for t in taxa])
        own_threshold = ((likeliest[:, None] == np.arange(len(taxa))) * thresholds).sum(axis=1)
        return Calibrated(
            grain_probabilities=is_grain,
            probabilities=probabilities,
            scores=is_grain * confidence,
            strangeness=strangeness,
            classes=xp.where(is_named, likeliest, len(taxa)),
            is_counted=is_grain >= own_threshold,
        )

    def strangeness(self, distances: Array) -> Array:
        """[N, M] → [N], which is NaN without distances or without weights for them."""
        if not (self.distance_weights and distances.shape[1]):
            return distances.__array_namespace__().full(len(distances), np.nan)
        return distances @ np.array(self.distance_weights, np.float32) + self.distance_offset

    def calibrated(self, named: Detections) -> Detections:
        """Every one of the namer's detections, however unlikely, in their order."""
        return self._applied_to(named)[0]

    def grains(self, named: Detections) -> Detections:
        """Those that count, the surest first."""
        return self.decided(named).counted()

    def decided(self, named: Detections) -> Detections:
        """All of them, the surest first. Those that do not count are labelled NO_GRAIN."""
        found, is_counted = self._applied_to(named)
        found = replace(found, labels=np.where(is_counted, found.labels, NO_GRAIN))
        return found.select(np.argsort(-found.scores, kind="stable"))

    def _applied_to(self, named: Detections) -> tuple[Detections, np.ndarray]:
        new = self.apply(
            named.grain_probabilities,
            named.probabilities,
            named.distances,
            named.taxa,
            novelty=named.strangeness,
        )
        found = replace(
            named,
            labels=np.array([*named.taxa, INDETERMINATE], object)[new.classes.astype(int)],
            scores=new.scores,
            grain_probabilities=new.grain_probabilities,
            probabilities=new.probabilities,
            box_sigmas=named.box_sigmas * self.sigma_factor,
            strangeness=new.strangeness,
        )
        return found, new.is_counted

    def with_thresholds(self, threshold: float, by_taxon: Mapping[str, float]) -> Self:
        return self.model_copy(update={"threshold": threshold, "taxon_thresholds": dict(by_taxon)})

    @property
    def lowest_threshold(self) -> float:
        return min([self.threshold, *self.taxon_thresholds.values()])

    @property
    def least_objectness(self) -> float:
        """A box that the finder scores lower passes no threshold, however sure its name is."""
        of_best_taxon, of_all_taxa, offset = self.grain_weights
        needed = logit(np.clip(self.lowest_threshold, 0, 1))
        return float(0.99 * expit((needed - offset) / (of_best_taxon + of_all_taxa)))


def grain_evidence(objectness: Array, probabilities: Array) -> Array:
    """[N] and [N, K] → [N, 3]: the log odds of the best taxon and of any taxon, and a constant."""
    xp, any_taxon = objectness.__array_namespace__(), objectness[:, None]
    best_taxon = any_taxon * probabilities.max(axis=1, keepdims=True)
    return xp.concatenate(
        [*map(log_odds, (best_taxon, any_taxon)), xp.ones_like(any_taxon)], axis=1
    )


def log_odds(scores: Array, extreme: float = EXTREME_SCORE) -> Array:
    kept = scores.clip(extreme, 1 - extreme)
    return scores.__array_namespace__().log(kept / (1 - kept))


def or_else(values: Array, others: Array) -> Array:
    """`others` where `values` is NaN. ONNX has comparisons, but no `fmin`."""
    return values.__array_namespace__().where(values > -np.inf, values, others)


def tempered(probabilities: Array, temperature: float) -> Array:
    """Temperature scaling: [N, K] → [N, K], each row adding up to 1."""
    xp = probabilities.__array_namespace__()
    return softmax(xp.log(probabilities + np.finfo(probabilities.dtype).tiny) / temperature)


def softmax(logits: Array) -> Array:
    """[N, K] → [N, K]. SciPy's takes no JAX array."""
    powers = logits.__array_namespace__().exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)
