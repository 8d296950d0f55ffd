"""A trained network as a function from images to grains."""

import itertools
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from pollen_jax.config import Config
from pollen_jax.console import in_threads, log, tracked
from pollen_jax.data.images.frames import ImageFiles
from pollen_jax.data.images.slides import Slide, WholeImage, open_slide
from pollen_jax.errors import InputError
from pollen_jax.inference.calibration import Calibration
from pollen_jax.inference.network import Guesses, Network
from pollen_jax.inference.slicer import Field, Tile, Tiling
from pollen_jax.models.layers import Weights
from pollen_jax.ops.boxes import sizes
from pollen_jax.ops.suppression import suppress
from pollen_jax.runs.folder import Run, RunInfo, Which
from pollen_jax.structures import Detections, Floats, Grains, Ints, LabelledImage, Pixels

BATCH_PIXELS = {"cpu": 1 << 18, "gpu": 1 << 22}
MAX_BATCH = 16
SCALES = (0.1, 30.0)  # beyond them, grains are a blur or a tile is gigabytes


class Candidates(NamedTuple):
    """What suppression within each taxon leaves: one grain may stand under several taxa."""

    guesses: Guesses  # [N, ...], in the slide's pixels
    taxa: Ints  # [N]
    scores: Floats  # [N]

    def at(self, index: Any) -> "Candidates":
        return jax.tree.map(lambda array: array[index], self)

    def ranked(self, taxa: Sequence[str]) -> Detections:
        """For average precision, which rewards second guesses."""
        return Detections.of(self.guesses.boxes, self.scores, np.array(taxa, object)[self.taxa])

    def distinct(self, max_iou: float) -> Guesses:
        """For counting: one guess a grain."""
        return self.guesses.at(suppress(self.guesses.boxes, self.scores, max_iou))


