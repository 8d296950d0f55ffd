"""A trained run as a function from images to grains."""

import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np

from pollen_jax.config import Config
from pollen_jax.console import log, tracked
from pollen_jax.data.images.frames import ImageFiles
from pollen_jax.data.images.slides import Slide, WholeImage, as_slides, open_slide
from pollen_jax.detection import slicer
from pollen_jax.detection.appearance import differences, too_many_strange
from pollen_jax.detection.calibration import Calibration, tempered
from pollen_jax.detection.finder import Finder
from pollen_jax.detection.grouping import look_alike_groups
from pollen_jax.detection.namer import Namer
from pollen_jax.detection.slicer import Field, Tiling
from pollen_jax.detection.strangeness import KNOWN
from pollen_jax.errors import InputError
from pollen_jax.models.layers import Weights
from pollen_jax.models.namer import NAMER
from pollen_jax.ops.boxes import sizes
from pollen_jax.ops.suppression import suppress, without_fragments
from pollen_jax.runs.doubts import doubts_about
from pollen_jax.runs.folder import Run, RunInfo, Which
from pollen_jax.structures import Detections, Floats, Grains, Guesses, Ints, LabelledImage, Pixels

BATCH_PIXELS = {"cpu": 1 << 18, "gpu": 1 << 22}
SCALES = (0.1, 30.0)  # Below them grains are a blur, and above them a tile takes gigabytes.


