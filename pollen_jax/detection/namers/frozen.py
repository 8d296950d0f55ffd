"""The general finder's namer. It knows no taxon, only what is a grain and which look alike."""

from collections.abc import Sequence

import jax
import numpy as np

from pollen_jax.detection.embedding import VIT_REACH, frozen_features
from pollen_jax.detection.grouping import groups_without_taxa
from pollen_jax.detection.namers.base import CropShape, Namer, NamerInputs, Naming
from pollen_jax.detection.second_look import SPREAD, SecondLook
from pollen_jax.detection.slicer import Region
from pollen_jax.models.vit import image_side, vit_features
from pollen_jax.ops.boxes import area
from pollen_jax.structures import Array, Floats, Ints


class FrozenNamer(Namer):
    """An embedding is the frozen ViT's features, and then the box's log size."""

    uses_frozen_features = True

    def __init__(self, inputs: NamerInputs) -> None:
        super().__init__(inputs)
        self.vit = jax.device_put(inputs.vit, inputs.device)

    def classify(self, region: Region, boxes: Floats) -> Naming[Floats]:
        scale = 1 if self.inputs.sizes_in_pixels else region.scale.factor
        return self._naming(frozen_features(self.vit, region.slide, boxes), boxes, scale)

    def second_look(self, objectness: Array, embeddings: Array) -> Array:
        look = SecondLook.stored(self.statistics)
        return look(objectness, embeddings[:, :-1]) if look else objectness

    def groups(self, embeddings: Floats) -> Ints:
        return groups_without_taxa(embeddings)

    @property
    def crop_shapes(self) -> tuple[CropShape, ...]:
        return (CropShape(VIT_REACH, image_side(self.vit)),)

    def name_crops(
        self, boxes: jax.Array, finder_scores: jax.Array, crops: Sequence[jax.Array], scale: float
    ) -> Naming[jax.Array]:
        return self._naming(vit_features(self.vit, crops[0]), boxes, scale)

    def _naming(self, features: Array, boxes: Array, scale: float) -> Naming[Array]:
        xp = features.__array_namespace__()
        log_sizes = xp.log(area(boxes) / scale**2).astype(np.float32)[:, None] / 2
        embeddings = xp.concatenate([features / SPREAD, log_sizes], axis=1)
        evenly = xp.full((len(boxes), len(self.taxa)), 1 / max(1, len(self.taxa)))
        return Naming(evenly, embeddings, embeddings[:, :0])
