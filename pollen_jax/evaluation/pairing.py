"""Pairing detections with labels by place alone, to see which taxon was taken for which."""

import numpy as np

from pollen_jax.evaluation.precision import MIN_IOU
from pollen_jax.ops.boxes import iou, share_inside
from pollen_jax.structures import Floats, Ints, LabelledImage, corners

UNLABELLED = -1
EXCUSED = -2  # on a box that is neither grain nor background


def pair_up(image: LabelledImage, boxes: Floats, scores: Floats) -> Ints:
    """For each of `boxes` [N, 4], its grain's index in `image.boxes`, UNLABELLED or EXCUSED."""
    labelled = corners(image.boxes)
    free = np.array([box.role == "grain" for box in image.boxes], bool)
    unlearnt = labelled[~free]
    partners = np.full(len(boxes), UNLABELLED)
    for index in np.argsort(-scores, kind="stable"):
        overlaps = iou(labelled, boxes[index]) * free
        if overlaps.max(initial=0) >= MIN_IOU:
            partners[index] = overlaps.argmax()
            free[partners[index]] = False
        elif len(unlearnt) and share_inside(boxes[index], unlearnt).max() >= MIN_IOU:
            partners[index] = EXCUSED
    return partners