class Detector:
    """Call it on an image. `load_detector` makes one."""

    def __init__(
        self,
        config: Config,
        info: RunInfo,
        weights: Weights,
        calibration: Calibration | None = None,
    ) -> None:
        self.config, self.info, self.taxa = config, info, info.taxa
        self.calibration = calibration or Calibration()
        self.tiling = Tiling(config, info)
        # Always float32, so that a count does not depend on the machine that made it.
        self.network = Network(config, len(self.taxa))
        self.weights = jax.device_put(weights, jax.local_devices()[0])
        self.notes: dict[str, Any] = {}
        self._said: set[str] = set()

    @classmethod
    def from_run(
        cls, path: str | os.PathLike[str], which: Which = "best", views: int | None = None
    ) -> Self:
        run = Run.open(Path(path))
        checkpoint = run.checkpoint(which)
        config = run.config.updated({"detect.views": views}) if views is not None else run.config
        if not (fitted := checkpoint.notes.get("calibration")):
            log.warning(
                f"This checkpoint of {path} was not validated, so its scores are not calibrated."
            )
        calibration = Calibration.model_validate(fitted or {})
        detector = cls(config, run.info, checkpoint.arrays["weights"], calibration)
        detector.notes = {"step": checkpoint.step, **checkpoint.notes}
        return detector

    def __call__(
        self, image: str | os.PathLike[str] | Pixels, scale: float | None = None
    ) -> Grains:
        """The grains in a file or in uint8 [H, W, 3], the surest first.

        `scale` is their width over that in the training files, in pixels.
        """
        if isinstance(image, str | os.PathLike):
            slide = open_slide(ImageFiles((Path(image),)))
        else:
            pixels = np.asarray(image)
            if (
                pixels.dtype != np.uint8
                or pixels.ndim != 3
                or pixels.shape[2] != 3
                or not pixels.size
            ):
                raise InputError(
                    f"An image must be uint8 [H, W, 3], not {pixels.dtype} {list(pixels.shape)}."
                )
            slide = WholeImage(np.ascontiguousarray(pixels))
        ((_, found),) = self.search([Field(slide, self.scale_of(slide, scale))], batched=False)
        if isinstance(found, InputError):
            raise found
        return self.grains(found)

    def scale_of(self, slide: Slide, given: float | None = None) -> float:
        """As given, or by microns a pixel. Never by the image's size, which says nothing sure."""
        trained = self.config.input.microns_per_pixel
        if given is None and trained and slide.microns_per_pixel:
            given = trained / slide.microns_per_pixel
        if given is not None:
            return checked_scale(given)
        known = self.info.image_sizes
        if not any(np.allclose(sorted(slide.size), sorted(size), rtol=0.1) for size in known):
            self._say_once(
                "scale",
                f"An image of {slide.size[0]} × {slide.size[1]} pixels is unlike those of training "
                f"({known[0][0]} × {known[0][1]}). Its grains are taken to be as large as there, "
                f"typically {self.info.grain_size:.0f} pixels wide. Confirm that with --scale 1, "
                "or give their scale.",
            )
        return 1.0

    def grains(self, found: Candidates) -> Grains:
        return self.calibration.grains(
            found.distinct(self.config.detect.suppression_iou), self.taxa
        )

    def search_labelled(
        self, images: Sequence[LabelledImage], scale: float | None = None
    ) -> list[Candidates]:
        slides = in_threads(lambda image: WholeImage(image.picture.read()), images)
        results = self.search(Field(slide, self.scale_of(slide, scale)) for slide in slides)
        found = [result for _, result in tracked(results, len(images), "Detecting")]
        return [result for result in found if not isinstance(result, InputError)]  # none can be

    def search(
        self, fields: Iterable[Field], batched: bool = True
    ) -> Iterator[tuple[Field, Candidates | InputError]]:
        """Each field in turn, with its candidates or the reason that it cannot be read."""
        errors: dict[Field, InputError] = {}

        def pieces() -> Iterator[tuple[Field, Tile, Pixels]]:
            for field in fields:
                for tile in self.tiling.tiles(field):
                    try:
                        yield field, tile, tile.read(field.slide)
                    except InputError as error:
                        errors[field] = error
                        yield field, tile, np.zeros((*tile.canvas[::-1], 3), np.uint8)
                        break

        for field, results in itertools.groupby(self._run(pieces(), batched), lambda pair: pair[0]):
            parts = [found for _, found in results]
            joined = jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)
            if len(parts) > 1:
                iou = self.config.detect.suppression_iou
                joined = joined.at(suppress(joined.guesses.boxes, joined.scores, iou, joined.taxa))
            yield field, errors.pop(field, joined)

    def _run(
        self, pieces: Iterator[tuple[Field, Tile, Pixels]], batched: bool
    ) -> Iterator[tuple[Field, Candidates]]:
        """The device works on one batch while the host reads the next and uses the last."""
        budget = BATCH_PIXELS.get(jax.default_backend(), BATCH_PIXELS["gpu"]) if batched else 0
        running = None
        for canvas, alike in itertools.groupby(pieces, lambda piece: piece[1].canvas):
            size = int(np.clip(budget // math.prod(canvas), 1, MAX_BATCH))
            while batch := list(itertools.islice(alike, size)):
                images = np.stack([batch[n % len(batch)][2] for n in range(size)])
                started = batch, self.network.detect(self.weights, images)
                yield from self._collect(*running) if running else ()
                running = started
        yield from self._collect(*running) if running else ()

    def _collect(
        self, batch: list[tuple[Field, Tile, Pixels]], outputs: Any
    ) -> Iterator[tuple[Field, Candidates]]:
        kept, guesses = jax.device_get(outputs)
        for row, (field, tile, _) in enumerate(batch):
            found = Candidates(guesses, kept.taxa, kept.scores).at((row, kept.scores[row] > 0))
            if len(found.scores) == self.config.detect.max_detections and found.scores[-1] > 0.5:
                self._say_once(
                    "crowded",
                    "An image may hold more grains than detect.max_detections lets through. Raise "
                    "it in the run's config.yaml.",
                )
            boxes = tile.to_slide(found.guesses.boxes)
            moved = found.guesses._replace(boxes=boxes, sigmas=found.guesses.sigmas * tile.factors)
            yield (
                field,
                found._replace(guesses=moved).at(
                    tile.owns(boxes) & (sizes(boxes) > 0.5).all(axis=1)
                ),
            )

    def _say_once(self, topic: str, warning: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            log.warning(warning)


def checked_scale(scale: float) -> float:
    if not SCALES[0] <= scale <= SCALES[1]:
        raise InputError(
            f"A scale of {scale:g} is not between {SCALES[0]:g} and {SCALES[1]:g}. It is the width "
            "of grains in pixels, over their width in the training files."
        )
    return scale
