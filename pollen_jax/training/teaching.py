"""Adding prototypes to a run's known taxa, with no gradient step: see `detection.judging`."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pollen_jax.detection.calibration import Calibration
from pollen_jax.detection.judging import (
    PROTOTYPE_TAXA,
    SLACK,
    GrainEmbeddings,
    classify,
    distances_from,
)
from pollen_jax.detection.strangeness import KNOWN, whitened
from pollen_jax.models.layers import Weights
from pollen_jax.structures import Floats, Ints

LEAST_EXAMPLES = 3
FOLDS = 10
LOOK_ALIKES, LEAST_SHARE = 3, 0.15
PRIOR_EXAMPLES = 5  # A taught size's spread is drawn towards the usual one, as by so many grains.


class Lesson(NamedTuple):
    taxon: str
    is_new: bool
    examples: int
    recognised: int  # of those, each held out in turn
    look_alikes: list[str]  # the taxa that its grains would get without this lesson
    relative_size: float  # over that of the run's median training grain


def with_prototypes(
    known: Weights,
    taxa: Sequence[str],
    grains: GrainEmbeddings,
    labels: Sequence[str],
    calibration: Calibration,
) -> tuple[Weights, tuple[str, ...], list[Lesson]]:
    """The known arrays and the taxa with a prototype for each of `labels`, and what was learnt."""
    lessons, rows = np.unique(labels, return_inverse=True)
    names = tuple(dict.fromkeys([*taxa, *lessons.tolist()]))
    owners = np.eye(len(names), dtype=np.float32)[[names.index(name) for name in lessons]]
    before = known.get(PROTOTYPE_TAXA, np.eye(len(taxa), dtype=np.float32))
    old_slack = known.get(SLACK, np.zeros((len(before), 2 + len(grains.spaces())), np.float32))
    known = known | {
        PROTOTYPE_TAXA: np.pad(before, ((0, 0), (0, len(names) - len(taxa)))),
        SLACK: old_slack,
    }

    def with_rows(chosen: np.ndarray, slack: Floats) -> Weights:
        added = _described(known, grains.at(chosen), rows[chosen]) | {
            PROTOTYPE_TAXA: owners,
            SLACK: slack,
        }
        return known | {p: np.vstack([known[p], a]).astype(np.float32) for p, a in added.items()}

    # An example lies too near a mean that it is part of, so each is judged without its own fold.
    folds = np.empty(len(rows), int)
    folds[np.argsort(rows, kind="stable")] = np.arange(len(rows)) % FOLDS
    own_rows = np.eye(len(before) + len(lessons), dtype=np.float32)[len(before) + rows]
    distance, found = np.zeros((len(rows), old_slack.shape[1])), np.zeros(len(rows), int)
    for held in (folds == fold for fold in np.unique(folds)):
        others = with_rows(~held, np.zeros((len(lessons), distance.shape[1])))
        distance[held] = distances_from(others, grains.at(held), own_rows[held])[0]
        found[held] = classify(others, grains.at(held))[0].argmax(axis=1)
    slack = np.array([_slack(distance[rows == row], calibration) for row in range(len(lessons))])

    reports = []
    for row, name in enumerate(lessons.tolist()):
        own, without = rows == row, with_rows(np.ones(len(rows), bool), slack)
        kept = np.arange(len(without[PROTOTYPE_TAXA])) != len(before) + row
        without |= {path: without[path][kept] for path in _row_paths(grains)}
        rivals = Counter(names[n] for n in classify(without, grains.at(own))[0].argmax(axis=1))
        common = [t for t, n in rivals.most_common() if t != name and n >= LEAST_SHARE * own.sum()]
        right = int((found[own] == names.index(name)).sum())
        size = float(np.exp(np.median(grains.log_sizes[own])))
        reports.append(
            Lesson(name, name not in taxa, int(own.sum()), right, common[:LOOK_ALIKES], size)
        )
    return with_rows(np.ones(len(rows), bool), slack), names, reports


def _row_paths(grains: GrainEmbeddings) -> list[str]:
    return [
        PROTOTYPE_TAXA,
        SLACK,
        f"{KNOWN}sizes",
        *(f"{KNOWN}{space}/means" for space in grains.spaces()),
    ]


def _described(known: Weights, grains: GrainEmbeddings, rows: Ints) -> Weights:
    """The means and sizes of each prototype's examples."""
    members = rows == np.arange(rows.max() + 1)[:, None]
    counts = members.sum(axis=1, keepdims=True)
    sizes = members @ grains.log_sizes[:, None] / counts
    squares = members @ (grains.log_sizes[:, None] - sizes[rows]) ** 2
    usual = np.median(known[f"{KNOWN}sizes"][:, 1])
    spreads = np.sqrt((squares + PRIOR_EXAMPLES * usual**2) / (counts - 1 + PRIOR_EXAMPLES))
    means = {
        f"{KNOWN}{space}/means": members @ whitened(known, space, features) / counts
        for space, features in grains.spaces().items()
    }
    return means | {f"{KNOWN}sizes": np.hstack([sizes, spreads])}


def _slack(distance: Floats, calibration: Calibration) -> Floats:
    """[N, M] → [M]. The namer has not learnt to draw these grains together, so they lie further
    from their mean than a trained taxon's. The slack makes a typical one no stranger than usual."""
    if not calibration.distance_weights:
        return np.zeros(distance.shape[1])
    weights = np.array(calibration.distance_weights)
    return max(0, np.median(calibration.strangeness(distance))) * weights / (weights @ weights)
