"""A range for the count error of a new sample, from the mistakes made on held-out slides."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from typing_extensions import TypedDict

from pollen_jax.evaluation.counts import Confusion
from pollen_jax.structures import INDETERMINATE

SAMPLE_GRAINS = 500
LEVEL = 0.9
DRAWS = 2000
LEAST_SLIDES, LEAST_GRAINS = 3, 30


class ExpectedError(TypedDict):
    """The ends of the range, as shares of the grains."""

    low: float
    high: float


def expected_error(slides: Sequence[Confusion]) -> ExpectedError | None:
    """`low` and `high` for 500 new grains like these, or None if there are too few to tell.

    Grains of one slide are alike, so the rate of each kind of mistake is drawn by a Bayesian
    bootstrap of whole slides (Rubin, 1981), and new mistakes come in clumps as large as those seen.
    A bootstrap cannot draw a mistake that validation happened not to show. So, as an exact binomial
    interval does, the upper end allows for one more clump in each taxon.
    """
    grains = np.array([sum(n for (truth, _), n in cells.items() if truth) for cells in slides])
    if np.count_nonzero(grains) < LEAST_SLIDES or grains.sum() < LEAST_GRAINS:
        return None
    every: Confusion = sum(slides, Counter())
    kinds = [(truth, found) for truth, found in every if truth != found]
    mistakes = np.array([[cells[kind] for kind in kinds] for cells in slides], float)
    clump = max(1, (mistakes**2).sum() / max(1, mistakes.sum()))

    # A miss, a false grain and an indeterminate one each move one total; a wrong taxon moves two.
    labelled = sorted({truth for truth, _ in every if truth})
    taxa = [*labelled, *sorted({f for _, f in kinds if f and f != INDETERMINATE} - {*labelled})]
    effects = np.array([[(t == found) - (t == truth) for t in taxa] for truth, found in kinds])

    rng = np.random.default_rng(0)
    weights = rng.exponential(size=(DRAWS, len(slides)))
    rates = weights @ mistakes / (weights @ grains)[:, None]
    seen = clump * rng.poisson(SAMPLE_GRAINS * rates / clump) @ effects.reshape(-1, len(taxa))

    unseen = rng.poisson(rng.exponential(SAMPLE_GRAINS / grains.sum(), (DRAWS, len(labelled))))
    both = np.pad(seen, ((0, 0), (0, 1)))  # The last column takes the grains that are missed.
    for taxon, clumps in enumerate(unseen.T):
        taken_for = (taxon + rng.integers(1, len(taxa) + 1, DRAWS)) % (len(taxa) + 1)
        both[:, taxon] -= clump * clumps
        both[np.arange(DRAWS), taken_for] += clump * clumps
    low, high = (np.abs(off).sum(axis=1) / SAMPLE_GRAINS for off in (seen, both[:, :-1]))
    return {
        "low": round(float(np.quantile(low, (1 - LEVEL) / 2)), 4),
        "high": round(float(np.quantile(high, (1 + LEVEL) / 2)), 4),
    }
