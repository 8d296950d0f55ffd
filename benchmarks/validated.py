"""How often the ranges of a `validated` sample hold, on a test split with its taxa mixed anew.

Each sample takes its grains, with what the run made of them, in random shares of the run's taxa.
"""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import parser, table, work_folder
from counts_to_review import counted

from pollen_jax.evaluation.pairing import pair_up
from pollen_jax.reports.validated import ValidatedError
from pollen_jax.review.loading import load_predictions
from pollen_jax.structures import INDETERMINATE, Box, LabelledImage

SAMPLES, GRAINS = 500, 300
Found = tuple[str, tuple[str, str]] | None  # a label and the two likeliest taxa, or None if missed


def outcomes(count: Path, labels: dict) -> dict[str | None, list[Found]]:
    """By the labelled taxon. The false boxes are under None."""
    loaded, by_truth = load_predictions(count), dict[str | None, list[Found]]()
    for name, own in labels.items():
        found = loaded.detections.select(
            np.array(loaded.review_set.numbers_in[name], int)
        ).counted()
        image = LabelledImage(name, None, tuple(Box(*box, taxon) for box, taxon in own))
        partners = pair_up(image, found.boxes, found.scores).tolist()
        named = zip(found.labels, zip(found.likeliest, found.runners_up, strict=True), strict=True)
        for partner, each in zip(partners, named, strict=True):
            by_truth.setdefault(own[partner][1] if partner >= 0 else None, []).append(each)
        for index in set(range(len(own))) - set(partners):
            by_truth.setdefault(own[index][1], []).append(None)
    return by_truth


def rows() -> Iterator[tuple[object, ...]]:
    for run in given.runs:
        count, person = counted(work / f"test of {run.name}", given.data, "test", run)
        predictions, rng = load_predictions(count).predictions, np.random.default_rng(0)
        by_truth, taxa = outcomes(count, person.labels), predictions.taxa
        false_rate = len(by_truth.get(None, ())) / person.truth().total()
        held, widths = [], []
        for _ in range(SAMPLES):
            truth = rng.multinomial(GRAINS, rng.dirichlet([0.5] * len(taxa)))
            wanted = zip((*taxa, None), (*truth, rng.poisson(false_rate * GRAINS)), strict=True)
            drawn = [
                by_truth[t][rng.integers(len(by_truth[t]))] for t, n in wanted for _ in range(n)
            ]
            counts = Counter(each[0] for each in drawn if each)
            unnamed = [each[1] for each in drawn if each and each[0] == INDETERMINATE]
            error = ValidatedError(predictions, counts, unnamed)
            groups = [*([taxon] for taxon in taxa), [*taxa, INDETERMINATE]]
            for group, true in zip(groups, (*truth, GRAINS), strict=True):
                below, above = error.of(dict.fromkeys(group, 1.0))
                own = sum(counts[taxon] for taxon in group)
                held.append((true, math.floor(own - below) <= true <= math.ceil(own + above)))
                widths += [(below + above) / true] if GRAINS / 10 < true < GRAINS else []
        true, holds = np.transpose(held)
        kinds = (true > 0) & (true < GRAINS), (true > GRAINS / 10) & (true < GRAINS), true == GRAINS
        yield run.name, *(holds[kind].mean() for kind in kinds), float(np.median(widths))


if __name__ == "__main__":
    options = parser(__doc__, "data")
    options.add_argument("runs", type=Path, nargs="+")
    given = options.parse_args()
    work = work_folder(given)
    held = ("present taxa held", "common taxa held", "sum held")
    table(("run", *held, "median width, over a common taxon's count"), rows())
