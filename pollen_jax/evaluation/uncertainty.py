"""Whether the stated probabilities and box intervals hold."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pollen_jax.detections import Detections
from pollen_jax.evaluation.pairing import EXCUSED, pair_up
from pollen_jax.structures import Floats, LabelledImage, corners

BINS = 10
INTERVAL_LEVEL, INTERVAL_SIGMAS = 0.9, 1.645
SET_ASIDE = 0.1


class Outcomes(NamedTuple):
    """For all counted grains, the least sure first."""

    scores: Floats  # [N]
    is_grain: np.ndarray  # [N] it lies on a label
    is_right: np.ndarray  # [N] and its likeliest taxon is the label's
    edge_errors: Floats  # [labelled ones, 4], in units of the stated σ

    def reliability(self) -> list[tuple[float, float, int]]:
        """(mean score, share right, grains) for each equally wide bin of scores that has any."""
        bins = np.minimum(self.scores * BINS, BINS - 1).astype(int)
        groups = (bins == index for index in np.unique(bins))
        return [(self.scores[g].mean(), self.is_right[g].mean(), int(g.sum())) for g in groups]

    def accuracy_by_share_set_aside(self) -> tuple[Floats, Floats]:
        """Of the taxa named for labelled grains, as the least sure are set aside one by one."""
        right = self.is_right[self.is_grain]
        left = np.arange(len(right), 0, -1)
        return 1 - left / max(len(right), 1), right[::-1].cumsum()[::-1] / left

    def summary(self) -> dict[str, Any]:
        wrong = ~self.is_right[self.is_grain]
        gaps = sum(abs(score - right) * count for score, right, count in self.reliability())
        aside = wrong[: math.floor(SET_ASIDE * len(wrong))]
        return {
            "calibration_error": gaps / len(self.scores) if len(self.scores) else None,
            "box_coverage_90": np.mean(self.edge_errors <= INTERVAL_SIGMAS) if len(wrong) else None,
            "wrong_taxa": int(wrong.sum()),
            "wrong_taxa_in_least_sure_tenth": aside.sum() / wrong.sum() if wrong.any() else None,
        }


def outcomes(images: Sequence[LabelledImage], counted: Sequence[Detections]) -> Outcomes:
    rows, errors = [], [np.zeros((0, 4))]
    for image, found in zip(images, counted, strict=True):
        partners = pair_up(image, found.boxes, found.scores)
        for score, taxon, partner in zip(found.scores, found.likeliest, partners, strict=True):
            if partner != EXCUSED:
                rows.append(
                    (score, partner >= 0, partner >= 0 and image.boxes[partner].taxon == taxon)
                )
        hits = found.select(partners >= 0)
        errors.append(
            np.abs(hits.boxes - corners(image.boxes)[partners[partners >= 0]]) / hits.box_sigmas
        )
    scores, is_grain, is_right = np.array(sorted(rows, key=lambda row: row[0])).reshape(-1, 3).T
    return Outcomes(scores, is_grain > 0, is_right > 0, np.concatenate(errors))
