"""Converting what `teach` stored before runs had format 4, as such a run is opened.

It kept no examples, but added a row to the known taxa's statistics for each lesson: the mean of its
grains. Examples are drawn around those means, and today's classifier is fitted to them.
"""

from dataclasses import replace

import numpy as np

from pollen_jax.detection.namers.base import NamerInputs
from pollen_jax.detection.namers.crop import CropNamer
from pollen_jax.detection.strangeness import KNOWN
from pollen_jax.detection.taught import TYPICAL_GRAINS, Examples, Taught
from pollen_jax.models.layers import Weights
from pollen_jax.models.namer import NAMER

LESSON_WEIGHT = 4  # A lesson won against a trained taxon that was as near, and must still do so.
_LESSONS = f"{KNOWN}taught/"
_TAXA = f"{_LESSONS}taxa"  # [rows, taxa], one-hot
_VOTE = f"{KNOWN}frozen/vote"


def converted(inputs: NamerInputs) -> Weights:
    """The run's weights, with any lessons as `Taught.arrays` has them."""
    weights = {p: w for p, w in inputs.weights.items() if p != _VOTE and not p.startswith(_LESSONS)}
    if _TAXA not in inputs.weights:
        return weights
    trained = len(weights[f"{NAMER}output/bias"])
    drawn = CropNamer(replace(inputs, weights=weights)).typical_grains(
        LESSON_WEIGHT * TYPICAL_GRAINS
    )
    assert drawn
    embeddings, named, rows = drawn
    # The network is taken to name a lesson's grains after the trained taxon that lies nearest.
    means = np.asarray(weights[f"{KNOWN}tuned/means"])
    nearest = np.linalg.norm(means[:, None] - means[:trained], axis=2).argmin(axis=1)
    named = named[np.searchsorted(rows, nearest[rows]), :trained]
    classes = 1 + np.asarray(inputs.weights[_TAXA]).argmax(axis=1)[rows]
    every = Examples.typical(embeddings, named / named.sum(axis=1, keepdims=True), classes)
    typical = every.at(np.flatnonzero(rows < trained)[::LESSON_WEIGHT])
    taught = Taught.fitted(inputs.taxa, every.at(rows >= trained), typical)
    by_row = [p for p in weights if p.startswith(KNOWN) and p.endswith(("/means", "/sizes"))]
    return weights | {path: weights[path][:trained] for path in by_row} | taught.arrays()
