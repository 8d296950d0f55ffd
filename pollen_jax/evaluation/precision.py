"""The paper's metric: all-point average precision at an IoU of 0.5 (VOC 2010)."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pollen_jax.detections import Detections
from pollen_jax.ops.boxes import iou, share_inside
from pollen_jax.structures import Floats, Ints, LabelledImage, corners

MIN_IOU = 0.5


class Curve(NamedTuple):
    """One point for each detection, highest score first."""

    recall: Floats
    precision: Floats

    @property
    def envelope(self) -> Floats:
        """The best precision at this recall or more."""
        return np.maximum.accumulate(self.precision[::-1])[::-1]

    @property
    def average_precision(self) -> float:
        return min(1.0, float(np.diff(self.recall, prepend=0) @ self.envelope))


class Matches(NamedTuple):
    """One taxon's detections, highest score first, and its grains."""

    is_hit: np.ndarray  # [detections]
    images: Ints  # [detections] the index of each one's image
    grains: Ints  # [images]


def matches_by_taxon(
    images: Sequence[LabelledImage], found: Sequence[Detections]
) -> dict[str, Matches]:
    """For each taxon that has a grain in `images`."""
    grains: dict[str, Ints] = defaultdict(lambda: np.zeros(len(images), int))
    outcomes: dict[str, list[tuple[float, bool, int]]] = defaultdict(list)
    for index, (image, detections) in enumerate(zip(images, found, strict=True)):
        for box in image.grains:
            grains[box.taxon][index] += 1
        for taxon in set(detections.labels):
            own = detections.select(detections.labels == taxon)
            outcomes[taxon] += [(*outcome, index) for outcome in _outcomes(image, own, taxon)]

    matches = {}
    for taxon, counts in grains.items():
        scores, hits, places = np.reshape(outcomes[taxon], (-1, 3)).T
        order = np.argsort(-scores, kind="stable")
        matches[taxon] = Matches(hits[order] > 0, places[order].astype(int), counts)
    return matches


def curves_of(matches: Mapping[str, Matches], among: np.ndarray | None = None) -> dict[str, Curve]:
    """For each taxon that has a grain in the images under the mask `among`, or in any."""
    curves = {}
    for taxon, (is_hit, images, grains) in matches.items():
        if count := (grains if among is None else grains[among]).sum():
            hits = np.cumsum(is_hit if among is None else is_hit[among[images]])
            curves[taxon] = Curve(hits / count, hits / np.arange(1, len(hits) + 1))
    return curves


def precision_curves(
    images: Sequence[LabelledImage], found: Sequence[Detections]
) -> dict[str, Curve]:
    return curves_of(matches_by_taxon(images, found))


def mean_average_precision(curves: dict[str, Curve]) -> float | None:
    return float(np.mean([c.average_precision for c in curves.values()])) if curves else None


def _outcomes(image: LabelledImage, found: Detections, taxon: str) -> list[tuple[float, bool]]:
    """(score, is a hit) for one taxon's detections, without those that a label excuses."""
    targets = [b for b in image.boxes if b.taxon == taxon and b.role in ("grain", "difficult")]
    regions = [
        b for b in image.boxes if b.role == "ignored" or (b.role == "crowd" and b.taxon == taxon)
    ]
    target_boxes, region_boxes = corners(targets), corners(regions)
    taken, outcomes = set(), []
    for index in np.argsort(-found.scores, kind="stable"):
        box, score = found.boxes[index], float(found.scores[index])
        overlaps = iou(target_boxes, box)
        if overlaps.max(initial=0) >= MIN_IOU:
            nearest = int(overlaps.argmax())
            if targets[nearest].role == "grain":
                outcomes.append((score, nearest not in taken))
                taken.add(nearest)
        elif not regions or share_inside(box, region_boxes).max() < MIN_IOU:
            outcomes.append((score, False))
    return outcomes
