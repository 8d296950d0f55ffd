"""The `find` command."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from pollen_jax.console import tracked
from pollen_jax.counting.count import count
from pollen_jax.counting.options import FindOptions
from pollen_jax.counting.predictions import Predictions
from pollen_jax.data.images.frames import ImageFiles
from pollen_jax.data.images.slides import Slide, open_slide
from pollen_jax.data.images.stacks import named_fields
from pollen_jax.detection.diameters import Sighting, sighting_in, usual_diameter
from pollen_jax.detection.general_finder import GeneralFinder, checked_diameter
from pollen_jax.detection.slicer import Field
from pollen_jax.errors import InputError

SAMPLED_IMAGES = 12
GUESSED_MICRONS, GUESSED_PIXELS = 30, 100  # a grain's width, where none is seen
NONE_SEEN = (
    "No grain was clear enough to estimate a diameter from, so one was guessed. If the image "
    "holds pollen, give --diameter."
)


def find(
    paths: Sequence[Path], out: Path, options: FindOptions, views: int | None = None
) -> Predictions:
    """An unreadable image does not stop the rest: its record in the result has a `problem`."""
    given = None if options.diameter is None else checked_diameter(options.diameter)
    named = named_fields(paths, options.stack_pattern, without=out / "pictures")
    finder = GeneralFinder(views)
    sampled = {} if given else dict(_sightings(named, finder))
    usual = usual_diameter(list(sampled.values()))

    def scaled(name: str, slide: Slide) -> Field:
        if given:
            return finder.field_at(slide, given)
        sighting = sampled.get(name) or sighting_in(slide, finder)
        if diameter := sighting.diameter_beside(usual) if usual else sighting.diameter:
            return finder.field_at(slide, diameter)
        microns = slide.microns_per_pixel
        guess = GUESSED_MICRONS / microns if microns else min(GUESSED_PIXELS, max(slide.size) / 10)
        field = finder.field_at(slide, max(guess, 16))
        field.warnings.add(NONE_SEEN)
        return field

    return count(finder, scaled, named, out, options)


def _sightings(
    named: dict[str, ImageFiles], finder: GeneralFinder
) -> Iterator[tuple[str, Sighting]]:
    sample = list(named.items())[:: math.ceil(len(named) / SAMPLED_IMAGES)]
    for name, files in tracked(sample, len(sample), "Estimating the diameter"):
        with contextlib.suppress(InputError):  # It is reported when the image is counted.
            yield name, sighting_in(open_slide(files), finder)
