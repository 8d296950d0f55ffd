"""What the network makes of each labelled grain, whether or not it would have found it."""

from collections.abc import Sequence

import jax
import numpy as np

from pollen_jax.console import tracked
from pollen_jax.data.images.slides import as_slides
from pollen_jax.detection.detector import Detector
from pollen_jax.detection.slicer import Field
from pollen_jax.ops.boxes import iou
from pollen_jax.structures import Floats, LabelledImage, corners


def opinions_at_labels(
    detector: Detector, images: Sequence[LabelledImage], scale: float | None
) -> tuple[Floats, Floats]:
    """Scores [N, K] and features [N, D], with a row for each of the images' grains in order."""
    parts = []
    slides = tracked(as_slides(images), len(images), "Describing grains")
    for image, slide in zip(images, slides, strict=True):
        field, boxes = detector.field_of(slide, scale), corners(image.grains)
        if len(boxes) and detector.namer:
            parts.append(detector.namer.opinions(slide, boxes, field.scale))
        elif len(boxes):
            parts.append(_from_anchors(detector, field, boxes))
    scores, features = zip(*parts, strict=True)
    return np.concatenate(scores), np.concatenate(features)


def _from_anchors(detector: Detector, field: Field, boxes: Floats) -> tuple[Floats, Floats]:
    """For each box, the mean of the anchors that see its grain."""
    rows = {}
    for tile in detector.tiling.tiles(field):
        if (owned := np.flatnonzero(tile.owns(boxes))).size:
            pixels = tile.read(field.slide)[None]
            seen = jax.device_get(detector.finder.guess(detector.weights, pixels)).at(0)
            predicted, sureness = tile.to_slide(seen.boxes), seen.scores.max(axis=1) + 1e-3
            for index in owned.tolist():
                weights = iou(predicted, boxes[index]) ** 4 * sureness + 1e-30
                rows[index] = [weights @ a / weights.sum() for a in (seen.scores, seen.features)]
    scores, features = zip(*(rows[index] for index in range(len(boxes))), strict=True)
    return np.stack(scores), np.stack(features)
