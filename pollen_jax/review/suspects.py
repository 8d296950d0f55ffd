"""Ranking the labels most likely to be mistakes. Every suspicion runs from 0 to 1."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pollen_jax.detection.detector import Detector
from pollen_jax.detections import Detections
from pollen_jax.ops.boxes import iou, share_inside
from pollen_jax.ops.neighbours import nearest_others, unit_vectors
from pollen_jax.review.review_set import Edges
from pollen_jax.structures import Box, LabelledImage, LabelledSet, corners

LEAST_SUSPICION = 0.2
MOST_SUSPECTS = 2000
SAME_GRAIN_IOU = 0.3  # a detection that overlaps a label by this much is about that grain
TIGHT_IOU = 0.7


class Suspect(NamedTuple):
    suspicion: float
    image: str
    label: Box | None  # None for a missed grain
    suggested: str
    suggested_box: Edges | None
    reason: str

    @property
    def box(self) -> Edges:
        return self.label[:4] if self.label else self.suggested_box or (0, 0, 0, 0)


def find_suspects(detector: Detector, data: LabelledSet) -> list[Suspect]:
    """The most suspect first, with one reason for each label."""
    suspects = list(_wrong_taxa(detector, data))
    for image, candidates in zip(data.images, detector.candidates(data.images), strict=True):
        suspects += _wrong_boxes(image, detector.calibration.calibrated(candidates.named))
    strongest: dict[tuple[str, Edges], Suspect] = {}
    for suspect in sorted(suspects, key=lambda suspect: -suspect.suspicion):
        if suspect.suspicion >= LEAST_SUSPICION:
            strongest.setdefault((suspect.image, suspect.box), suspect)
    return list(strongest.values())[:MOST_SUSPECTS]


def _wrong_taxa(detector: Detector, data: LabelledSet) -> Iterator[Suspect]:
    """The network may have learnt a wrong label by heart, so the grains that look most like it
    vote too, by their own labels."""
    grains = [(image.name, box) for image in data.images for box in image.grains]
    if not grains:
        return
    probabilities, embeddings, *_ = detector.classify_labelled(data.images)
    taxa = list(dict.fromkeys([*detector.taxa, *data.taxa]))
    labels = np.array([taxa.index(box.taxon) for _, box in grains])
    beliefs = np.pad(probabilities, ((0, 0), (0, len(taxa) - len(detector.taxa))))
    neighbours = nearest_others(unit_vectors(embeddings))
    for (image, box), label, belief, near in zip(grains, labels, beliefs, neighbours, strict=True):
        votes = np.bincount(labels[near], minlength=len(taxa)) / max(len(near), 1)
        belief = (belief + votes) / 2 if label < len(detector.taxa) else votes
        rival = int(np.where(np.arange(len(taxa)) == label, -1, belief).argmax())
        if rival != label and belief[rival] > belief[label] / 2:
            suspicion = float(belief[rival] - belief[label] + 1) / 2
            yield Suspect(suspicion, image, box, taxa[rival], None, "wrong taxon")


def _wrong_boxes(image: LabelledImage, found: Detections) -> Iterator[Suspect]:
    labelled, claimed = corners(image.boxes), set()
    for index in np.argsort(-found.grain_probabilities):
        box, sureness = found.boxes[index], float(found.grain_probabilities[index])
        x1, y1, x2, y2 = box.round(1).tolist()
        overlaps = iou(labelled, box)
        inside = share_inside(box, labelled) > 0.9
        # A box that is far too large overlaps its grain little, but holds it and no other.
        free = [
            n for n in np.flatnonzero((overlaps >= SAME_GRAIN_IOU) | inside) if n not in claimed
        ]
        if free:
            claimed.add(nearest := max(free, key=lambda n: overlaps[n]))
            label = image.boxes[nearest]
            if label.role == "grain" and overlaps[nearest] < TIGHT_IOU:
                suspicion = sureness * (1 - float(overlaps[nearest]))
                yield Suspect(
                    suspicion, image.name, label, label.taxon, (x1, y1, x2, y2), "loose box"
                )
        elif overlaps.max(initial=0) < SAME_GRAIN_IOU and not inside.any():
            yield Suspect(
                sureness, image.name, None, found.likeliest[index], (x1, y1, x2, y2), "missed grain"
            )
    for index, label in enumerate(image.boxes):
        if (
            label.role == "grain"
            and label.taxon in found.taxa
            and not (iou(found.boxes, labelled[index]) > 0.1).any()
        ):
            yield Suspect(0.5, image.name, label, "", None, "no grain seen")
