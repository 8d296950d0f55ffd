"""Turning the network's scores into probabilities and counts."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from pollen_jax.inference.network import Guesses
from pollen_jax.structures import INDETERMINATE, Floats, Grains

SURE_TAXON = 0.5  # a grain is indeterminate unless one taxon is likelier than all the others


class Calibration(BaseModel):
    """`calibrating.fit_calibration` fits it. The defaults leave the scores nearly as they are."""

    grain_weights: tuple[float, float, float] = (1.0, 0.0, 0.0)  # on `grain_evidence`
    temperature: float = 1.0  # of the softmax over taxa
    sigma_factor: float = 1.0
    threshold: float = 0.5  # on the probability of being a grain
    taxon_thresholds: dict[str, float] = {}  # for the taxa that need one of their own

    def uncounted(self, guesses: Guesses, taxa: Sequence[str]) -> Grains:
        """Every guess as a grain, however unlikely."""
        is_grain = np.exp(-np.logaddexp(0, -grain_evidence(guesses.scores) @ self.grain_weights))
        probabilities = tempered(guesses.scores, self.temperature)
        likeliest, sureness = probabilities.argmax(axis=1), probabilities.max(axis=1)
        labels = np.array([*taxa, INDETERMINATE], object)[
            np.where(sureness >= SURE_TAXON, likeliest, -1)
        ]
        sigmas = guesses.sigmas * self.sigma_factor
        return Grains(
            guesses.boxes, is_grain * sureness, labels, tuple(taxa), probabilities, is_grain, sigmas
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
