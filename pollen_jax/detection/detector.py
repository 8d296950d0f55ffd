"""A function from images to grains, made of a finder, a namer and a calibration."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, overload

import jax
import numpy as np

from pollen_jax.console import OnceLog, tracked
from pollen_jax.data.fields.pages import require_one_field
from pollen_jax.data.images.frames import ImageFiles
from pollen_jax.data.images.slides import Slide, as_slides
from pollen_jax.detection.calibration import Calibration
from pollen_jax.detection.finder import Finder
from pollen_jax.detection.namers.base import Candidates, Namer, Naming
from pollen_jax.detection.provenance import Provenance
from pollen_jax.detection.results import Result, Source, slide_of
from pollen_jax.detection.scale import ScaleSettings, scale_of
from pollen_jax.detection.slicer import Region
from pollen_jax.detection.taught import USUAL_SCORE, Taught
from pollen_jax.detections import Detections
from pollen_jax.errors import InputError, about
from pollen_jax.ops.boxes import sizes
from pollen_jax.ops.suppression import with_nesting_resolved
from pollen_jax.structures import NO_GRAIN, Floats, LabelledImage, Pixels, corners

ImageLike = str | os.PathLike[str] | Pixels | LabelledImage
# Looks at a whole image and all its grains. It returns them with any warnings.
ImageCheck = Callable[[Region, Detections], Detections]


@dataclass(frozen=True, kw_only=True, eq=False)
class Detector:
    """Call it on an image. `load_detector` makes one.

    It is never changed: another threshold or scale makes a new one, which shares its networks.
    """

    finder: Finder
    namer: Namer
    calibration: Calibration
    scale_settings: ScaleSettings
    provenance: Provenance
    taught: Taught | None = None  # revises the namer's names
    image_checks: tuple[ImageCheck, ...] = ()
    _log: OnceLog = field(default_factory=OnceLog, repr=False)

    @property
    def taxa(self) -> tuple[str, ...]:
        return (self.taught or self.namer).taxa

    @property
    def least_objectness(self) -> float:
        """A box that the finder scores lower is neither counted nor kept."""
        return min(self.calibration.least_objectness, self.finder.settings.less_likely)

    @overload
    def __call__(self, image: ImageLike, scale: float | None = None) -> Result: ...

    @overload
    def __call__(self, image: list[Any], scale: float | None = None) -> list[Result]: ...

    def __call__(self, image: Any, scale: float | None = None) -> Result | list[Result]:
        """Detect, classify and count the grains in one image, or in each of several.

        Args:
            image: The path of an image or a whole slide, uint8 RGB pixels [H, W, 3], or an image
                of `load_data`. Or a list of those.
            scale: The grains' width in pixels over their width in the training images. By
                default it comes from microns a pixel where both are known, and is otherwise 1.

        Returns:
            For each image, one detection for each counted grain, by falling confidence, with boxes
            as x1, y1, x2, y2 in the image's pixels.

        Raises:
            InputError: If an image cannot be read, or its scale is out of range.
        """
        is_one = (
            isinstance(image, str | bytes)
            or hasattr(image, "shape")
            or not isinstance(image, Iterable)
        )
        sources = [_as_source(each) for each in ([image] if is_one else image)]
        scaled, results = self.with_scale(scale), []
        regions = (scaled.region_of(_checked_slide(source)) for source in sources)
        for index, (region, grains) in enumerate(self.search(regions, batched=not is_one)):
            if isinstance(grains, InputError):
                raise grains
            grains, source = self.checked(region, grains.counted()), sources[index]
            self._log.warn(f"An image's count is in doubt. {text}" for text in grains.warnings)
            name = str(source) if isinstance(source, Path) else getattr(source, "name", str(index))
            results.append(Result(**vars(grains), source=source, name=name))
        return results[0] if is_one else results

    def with_scale(
        self,
        scale: float | None = None,
        microns_per_pixel: float | None = None,
        training_microns_per_pixel: float | None = None,
    ) -> Self:
        """With what the user says about the images. None leaves a value as it is."""
        settings = self.scale_settings
        if scale is not None:
            settings = replace(settings, given_scale=scale)
        if microns_per_pixel is not None:
            settings = replace(settings, given_microns=microns_per_pixel)
        if training_microns_per_pixel is not None:
            settings = replace(settings, training_microns=training_microns_per_pixel)
        return replace(self, scale_settings=settings)

    def with_thresholds(self, threshold: float, by_taxon: Mapping[str, float]) -> Self:
        calibration = self.calibration.with_thresholds(threshold, by_taxon)
        if calibration == self.calibration:
            return self
        provenance = replace(self.provenance, validation_applies=False)
        return replace(self, calibration=calibration, provenance=provenance)

    def on(self, device: jax.Device) -> Self:
        """With its networks on `device`."""
        finder = replace(self.finder, weights=jax.device_put(self.finder.weights, device))
        namer = type(self.namer)(replace(self.namer.inputs, finder=finder, device=device))
        return replace(self, finder=finder, namer=namer)

    def region_of(self, slide: Slide, diameter: float | None = None) -> Region:
        """A whole slide, at the scale that `scale_of` gives it."""
        return Region(slide, scale_of(slide, self.scale_settings, diameter))

    def regions_of(self, images: Sequence[LabelledImage]) -> Iterator[Region]:
        for image, slide in zip(images, as_slides(images), strict=True):
            with about(image.name):
                region = self.region_of(slide)
            yield region

    def search(
        self, regions: Iterable[Region], batched: bool = True
    ) -> Iterator[tuple[Region, Detections | InputError]]:
        """Each region in turn, with its grains and its less likely boxes, or with the reason that
        it cannot be read."""
        for region, found in self.finder.search(regions, batched):
            yield region, found if isinstance(found, InputError) else self._grains(region, found)

    def _grains(self, region: Region, found: Detections) -> Detections | InputError:
        found = self.finder.distinct(found)
        try:
            return self.calibration.decided(self.named(region, found.select(self.is_likely(found))))
        except InputError as error:  # Crops come from a finer level of a slide than tiles do.
            return error

    def named(self, region: Region, found: Detections) -> Detections:
        """The finder's boxes, with all that the namer and any examples make of them."""
        naming = self.namer.name(region, found, self.is_likely(found))
        objectness = self.namer.second_look(found.objectness, naming.embeddings)
        if self.finder.tiling.levels > 1:
            objectness = with_nesting_resolved(found.boxes, objectness)
        named = replace(
            found,
            objectness=objectness,
            grain_probabilities=objectness,
            taxa=self.namer.taxa,
            probabilities=naming.probabilities.astype(float),
            embeddings=naming.embeddings,
            distances=naming.distances,
            extras={**found.extras, **naming.extras},
        )
        named = self.taught.revised(named, self.is_likely(found)) if self.taught else named
        return replace(named, labels=named.likeliest)

    def is_likely(self, found: Detections) -> np.ndarray:
        """[N] Whether each box may yet be counted, or kept for the review."""
        return found.grain_probabilities >= self.least_objectness

    def checked(self, region: Region, grains: Detections) -> Detections:
        """All the `grains` of a whole image, with the reasons not to trust their count."""
        known = {*region.slide.warnings, *region.scale.warnings, *grains.warnings}
        grains = replace(grains, warnings=tuple(sorted(known)))
        for check in self.image_checks:
            grains = check(region, grains)
        return grains

    def candidates(self, images: Sequence[LabelledImage]) -> list[Candidates]:
        """For scoring. `calibration.grains` counts the named ones, and `ranked` ranks them all."""
        results = self.finder.search(self.regions_of(images))
        candidates = []
        for region, found in tracked(results, len(images), "Detecting"):
            assert isinstance(found, Detections), "an image in memory cannot fail to be read"
            doubts = (*region.scale.warnings, *found.warnings)
            self._log.warn(f"An image's score is in doubt. {text}" for text in doubts)
            named = self.named(region, self.finder.distinct(found))
            # No score needs the embeddings, which would fill the memory.
            named = replace(named, embeddings=named.embeddings[:, :0].copy())
            candidates.append(Candidates(found, named))
        return candidates

    def ranked(self, candidates: Candidates) -> Detections:
        """For average precision. Of two equally likely grains, the surer box comes first."""
        found = self.namer.hypotheses(candidates, self.calibration)
        looseness = (found.box_sigmas / np.tile(sizes(found.boxes), 2)).mean(axis=1)
        penalty = np.exp(-self.finder.settings.sigma_penalty * looseness)
        return Detections.of(found.boxes, found.scores * penalty, found.labels)

    def classify_labelled(self, images: Sequence[LabelledImage]) -> Naming[Floats]:
        """Name the images' labelled grains in order, whether or not the finder would find them."""
        regions = tracked(self.regions_of(images), len(images), "Describing grains")
        parts = [
            self._classified(region, corners(image.grains))
            for image, region in zip(images, regions, strict=True)
        ]
        return jax.tree.map(lambda *columns: np.concatenate(columns), *parts)

    def _classified(self, region: Region, boxes: Floats) -> Naming[Floats]:
        naming = self.namer.classify(region, boxes)
        if not self.taught:
            return naming
        named = self.named(region, as_found(boxes))
        return naming._replace(probabilities=named.probabilities)


def as_found(boxes: Floats) -> Detections:
    """A person's boxes [N, 4], as if the finder had found them with its usual score for a grain."""
    return Detections.of(boxes, np.full(len(boxes), USUAL_SCORE), [NO_GRAIN] * len(boxes))


def _as_source(image: ImageLike) -> Source:
    if isinstance(image, str | os.PathLike):
        return Path(image)
    if isinstance(image, LabelledImage):
        return image
    pixels = np.asarray(image)
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        raise InputError(
            f"An image must be uint8 [H, W, 3], not {pixels.dtype} {list(pixels.shape)}."
        )
    return np.ascontiguousarray(pixels)


def _checked_slide(source: Source) -> Slide:
    if isinstance(source, Path):
        require_one_field(ImageFiles((source,)))
    return slide_of(source)
