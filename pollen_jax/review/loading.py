"""Loading a folder of predictions as a review set."""

import functools
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pollen_jax.counting.detection_files import read_table
from pollen_jax.counting.predictions import LIKENESS, ImageRecord, Predictions
from pollen_jax.data.images.frames import ImageFiles
from pollen_jax.data.images.slides import Slide, open_slide
from pollen_jax.errors import InputError
from pollen_jax.files import sampled_digest
from pollen_jax.review.review_set import Item, ReviewImage, ReviewSet


class LoadedPredictions(NamedTuple):
    predictions: Predictions
    images: list[ImageRecord]  # those that could be read
    review_set: ReviewSet
    likeness: np.ndarray | None  # int8 [items, D], if the model gives features


def load_predictions(folder: Path) -> LoadedPredictions:
    predictions = Predictions.read(folder)
    images = [
        _relocated(image, predictions, folder) for image in predictions.images if not image.problem
    ]
    items = _read_items(folder / "detections.csv", {image.name: image.grains for image in images})
    review_set = ReviewSet(list(map(_review_image, images)), items)
    return LoadedPredictions(
        predictions, images, review_set, _read_likeness(folder / LIKENESS, len(items))
    )


def _review_image(image: ImageRecord) -> ReviewImage:
    return ReviewImage(
        image.name,
        image.digest,
        image.size,
        image.region,
        functools.partial(reopened, image),
        max(image.planes, len(image.files)),
        image.warnings,
        image.microns_per_pixel,
    )


def _read_likeness(path: Path, grains: int) -> np.ndarray | None:
    """The grains' embeddings. They only order the cards, so a review can do without them."""
    try:
        likeness = np.load(path)
    except (OSError, ValueError, EOFError):
        return None
    return likeness if likeness.shape[:-1] == (grains,) and likeness.dtype == np.int8 else None


def _relocated(image: ImageRecord, predictions: Predictions, folder: Path) -> ImageRecord:
    """An image that is gone may have been moved along with the predictions."""
    if image.image_files.paths[0].exists():
        return image
    moved = [str(folder / os.path.relpath(file, predictions.folder)) for file in image.files]
    return image.model_copy(update={"files": moved})


def reopened(image: ImageRecord, plane: int | None = None) -> Slide:
    return open_slide(unchanged_files(image), plane)


def unchanged_files(image: ImageRecord) -> ImageFiles:
    files = image.image_files
    if files.size() != image.size or (image.digest and image.digest != sampled_digest(files.paths)):
        raise InputError(f"{image.name} has changed since `predict`.")
    return files


def _read_items(path: Path, images: dict[str, int]) -> list[Item]:
    """`images` has the number of grains that each was counted with."""
    table = read_table(path, images)
    found = table.detections
    rows = zip(
        table.images,
        map(tuple, found.boxes.tolist()),
        found.labels,
        found.scores.tolist(),
        table.suggestions,
        table.groups,
        strict=True,
    )
    return [Item(*row) for row in rows]
