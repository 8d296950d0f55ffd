"""An endless, seeded stream of training batches.

Batch n depends on the seed and n alone, so resuming needs no saved iterator, and any number of
devices sees the same examples.
"""

import functools
import math
import os
from collections.abc import Iterator

import grain
import jax
import numpy as np

from pollen_jax.config import Config
from pollen_jax.data.images.frames import background_colour, resized
from pollen_jax.data.pipeline.augment import Layout, Scene, augment, window_reach
from pollen_jax.data.pipeline.grain_bank import GrainBank
from pollen_jax.data.pipeline.pasting import Cutout, cutouts, paste
from pollen_jax.structures import IGNORED, Batch, Ints, LabelledImage, LabelledSet, corners

MAX_CROPS_PER_READ = 4
USUAL_VISITS = 4
CUTOUTS_PER_TAXON = 200
CUTOUT_IMAGES = 1000


def training_batches(
    train: LabelledSet, config: Config, process: int = 0, processes: int = 1
) -> "grain.MapDataset[Batch]":
    """Each step's batch or, among several processes, this one's equal part of it."""
    assert config.input.scale, "fit the config to the data first"
    assert config.input.crop
    # Shrinking needs a filter against aliasing, and saves transfer; enlarging is the device's.
    shrink = min(config.input.scale, 1.0)
    enlargement = config.input.scale / shrink
    reach = window_reach(config.input.crop, enlargement, config.augment)
    sizes = np.ceil(np.array([image.size for image in train.images]) * shrink).astype(int)
    width, height = np.minimum(sizes.max(axis=0), reach).tolist()
    pasted = config.augment.paste or 0
    most = max(len(image.boxes) for image in train.images) + pasted
    layout = Layout(config.input.crop, (width, height), enlargement, most)
    label_of = {taxon: 0 if config.has_namer else label for label, taxon in enumerate(train.taxa)}

    # Decoding a camera frame costs as much as learning from a crop, so each serves several.
    crops_in_image = np.median(sizes.prod(axis=1)) * enlargement**2 / math.prod(layout.crop)
    crops_per_read = int(np.clip(crops_in_image // 8, 1, MAX_CROPS_PER_READ))

    @functools.lru_cache(maxsize=8)
    def scene(index: int) -> Scene:
        return _load(train.images[index], shrink, label_of)

    bank: dict[str, list[Cutout]] = {}
    if pasted:
        for index in np.random.default_rng(config.seed).permutation(len(sizes))[:CUTOUT_IMAGES]:
            for box, cutout in cutouts(scene(index)).items():
                pool = bank.setdefault(train.images[index].boxes[box].taxon, [])
                if len(pool) < CUTOUTS_PER_TAXON:
                    pool.append(cutout)
    pools = list(bank.values())
    grains = GrainBank(train, config) if config.has_namer else None

    visits = np.arange(len(train.images)).repeat(_visits(train) if grains else 1).tolist()
    order = grain.MapDataset.source(visits).shuffle(config.seed).repeat()

    def example(position: int, rng: np.random.Generator) -> Batch:
        shown = scene(order[position // crops_per_read])
        if pools:
            chosen = [pools[i] for i in rng.integers(len(pools), size=pasted)]
            shown = paste(shown, [pool[rng.integers(len(pool))] for pool in chosen], rng)
        augmented = augment(shown, layout, config.augment, rng)
        return augmented._replace(grains=grains.draw(rng)) if grains else augmented

    positions = grain.MapDataset.range(config.train.steps * config.train.batch_size)
    examples = positions.random_map(example, seed=config.seed)
    return examples[process::processes].batch(
        config.train.batch_size // processes,
        batch_fn=lambda parts: jax.tree.map(lambda *arrays: np.stack(arrays), *parts),
    )


def prefetched(batches: "grain.MapDataset[Batch]") -> Iterator[Batch]:
    """Made in threads. One keeps up with a CPU; more would only take its cores from the step."""
    threads = 1 if jax.default_backend() == "cpu" else min(8, os.cpu_count() or 1)
    return iter(
        batches.to_iter_dataset(grain.ReadOptions(threads, prefetch_buffer_size=2 * threads))
    )


def _visits(train: LabelledSet) -> Ints:
    """How often the finder sees each image in a pass. A crowded one has more to teach."""
    counts = np.array([len(image.grains) for image in train.images])
    return np.round(USUAL_VISITS * counts / counts.mean()).clip(1, 4 * USUAL_VISITS).astype(int)


def _load(image: LabelledImage, shrink: float, label_of: dict[str, int]) -> Scene:
    pixels, factors = resized(image.picture.read(), shrink)
    labels = [label_of[box.taxon] if box.role == "grain" else IGNORED for box in image.boxes]
    boxes = corners(image.boxes) * factors
    return Scene(pixels, boxes, np.array(labels, np.int32), background_colour(pixels))
