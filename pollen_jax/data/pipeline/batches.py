"""A run's training batches.

Batch n depends on the seed and n alone, so resuming needs no saved iterator, and any number of
devices and workers sees the same examples.
"""

import math
from dataclasses import replace

import jax
import numpy as np

from pollen_jax.config import Config
from pollen_jax.data.images.frames import background_colour, resized
from pollen_jax.data.pipeline.augment import Layout, augment, window_reach
from pollen_jax.data.pipeline.grain_bank import GrainBank
from pollen_jax.data.pipeline.scenes import Cutout, Scene, cutouts, paste
from pollen_jax.structures import IGNORED, Batch, Ints, LabelledImage, LabelledSet, corners
from pollen_jax.threads import in_threads

MAX_CROPS_PER_READ = 4
USUAL_VISITS = 4
CUTOUTS_PER_TAXON = 200
CUTOUT_IMAGES = 1000
_ORDER, _EXAMPLE = range(2)  # streams of random numbers


class Batches:
    """Each step's batch or, among several processes, this one's equal part of it."""

    def __init__(
        self,
        train: LabelledSet,
        config: Config,
        process: int = 0,
        processes: int = 1,
        grain_size: float = 0,
        pictures: tuple[LabelledImage, ...] = (),
    ) -> None:
        """For other images than those of training, `grain_size` is the training grains' median.

        `pictures` of single grains are further examples for the namer alone.
        """
        assert config.input.scale, "fit the config to the data first"
        assert config.input.crop
        self.images, self.config = train.images, config
        self.places = np.array_split(np.arange(config.train.batch_size), processes)[process]
        # To a finder of one class, every taxon is that class.
        last_class = len(config.finder_classes(train.taxa)) - 1
        self.label_of = {taxon: min(n, last_class) for n, taxon in enumerate(train.taxa)}

        # Shrinking needs a filter against aliasing, and saves transfer; enlarging is the device's.
        self.shrink = min(config.input.scale, 1.0)
        enlargement = config.input.scale / self.shrink
        reach = window_reach(config.input.crop, enlargement, config.augment)
        sizes = np.ceil(np.array([image.size for image in train.images]) * self.shrink).astype(int)
        width, height = np.minimum(sizes.max(axis=0), reach).tolist()
        most = max(len(image.boxes) for image in train.images) + (config.augment.paste or 0)
        self.layout = Layout(config.input.crop, (width, height), enlargement, most)

        # Decoding a camera frame costs as much as learning from a crop, so each serves several.
        crops = np.median(sizes.prod(axis=1)) * enlargement**2 / math.prod(config.input.crop)
        self.crops_per_read = int(np.clip(crops // 8, 1, MAX_CROPS_PER_READ))
        self.pools = self._cutouts_by_taxon() if config.augment.paste else []
        examples = replace(train, images=train.images + pictures)
        self.grains = (
            GrainBank(examples, config, grain_size or train.median_grain_size())
            if config.namer.grains
            else None
        )
        self.visits = np.arange(len(train.images)).repeat(_visits(train) if self.grains else 1)
        self._pass: tuple[int, Ints] = (-1, self.visits)
        self._read: tuple[int, Scene] | None = None

    def __len__(self) -> int:
        return self.config.train.steps

    def __getitem__(self, step: int) -> Batch:
        start = step * self.config.train.batch_size
        examples = [self._example(start + place) for place in self.places.tolist()]
        return jax.tree.map(lambda *arrays: np.stack(arrays), *examples)

    def _example(self, position: int) -> Batch:
        rng = np.random.default_rng([self.config.seed, _EXAMPLE, position])
        index = self._image_at(position // self.crops_per_read)
        if not self._read or self._read[0] != index:
            self._read = index, self._scene(index)
        scene = self._read[1]
        if self.pools:
            taxa = rng.integers(len(self.pools), size=self.config.augment.paste or 0)
            pools = [self.pools[taxon] for taxon in taxa]
            scene = paste(scene, [pool[rng.integers(len(pool))] for pool in pools], rng)
        example = augment(scene, self.layout, self.config.augment, rng)
        return example._replace(grains=self.grains.draw(rng)) if self.grains else example

    def _image_at(self, visit: int) -> int:
        number, place = divmod(visit, len(self.visits))
        if self._pass[0] != number:
            rng = np.random.default_rng([self.config.seed, _ORDER, number])
            self._pass = number, rng.permutation(self.visits)
        return int(self._pass[1][place])

    def _scene(self, index: int) -> Scene:
        image = self.images[index]
        pixels, factors = resized(image.picture.read(), self.shrink)
        labels = [self.label_of[b.taxon] if b.role == "grain" else IGNORED for b in image.boxes]
        boxes = corners(image.boxes) * factors
        return Scene(pixels, boxes, np.array(labels, np.int32), background_colour(pixels))

    def _cutouts_by_taxon(self) -> list[list[Cutout]]:
        order = np.random.default_rng(self.config.seed).permutation(len(self.images))
        chosen, bank = order[:CUTOUT_IMAGES].tolist(), dict[str, list[Cutout]]()
        for index, scene in zip(chosen, in_threads(self._scene, chosen), strict=True):
            for box, cutout in cutouts(scene).items():
                pool = bank.setdefault(self.images[index].boxes[box].taxon, [])
                if len(pool) < CUTOUTS_PER_TAXON:
                    pool.append(cutout)
        return list(bank.values())


def _visits(train: LabelledSet) -> Ints:
    """How often the finder sees each image in a pass. A crowded one has more to teach."""
    counts = np.array([len(image.grains) for image in train.images])
    return np.round(USUAL_VISITS * counts / counts.mean()).clip(1, 4 * USUAL_VISITS).astype(int)
