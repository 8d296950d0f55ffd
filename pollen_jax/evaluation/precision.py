"""The paper's metric: all-point average precision at an IoU of 0.5 (VOC 2010)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pollen_jax.detections import Detections
from pollen_jax.ops.boxes import iou, share_inside
from pollen_jax.structures import Floats, LabelledImage, corners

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


def precision_curves(
    images: Sequence[LabelledImage], found: Sequence[Detections]
) -> dict[str, Curve]:
    """A curve for each taxon that has a grain in `images`."""
    grains: dict[str, int] = {}
    outcomes: dict[str, list[tuple[float, bool]]] = {}
    for image, detections in zip(images, found, strict=True):
        for box in image.grains:
            grains[box.taxon] = grains.get(box.taxon, 0) + 1
        for taxon in set(detections.labels):
            own = detections.select(detections.labels == taxon)
            outcomes.setdefault(taxon, []).extend(_outcomes(image, own, taxon))

    curves = {}
    for taxon, count in grains.items():
        ranked = sorted(outcomes.get(taxon, []), key=lambda outcome: -outcome[0])
        hits = np.cumsum([hit for _, hit in ranked])
        curves[taxon] = Curve(hits / count, hits / np.arange(1, len(hits) + 1))
    return curves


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
