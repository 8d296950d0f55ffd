"""Make the weights that `find` uses: compose tiles, train on them, and pack the result.

It needs scikit-image, for its photographs. docs/finding.md says what the two data sets are.
"""

import argparse
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image
from scenes import Material

from pollen_jax import cli, machine
from pollen_jax.data.composing.sprites import Sprite, cut_out
from pollen_jax.data.images.frames import ImageFiles
from pollen_jax.data.labels.writer import write_set
from pollen_jax.data.opening import open_data
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.detection.general_finder import WEIGHTS
from pollen_jax.ops.boxes import intersection
from pollen_jax.runs.folder import Run
from pollen_jax.runs.packed import pack
from pollen_jax.structures import INDETERMINATE, LabelledImage, LabelledSet, corners

TRAINING_TILES, VALIDATION_TILES = 12_000, 300
# Each is CC0 or in the public domain.
PHOTOGRAPHS = (
    "astronaut",
    "brick",
    "camera",
    "chelsea",
    "coffee",
    "grass",
    "gravel",
    "rocket",
    "text",
)


def training_images(path: Path) -> tuple[LabelledImage, ...]:
    with open_data(path, DataOptions(), Problems()) as data:
        return data.part("train").images


def whole_grains(images: tuple[LabelledImage, ...]) -> list[list[Sprite]]:
    """By taxon, those that touch neither another nor the image's edge."""
    by_taxon: dict[str, list[Sprite]] = {}
    for image in images:
        pixels, boxes = image.picture.read(), corners(image.boxes)
        for box, edges in zip(image.boxes, boxes, strict=True):
            is_inside = edges.min() > 1 and (edges[2:] < np.subtract(image.size, 1)).all()
            if is_inside and np.count_nonzero(intersection(boxes, edges)) == 1:
                by_taxon.setdefault(box.taxon, []).append(cut_out(pixels, edges)[0])
    return list(by_taxon.values())


def gather(grains23: Path, maize: Path) -> Material:
    photographs = [Image.fromarray(getattr(skimage.data, name)()) for name in PHOTOGRAPHS]
    return Material(
        whole_grains(training_images(grains23)),
        [image for image in training_images(maize) if image.grains],
        [np.asarray(photograph.convert("RGB")) for photograph in photographs],
    )


def write_tiles(material: Material, work: Path) -> None:
    (work / "drawn").mkdir(parents=True, exist_ok=True)
    images = []
    for number in range(TRAINING_TILES + VALIDATION_TILES):
        rng, path = np.random.default_rng(number), work / "drawn" / f"{number:05d}.jpg"
        pixels, boxes = material.tile(rng)
        Image.fromarray(pixels).save(path, quality=int(rng.integers(75, 98)))
        split = "train" if number < TRAINING_TILES else "val"
        images.append(
            LabelledImage(path.name, ImageFiles((path,)), tuple(boxes), split, pixels.shape[1::-1])
        )
    write_set(LabelledSet(tuple(images), (INDETERMINATE,)), "coco", work / "tiles")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for folder in ("grains23", "maize", "work"):
        parser.add_argument(folder, type=Path)
    parser.add_argument("overrides", nargs="*")
    given = parser.parse_args()
    machine.reuse_freed_memory()
    tiles, run = given.work / "tiles", given.work / "run"
    if not (tiles / "splits.csv").exists():
        write_tiles(gather(given.grains23, given.maize), given.work)
    recipe = Path(__file__).with_name("recipe.yaml")
    command = ["train", recipe, "--data", tiles, "--out", run, *given.overrides]
    if status := cli.run([str(part) for part in command]):
        raise SystemExit(status)
    pack(Run.open(run), WEIGHTS)
