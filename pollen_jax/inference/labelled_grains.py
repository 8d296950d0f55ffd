"""What the network makes of each labelled grain, whether or not it would have found it."""

from collections.abc import Sequence

import jax
import numpy as np

from pollen_jax.console import in_threads, tracked
from pollen_jax.data.images.slides import WholeImage
from pollen_jax.inference.detector import Detector
from pollen_jax.inference.network import Guesses
from pollen_jax.inference.slicer import Field
from pollen_jax.ops.boxes import iou
from pollen_jax.structures import LabelledImage, corners


def guesses_at_labels(
    detector: Detector, images: Sequence[LabelledImage], scale: float | None
) -> Guesses:
    """One row for each of the images' grains, in order: the mean of the anchors that see it."""
    rows: list[Guesses] = []
    slides = in_threads(lambda image: WholeImage(image.picture.read()), images)
    for image, slide in zip(images, tracked(slides, len(images), "Describing grains"), strict=True):
        boxes, own = corners(image.grains), {}
        for tile in detector.tiling.tiles(Field(slide, detector.scale_of(slide, scale))):
            if (owned := np.flatnonzero(tile.owns(boxes))).size:
                seen = jax.device_get(
                    detector.network.guess(detector.weights, tile.read(slide)[None])
                ).at(0)
                seen = seen._replace(
                    boxes=tile.to_slide(seen.boxes), sigmas=seen.sigmas * tile.factors
                )
                for index in owned.tolist():
                    weights = (
                        iou(seen.boxes, boxes[index]) ** 4 * (seen.scores.max(axis=1) + 1e-3)
                        + 1e-30
                    )
                    own[index] = Guesses(*(weights @ array / weights.sum() for array in seen))
        rows += [own[index] for index in range(len(boxes))]
    return Guesses(*map(np.stack, zip(*rows, strict=True)))
