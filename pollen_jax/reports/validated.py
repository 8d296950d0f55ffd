"""How far an unchecked count may be off, by the mistakes that the model made in validation.

Validation tells how each taxon's grains get named, which holds in a sample of any mix. From that,
the sample's own mix is worked back, and with it the mistakes to expect.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from pollen_jax.counting.predictions import Predictions
from pollen_jax.review.margins import Content, Margins, Stratum, Weights
from pollen_jax.structures import INDETERMINATE

# Grains of one slide share their mistakes, and the thresholds were chosen on these very slides. So
# validation is taken to say only as much as a third as many independent grains would.
DESIGN_EFFECT = 3
ROUNDS = 100  # of expectation-maximisation
Cells = dict[tuple[str | None, str | None], float]  # as `evaluation.counts.Confusion`


def is_validated(predictions: Predictions) -> bool:
    """Whether its names are those of a run that was scored on people's labels, as it is here."""
    return bool(
        predictions.validation
        and predictions.validation["grains"]
        and predictions.validation_applies
        and predictions.labels_from == "people"
        and not (predictions.taught or predictions.warnings)
    )


class ValidatedError:
    """`counts` are a sample's unreviewed grains. Each of `unnamed` has the likeliest taxa of one
    of its indeterminate grains."""

    def __init__(
        self, predictions: Predictions, counts: Counter[str], unnamed: Sequence[Sequence[str]]
    ) -> None:
        self._taxa = taxa = [taxon for taxon in predictions.taxa if taxon != INDETERMINATE]
        self._unnamed = Counter(map(tuple, unnamed))
        named: dict[str | None, Counter[Content]] = {truth: Counter() for truth in (*taxa, None)}
        for (truth, found), count in _cells(predictions).items():
            # The sample shows its own indeterminate grains.
            if truth in named and found in (*taxa, None) and count > 0:
                named[truth][(found,) if found else ()] += count  # type: ignore[assignment]
        for taxon in (taxon for taxon in taxa if not named[taxon]):
            named[taxon][taxon,] = 1  # It had no validation grain, so its margins are wide.
        # False boxes come with the slide, so they are counted for each grain on it.
        labelled = sum(named[taxon].total() for taxon in taxa)
        named[None][()] = max(1, labelled - named[None].total())

        *rates, false = np.array([[own[t,] / own.total() for t in taxa] for own in named.values()])
        rates_, counted = np.array(rates) + false, np.array([counts[t] for t in taxa], float)
        true = counted + 1
        for _ in range(ROUNDS):
            gain = rates_ @ (counted / (true @ rates_ + 1e-9))
            true *= gain / rates_.sum(axis=1).clip(min=1e-9)
        self._bias = true - true @ rates_
        sizes = (*(true + 1), true.sum() + 1)  # A taxon that was not counted may still be there.
        strata = [Stratum(own, size) for own, size in zip(named.values(), sizes, strict=True)]
        self._margins = Margins(strata, DESIGN_EFFECT)

    def of(self, weights: Weights) -> tuple[float, float]:
        """How far below and how far above its counted value this sum of counts may lie."""
        bias = float(self._bias @ [weights.get(taxon, 0.0) for taxon in self._taxa])
        # The more grains the model gives these names, the fewer there are.
        above, below = self._margins.of(weights)
        below, above = max(0, below - bias), max(0, above + bias)
        own = weights.get(INDETERMINATE, 0.0)
        for likeliest, count in self._unnamed.items():
            changes = [weights.get(taxon, 0.0) - own for taxon in likeliest]
            below, above = below - count * min(0, *changes, -own), above + count * max(0, *changes)
        return below, above


def _cells(predictions: Predictions) -> Cells:
    """Earlier runs kept only each taxon's totals. As many mistakes as those allow are then taken
    to be wrong names, spread evenly."""
    if predictions.confusion:
        return {(truth, found): count for truth, found, count in predictions.confusion}
    assert predictions.validation
    totals = predictions.validation["per_class"]
    missed = {taxon: own["labelled"] - own["right"] for taxon, own in totals.items()}
    false = {taxon: own["counted"] - own["right"] for taxon, own in totals.items()}
    all_missed, all_false = sum(missed.values()), sum(false.values())
    wrong = {
        (a, b): missed[a] * false[b] / max(1, all_false - false[a], all_missed - missed[b])
        for a in totals
        for b in totals
        if a != b
    }
    cells: Cells = dict(wrong.items())
    for taxon, own in totals.items():
        cells[taxon, taxon] = own["right"]
        cells[taxon, None] = missed[taxon] - sum(wrong.get((taxon, b), 0) for b in totals)
        cells[None, taxon] = false[taxon] - sum(wrong.get((a, taxon), 0) for a in totals)
    return cells
