"""The paper's namer: the RetinaNet's own class head, which has scored every taxon already."""

from collections.abc import Sequence

import jax
import numpy as np

from pollen_jax.detection.calibration import Calibration
from pollen_jax.detection.namers.base import Candidates, Namer, Naming
from pollen_jax.detection.slicer import Region
from pollen_jax.detections import Detections
from pollen_jax.ops.boxes import area, iou
from pollen_jax.structures import Floats, Ints


class HeadNamer(Namer):
    default_calibration = Calibration()  # A box is as sure as its best taxon.
    can_be_taught = False

    def name(self, region: Region, found: Detections, is_likely: np.ndarray) -> Naming[Floats]:
        """The taxon probabilities stand in for an embedding."""
        log_sizes = np.log(area(found.boxes) / region.scale.factor**2) / 2
        embeddings = np.column_stack([found.probabilities, log_sizes]).astype(np.float32)
        return Naming(found.probabilities, embeddings, distances=embeddings[:, :0])

    def groups(self, embeddings: Floats) -> Ints:
        return np.zeros(len(embeddings), int)  # Those say too little of how a grain looks.

    def classify(self, region: Region, boxes: Floats) -> Naming[Floats]:
        """For each box, the mean of the anchors that predict it, weighted by overlap and score."""
        finder = self.inputs.finder
        scores = np.zeros((len(boxes), len(self.taxa)))
        embeddings = np.zeros((len(boxes), self.inputs.config.model.width))
        extras = {name: np.zeros(len(boxes)) for name in finder.network.model.class_extras}
        for tile in finder.tiling.tiles(region):
            if (owned := np.flatnonzero(tile.owns(boxes))).size:
                raw = finder.raw_predictions(tile.read(region.slide)[None]).at(0)
                predicted, confidence = tile.to_slide(raw.boxes), raw.scores.max(axis=1) + 1e-3
                for row in owned:
                    weights = iou(predicted, boxes[row]) ** 4 * confidence + 1e-30
                    weights /= weights.sum()
                    scores[row], embeddings[row] = weights @ raw.scores, weights @ raw.embeddings
                    for name, values in extras.items():
                        values[row] = weights @ raw.extras[name]
        return Naming(scores / scores.sum(axis=1, keepdims=True), embeddings, scores[:, :0], extras)

    def hypotheses(self, candidates: Candidates, calibration: Calibration) -> Detections:
        """The finder's own, since its suppression keeps a box for each taxon."""
        return candidates.found

    def name_crops(
        self, boxes: jax.Array, finder_scores: jax.Array, crops: Sequence[jax.Array], scale: float
    ) -> Naming[jax.Array]:
        probabilities = finder_scores / finder_scores.sum(axis=1, keepdims=True)
        return Naming(probabilities, embeddings=boxes[:, :0], distances=boxes[:, :0])
