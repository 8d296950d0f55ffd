"""Reading a labelled set, and cutting its grains out."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from pollen_jax.data.opening import open_data
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.structures import LabelledImage, LabelledSet


def labelled_set(folder: Path) -> LabelledSet:
    with open_data(folder, DataOptions(), Problems()) as data:
        return data


def write_pictures(images: Sequence[LabelledImage], folder: Path) -> None:
    """Each grain, cut along its box, in its taxon's folder."""
    for number, image in enumerate(images):
        field = Image.fromarray(image.picture.read())
        for index, box in enumerate(image.grains):
            (folder / box.taxon).mkdir(parents=True, exist_ok=True)
            field.crop(box[:4]).save(folder / box.taxon / f"{number}-{index}.png")
