"""The first part of a detector: the RetinaNet, run over a slide in tiles, which gives boxes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import jax
import numpy as np

from pollen_jax.config import Config, DetectConfig
from pollen_jax.detection import slicer
from pollen_jax.detection.finder_network import FinderNetwork, RawPredictions
from pollen_jax.detection.slicer import Region, Tiling
from pollen_jax.detections import Detections
from pollen_jax.errors import InputError
from pollen_jax.models.layers import Weights
from pollen_jax.models.retinanet import PARTS
from pollen_jax.ops.suppression import suppress, without_fragments
from pollen_jax.structures import Pixels

# A CPU takes one tile at a time. It gains little from more, and a tile's place in a batch would
# change the last digits of its result.
BATCH_PIXELS = {"cpu": 0, "gpu": 1 << 22}


@dataclass(frozen=True, eq=False)
class Finder:
    network: FinderNetwork
    weights: Weights  # on a device
    classes: tuple[str, ...]  # the taxa, or one class for any grain
    tiling: Tiling
    settings: DetectConfig

    @classmethod
    def of(
        cls,
        config: Config,
        taxa: Sequence[str],
        weights: Weights,
        tiling: Tiling,
        device: jax.Device,
    ) -> Self:
        """It runs in float32, so that a count does not depend on the machine that made it."""
        own = {path: weight for path, weight in weights.items() if path.startswith(PARTS)}
        network, classes = FinderNetwork.of(config, taxa), config.finder_classes(taxa)
        return cls(network, jax.device_put(own, device), classes, tiling, config.detect)

    def search(
        self, regions: Iterable[Region], batched: bool = True
    ) -> Iterator[tuple[Region, Detections | InputError]]:
        """Each region in turn, with its boxes or the reason that it cannot be read.

        Boxes are suppressed only within each class, so one grain may have a box under several.
        """
        budget = BATCH_PIXELS.get(jax.default_backend(), BATCH_PIXELS["gpu"]) if batched else 0
        results = slicer.search(regions, self.tiling, self._detect, self.classes, budget)
        for region, found in results:
            if isinstance(found, Detections):
                # Neighbouring tiles both report a grain that lies on their seam.
                _, classes = np.unique(found.labels, return_inverse=True)
                overlap = self.settings.suppression_iou
                found = found.select(suppress(found.boxes, found.scores, overlap, classes))
            yield region, found

    def _detect(self, tiles: Pixels) -> tuple[RawPredictions, jax.Array]:
        most = self.network.max_detections * self.tiling.tiles_in(tiles.shape[1:3])
        return replace(self.network, max_detections=most).detect(self.weights, tiles)

    def distinct(self, found: Detections) -> Detections:
        """One box for each grain, by suppression across classes, the highest score first."""
        found = found.select(suppress(found.boxes, found.scores, self.settings.suppression_iou))
        if not self.settings.drop_fragments:
            return found
        return found.select(without_fragments(found.boxes, found.scores, found.is_cut))

    def distinct_in(
        self, regions: Iterable[Region], batched: bool = True
    ) -> Iterator[tuple[Region, Detections]]:
        """For callers that need no names, and that stop at a region that cannot be read."""
        for region, found in self.search(regions, batched):
            if isinstance(found, InputError):
                raise found
            yield region, self.distinct(found)

    def raw_predictions(self, images: Pixels) -> RawPredictions[np.ndarray]:
        """Every anchor's [B, A], for `images` [B, H, W, 3] that are at the network's own scale."""
        return jax.tree.map(np.asarray, self.network.predict(self.weights, images))
