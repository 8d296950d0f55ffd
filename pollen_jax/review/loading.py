"""Loading a folder of predictions as a review set."""

import functools
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pollen_jax.counting.detection_files import StoredTable, read_table
from pollen_jax.counting.predictions import (
    EMBEDDINGS,
    LESS_LIKELY,
    LIKENESS,
    ImageRecord,
    Predictions,
)
from pollen_jax.data.images.frames import ImageFiles
from pollen_jax.data.images.slides import Slide, open_slide
from pollen_jax.detection.grouping import LIKENESS_COMPONENTS, principal_components, to_likeness
from pollen_jax.detections import Detections
from pollen_jax.errors import InputError
from pollen_jax.files import sampled_digest
from pollen_jax.review.review_set import Item, ReviewImage, ReviewSet
from pollen_jax.structures import Floats

COMPONENTS = 96  # of the embeddings. More teach nothing more, and make each answer slower.


@dataclass(eq=False)
class LoadedPredictions:
    folder: Path
    predictions: Predictions
    images: list[ImageRecord]  # those that could be read
    review_set: ReviewSet  # the counted grains, and then the less likely boxes
    detections: Detections  # a row for each of its items

    @functools.cached_property
    def stored_embeddings(self) -> Floats | None:
        """[items, D], as the namer gave them. Earlier releases kept none."""
        if not (self.predictions.has_embeddings and len(self.detections)):
            return None
        path = self.folder / EMBEDDINGS
        try:
            stored = np.load(path, mmap_mode="r")
            if stored.shape[:-1] != (len(self.detections),) or not stored.shape[1]:
                raise ValueError("it belongs to another count")
            if not np.isfinite(stored[:, -1]).all():
                raise ValueError("it holds what is no number")
        except (OSError, ValueError, EOFError) as error:
            raise InputError(
                f"{path} is missing or damaged ({error}). Copy the whole folder, or count again."
            ) from error
        return stored

    @functools.cached_property
    def embeddings(self) -> Floats | None:
        """[items, COMPONENTS + 1], centred, with the log size last."""
        if (stored := self.stored_embeddings) is None:
            return None
        sizes = stored[:, -1:].astype(np.float32)
        return np.hstack([principal_components(stored[:, :-1], COMPONENTS), sizes - sizes.mean()])

    @functools.cached_property
    def likeness(self) -> np.ndarray | None:
        """int8 [items, D]. It only orders the cards, so a review can do without it."""
        if self.embeddings is not None:
            return to_likeness(self.embeddings[:, :-1][:, :LIKENESS_COMPONENTS])
        try:
            stored = np.load(self.folder / LIKENESS)
        except (OSError, ValueError, EOFError):
            return None
        fits = stored.shape[:-1] == (len(self.detections),) and stored.dtype == np.int8
        return stored if fits else None


def load_predictions(folder: Path) -> LoadedPredictions:
    predictions = Predictions.read(folder)
    images = [
        _relocated(image, predictions, folder) for image in predictions.images if not image.problem
    ]
    taxa, others = predictions.taxa, {image.name: image.less_likely for image in images}
    tables = [read_table(folder / "detections.csv", {i.name: i.grains for i in images}, taxa)]
    if any(others.values()):
        tables.append(read_table(folder / LESS_LIKELY, others, taxa, are_grains=False))
    items = [item for table in tables for item in _items_of(table)]
    review_set = ReviewSet(list(map(_review_image, images)), items)
    found = Detections.concatenated([table.detections for table in tables])
    return LoadedPredictions(folder, predictions, images, review_set, found)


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
        image.grid,
        image.unboxed,
    )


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


def _items_of(table: StoredTable) -> list[Item]:
    found = table.detections
    rows = zip(
        table.images,
        map(tuple, found.boxes.tolist()),
        [label or None for label in found.labels],
        found.scores.tolist(),
        table.suggestions,
        table.groups,
        strict=True,
    )
    return [Item(*row) for row in rows]