class Detector:
    """Call it on an image. `load_detector` makes one."""

    def __init__(
        self,
        config: Config,
        info: RunInfo,
        weights: Weights,
        calibration: Calibration | None = None,
        vit: Weights | None = None,
        device: jax.Device | None = None,
    ) -> None:
        device = device or jax.local_devices()[0]
        self.config, self.info, self.taxa = config, info, info.taxa
        self.calibration = calibration or Calibration.unfitted(config.has_namer)
        self.tiling = Tiling(config, info)
        # Always float32, so that a count does not depend on the machine that made it.
        self.finder = Finder(config, len(self.taxa))
        self.namer = Namer(config, info, weights, vit, device) if config.has_namer else None
        finders = {path: w for path, w in weights.items() if not path.startswith((NAMER, KNOWN))}
        self.weights = jax.device_put(finders, device)
        self.source = ""  # the path of its run
        self.notes: dict[str, Any] = {}  # the checkpoint's
        self.doubts: list[str] = []  # reasons not to trust any count of this model
        self._logged: set[str] = set()

    @classmethod
    def from_run(
        cls, path: str | os.PathLike[str], which: Which = "best", views: int | None = None
    ) -> Self:
        run = Run.open(Path(path))
        checkpoint, config = run.checkpoint(which), run.config
        if views is not None:
            config = config.updated({"detect.views": views, "namer.views": views})
        fitted = checkpoint.notes.get("calibration")
        calibration = Calibration.model_validate(fitted) if fitted else None
        detector = cls(config, run.info, checkpoint.arrays["weights"], calibration, run.vit())
        detector.source = str(run.path.resolve())
        detector.notes = {"step": checkpoint.step, **checkpoint.notes}
        detector.doubts = doubts_about(run, checkpoint)
        detector.log_once(detector.doubts)
        return detector

    def __call__(
        self, image: str | os.PathLike[str] | Pixels, scale: float | None = None
    ) -> Grains:
        """Detect, classify and count the grains in one image.

        Args:
            image: The path of an image or a whole slide, or uint8 RGB pixels [H, W, 3].
            scale: The grains' width in pixels over their width in the training images. By
                default it comes from microns a pixel where both are known, and is otherwise 1.

        Returns:
            One detection for each counted grain, by falling confidence, with boxes as x1, y1,
            x2, y2 in the image's pixels.

        Raises:
            InputError: If the image cannot be read, or the scale is out of range.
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
        field = self.field_of(slide, scale)
        ((_, guesses),) = self.search([field], batched=False)
        if isinstance(guesses, InputError):
            raise guesses
        found = self.with_warnings(field, self.grains(guesses))
        self.log_once(f"An image's count is in doubt. {text}" for text in found.warnings)
        return found

    def field_of(self, slide: Slide, scale: float | None = None) -> Field:
        """A whole slide, at the scale given or at that of its microns a pixel.

        An image's size in pixels says nothing sure about its scale, so it only draws a warning.
        """
        trained = self.config.input.microns_per_pixel
        if scale is None and trained and slide.microns_per_pixel:
            scale = trained / slide.microns_per_pixel
        field = Field(slide, 1.0 if scale is None else checked_scale(scale))
        field.warnings.update(slide.warnings)
        known = self.info.image_sizes
        if scale is None and self.info.labels_from == "pictures":
            field.warnings.add(
                "Its grains are taken to be as large as those in the pictures of training, about "
                f"{self.info.grain_size:.0f} pixels wide. Confirm that with --scale 1, or give "
                "their scale."
            )
        elif scale is None and not any(
            np.allclose(sorted(slide.size), sorted(size), rtol=0.1) for size in known
        ):
            field.warnings.add(
                f"Its size is unlike that of training ({known[0][0]} × {known[0][1]} pixels), and "
                f"its grains are taken to be as large as there, about {self.info.grain_size:.0f} "
                "pixels wide. Confirm that with --scale 1, or give their scale."
            )
        return field

    def search(
        self, fields: Iterable[Field], batched: bool = True, with_unlikely: bool = False
    ) -> Iterator[tuple[Field, Guesses | InputError]]:
        """Each field in turn, with its guesses or the reason that it cannot be read.

        Only `with_unlikely` does the namer spend time on boxes that score too little to count.
        """
        budget = BATCH_PIXELS.get(jax.default_backend(), BATCH_PIXELS["gpu"]) if batched else 0
        detect = functools.partial(self.finder.detect, self.weights)
        overlap = self.config.detect.suppression_iou
        for field, found in slicer.search(fields, self.tiling, detect, budget):
            if isinstance(found, Guesses):
                # Neighbouring tiles both report a grain that lies on their seam.
                found = found.at(suppress(found.boxes, found.class_scores, overlap, found.classes))
                found = self._named(field, found, with_unlikely)
            yield field, found

    def _named(self, field: Field, found: Guesses, with_unlikely: bool) -> Guesses | InputError:
        if not self.namer:
            return found._replace(features=found.features[:, :0])
        least, found = self.calibration.least_finder_score, self.distinct(found)
        if not with_unlikely:
            found = found.at(found.class_scores >= least)
        try:
            return self.namer.named(field.slide, found, field.scale, least)
        except InputError as error:  # Crops come from a finer level of a slide than tiles do.
            return error

    def search_labelled(
        self, images: Sequence[LabelledImage], scale: float | None = None
    ) -> list[Guesses]:
        """With the unlikely boxes, which average precision needs."""
        fields = (self.field_of(slide, scale) for slide in as_slides(images))
        results = self.search(fields, with_unlikely=True)
        guesses = []
        for field, found in tracked(results, len(images), "Detecting"):
            assert isinstance(found, Guesses), "an image that is in memory cannot fail to be read"
            self.log_once(f"An image's score is in doubt. {text}" for text in field.warnings)
            guesses.append(found)
        return guesses

    def ranked(self, found: Guesses) -> Detections:
        """For average precision, which rewards second guesses at a grain's taxon.

        Of two equally likely grains, the one whose box is surer comes first.
        """
        rows, taxa, scores = np.arange(len(found.boxes)), found.classes, found.scores
        if self.namer:
            is_grain = scores.sum(axis=1, keepdims=True)
            scores = is_grain * tempered(scores, self.calibration.temperature)
            rows, taxa = np.nonzero(scores > self.config.detect.min_score**2)
        names = np.array(self.taxa, object)[taxa]
        looseness = (found.sigmas / np.tile(sizes(found.boxes), 2)).mean(axis=1)
        scores = scores * np.exp(-self.config.detect.sigma_penalty * looseness)[:, None]
        return Detections.of(found.boxes[rows], scores[rows, taxa], names)

    def distinct(self, found: Guesses) -> Guesses:
        """For counting: one guess a grain."""
        scores = found.scores.sum(axis=1) if self.namer else found.class_scores
        return found.at(self.one_a_grain(found.boxes, scores, found.is_cut))

    def one_a_grain(self, boxes: Floats, scores: Floats, is_cut: np.ndarray) -> Ints:
        """The indices that non-maximum suppression across taxa keeps, highest score first."""
        kept = suppress(boxes, scores, self.config.detect.suppression_iou)
        if self.config.detect.drop_fragments:
            kept = kept[without_fragments(boxes[kept], scores[kept], is_cut[kept])]
        return kept

    def grains(self, found: Guesses) -> Grains:
        return self.calibration.grains(self.distinct(found), self.taxa)

    def groups(self, features: Floats) -> Ints:
        """For the `features` [N, D] of all indeterminate grains of a job."""
        return look_alike_groups(features)

    def with_warnings(self, field: Field, found: Grains) -> Grains:
        """`found` are all the grains of `field`."""
        warnings = [*sorted({*field.warnings, *found.warnings}), *too_many_strange(found)]
        if usual := self.info.appearance:
            region = field.region or (0, 0, *field.slide.size)
            warnings += differences(usual, field.slide, region, field.scale, found)
        return replace(found, warnings=tuple(warnings))

    def log_once(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            if warning not in self._logged:
                self._logged.add(warning)
                log.warning(warning)


def checked_scale(scale: float) -> float:
    if not SCALES[0] <= scale <= SCALES[1]:
        raise InputError(
            f"A scale of {scale:g} is not between {SCALES[0]:g} and {SCALES[1]:g}. It is the width "
            "of grains in pixels, over their width in the training files."
        )
    return scale
