"""Turning the network's scores into probabilities and counts."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from pydantic import BaseModel
from scipy.special import expit, logit

from pollen_jax.structures import INDETERMINATE, Floats, Grains, Guesses

SURE_TAXON = 0.5  # a grain is indeterminate unless one taxon is likelier than all the others


class Calibration(BaseModel):
    """`training.score_fit` fits it. The defaults leave the scores nearly as they are."""

    grain_weights: tuple[float, float, float] = (1.0, 0.0, 0.0)  # on `grain_evidence`
    temperature: float = 1.0  # of the softmax over taxa
    sigma_factor: float = 1.0
    threshold: float = 0.5  # on the probability of being a grain
    taxon_thresholds: dict[str, float] = {}  # for the taxa that need one of their own
    # Strangeness is a weighted sum of a guess's `distances`, plus the offset. It is 0 for a usual
    # grain, and past 1 a grain is indeterminate.
    distance_weights: tuple[float, ...] = ()
    distance_offset: float = 0.0

    @classmethod
    def unfitted(cls, has_namer: bool) -> Self:
        """With a namer, the finder alone says what is a grain: an unknown one has no sure name."""
        return cls(grain_weights=(0, 1, 0)) if has_namer else cls()

    @property
    def lowest_threshold(self) -> float:
        return min([self.threshold, *self.taxon_thresholds.values()])

    @property
    def least_finder_score(self) -> float:
        """In a run with a namer, a box that scores less than this passes no threshold."""
        _, slope, offset = self.grain_weights
        return float(0.99 * expit((logit(np.clip(self.lowest_threshold, 0, 1)) - offset) / slope))

    def strangeness(self, distances: Any) -> Any:
        """[N, M] → [N]"""
        return distances @ np.array(self.distance_weights, np.float32) + self.distance_offset

    def uncounted(self, guesses: Guesses, taxa: Sequence[str]) -> Grains:
        """Every guess as a grain, however unlikely."""
        is_grain = expit(grain_evidence(guesses.scores) @ self.grain_weights)
        probabilities = tempered(guesses.scores, self.temperature)
        likeliest, sureness = probabilities.argmax(axis=1), probabilities.max(axis=1)
        strangeness = np.full(len(is_grain), np.nan)
        if self.distance_weights:
            strangeness = self.strangeness(guesses.distances)
        is_named = (sureness >= SURE_TAXON) & ~(strangeness > 1)
        return Grains(
            boxes=guesses.boxes,
            scores=is_grain * sureness,
            labels=np.array([*taxa, INDETERMINATE], object)[np.where(is_named, likeliest, -1)],
            taxa=tuple(taxa),
            probabilities=probabilities,
            grain_probabilities=is_grain,
            box_sigmas=guesses.sigmas * self.sigma_factor,
            strangeness=strangeness,
            features=guesses.features,
            is_cut=guesses.is_cut,
        )

    def grains(self, guesses: Guesses, taxa: Sequence[str]) -> Grains:
        """Those that count, the surest first."""
        found = self.uncounted(guesses, taxa)
        found = found.select(np.argsort(-found.scores, kind="stable"))
        thresholds = [self.taxon_thresholds.get(taxon, self.threshold) for taxon in found.likeliest]
        return found.select(found.grain_probabilities >= thresholds)


def grain_evidence(scores: Floats) -> Floats:
    """[N, K] → [N, 3]: the log odds of the best taxon and of all together, and a constant."""
    both = (
        np.column_stack([scores.max(axis=1), scores.sum(axis=1)]).astype(float).clip(1e-4, 1 - 1e-4)
    )
    return np.column_stack([np.log(both / (1 - both)), np.ones(len(scores))])


def tempered(scores: Floats, temperature: float) -> Floats:
    """[N, K] → [N, K], each row adding up to 1."""
    powers = (scores.astype(float) / scores.max(axis=1, keepdims=True)) ** (1 / temperature)
    return powers / powers.sum(axis=1, keepdims=True)
