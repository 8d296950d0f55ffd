"""The `find` command."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from pollen_jax.console import tracked
from pollen_jax.counting.count import count
from pollen_jax.counting.options import FindOptions
from pollen_jax.counting.predictions import Predictions
from pollen_jax.data.fields.survey import survey
from pollen_jax.data.images.frames import ImageFiles
from pollen_jax.data.images.slides import Slide, open_slide
from pollen_jax.detection.detector import Detector
from pollen_jax.detection.diameters import SizeEstimate, estimate_sizes, usual_diameter
from pollen_jax.detection.general_finder import general_detector
from pollen_jax.detection.scale import checked_diameter, pixel_size_of, why_not_pollen
from pollen_jax.detection.slicer import Region
from pollen_jax.errors import InputError, about
from pollen_jax.threads import in_threads, one_blas_thread

SAMPLED_IMAGES = 12  # of each folder
GUESSED_MICRONS, GUESSED_PIXELS, LEAST_GUESS = 30, 100, 16  # a grain's width, where none is seen
NONE_SEEN = (
    "No grain was clear enough to estimate a diameter from, so one was guessed. If the image "
    "holds pollen, give --diameter."
)


def find(
    paths: Sequence[Path], out: Path, options: FindOptions, views: int | None = None
) -> Predictions:
    """An unreadable image does not stop the rest: its record in the result has a `problem`."""
    given = None if options.diameter is None else checked_diameter(options.diameter)
    surveyed = survey(paths, options.stack_pattern, out)
    detector = general_detector(views).with_scale(microns_per_pixel=options.microns_per_pixel)
    sampled, usual = ({}, {}) if given else _sampled_estimates(surveyed.fields, detector)

    def region_of(name: str, slide: Slide) -> Region:
        with about(name):
            if given:
                return detector.region_of(slide, given)
            estimate = sampled.get(name) or estimate_sizes(slide, detector)
            return _at_estimated_diameter(detector, slide, estimate, usual[name])

    return count(detector, surveyed, out, options, region_of, usual)


@one_blas_thread()
def _sampled_estimates(
    fields: dict[str, ImageFiles], detector: Detector
) -> tuple[dict[str, SizeEstimate], dict[str, float | None]]:
    """The estimates of a few images of each folder, and for every image its folder's diameter.

    So what is found in one sample does not depend on the others.
    """
    folders: dict[PurePosixPath, list[str]] = {}
    for name in fields:
        folders.setdefault(PurePosixPath(name).parent, []).append(name)
    sample = [n for own in folders.values() for n in own[:: math.ceil(len(own) / SAMPLED_IMAGES)]]

    def estimate(name: str) -> SizeEstimate | None:
        with contextlib.suppress(InputError):  # It is reported when the image is counted.
            return estimate_sizes(open_slide(fields[name]), detector)
        return None

    results = tracked(in_threads(estimate, sample), len(sample), "Estimating the diameter")
    estimates = {name: result for name, result in zip(sample, results, strict=True) if result}
    usual: dict[str, float | None] = {}
    for own in folders.values():
        usual |= dict.fromkeys(own, usual_diameter([estimates[n] for n in own if n in estimates]))
    return estimates, usual


def _at_estimated_diameter(
    detector: Detector, slide: Slide, estimate: SizeEstimate, usual: float | None
) -> Region:
    settings = detector.scale_settings
    microns = pixel_size_of(slide, settings)
    diameter = estimate.diameter_beside(usual) if usual else estimate.diameter
    if diameter and usual and microns and why_not_pollen(diameter, microns, settings):
        diameter = usual  # What stood out in this image was a bubble or a speck.
    if diameter:
        return detector.region_of(slide, diameter)
    guess = GUESSED_MICRONS / microns if microns else min(GUESSED_PIXELS, max(slide.size) / 10)
    region = detector.region_of(slide, max(guess, LEAST_GUESS))
    return replace(region, scale=region.scale._replace(warnings=(NONE_SEEN,)))
