"""Make the weights that `find` uses: compose tiles, train on them, and pack the result.

It needs scikit-image, for its photographs. docs/finding.md says what DATA must hold.
"""

import argparse
import multiprocessing
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from scenes import Material
from sources import gather, photographs

from pollen_jax import machine
from pollen_jax.config import load_config
from pollen_jax.data.checks import checked
from pollen_jax.data.images.frames import ImageFiles
from pollen_jax.data.problems import Problems
from pollen_jax.detection.general_finder import WEIGHTS
from pollen_jax.runs.packed import pack
from pollen_jax.structures import INDETERMINATE, Box, LabelledImage, LabelledSet
from pollen_jax.workflows.train import train_on

TRAINING_TILES, VALIDATION_TILES = 80_000, 300


def written_tile(number: int) -> LabelledImage:
    rng, path = np.random.default_rng(number), given.work / "tiles" / f"{number:05d}.jpg"
    pixels, grains, ignored = material.tile(rng)
    Image.fromarray(pixels).save(path, quality=int(rng.integers(75, 98)))
    boxes = [Box(*box, INDETERMINATE) for box in grains.tolist()]
    boxes += [Box(*box, INDETERMINATE, "crowd") for box in ignored.tolist()]
    split = "train" if number < TRAINING_TILES else "val"
    return LabelledImage(path.name, ImageFiles((path,)), tuple(boxes), split, pixels.shape[1::-1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("overrides", nargs="*")
    given = parser.parse_args()
    machine.reuse_freed_memory()
    cv2.setNumThreads(0)  # Its threads would not survive the fork.
    material = Material(list(gather(given.data).values()), photographs())
    (given.work / "tiles").mkdir(parents=True, exist_ok=True)
    with multiprocessing.get_context("fork").Pool() as pool:
        images = pool.map(written_tile, range(TRAINING_TILES + VALIDATION_TILES), chunksize=100)
    tiles = checked(LabelledSet(tuple(images), (INDETERMINATE,)), Problems())
    config = load_config(Path(__file__).with_name("recipe.yaml"), given.overrides)
    pack(train_on(config, tiles, given.work / "run"), WEIGHTS)
