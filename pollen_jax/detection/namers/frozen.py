"""The namer of `find`, which knows no taxon, and only says which grains look alike."""

import jax
import numpy as np

from pollen_jax.detection.embedding import frozen_features
from pollen_jax.detection.grouping import groups_without_taxa
from pollen_jax.detection.namers.base import Namer, NamerInputs, Naming
from pollen_jax.detection.slicer import Region
from pollen_jax.ops.boxes import area
from pollen_jax.structures import Floats, Ints


class FrozenNamer(Namer):
    """An embedding is the frozen ViT's features, and then the box's log size."""

    def __init__(self, inputs: NamerInputs) -> None:
        super().__init__(inputs)
        self.vit = jax.device_put(inputs.vit, inputs.device)

    def classify(self, region: Region, boxes: Floats) -> Naming[Floats]:
        features, log_sizes = (
            frozen_features(self.vit, region.slide, boxes),
            np.log(area(boxes)) / 2,
        )
        embeddings = np.column_stack([features, log_sizes]).astype(np.float32)
        return Naming(np.ones((len(boxes), 1)), embeddings, distances=embeddings[:, :0])

    def groups(self, embeddings: Floats) -> Ints:
        return groups_without_taxa(embeddings)
