"""The `predict` command."""

from collections.abc import Sequence
from pathlib import Path

from pollen_jax.counting.count import count
from pollen_jax.counting.options import PredictOptions
from pollen_jax.counting.predictions import Predictions
from pollen_jax.data.images.stacks import named_fields
from pollen_jax.detection.detector import Detector, checked_scale
from pollen_jax.errors import InputError


def predict(
    detector: Detector, paths: Sequence[Path], out: Path, options: PredictOptions
) -> Predictions:
    """An unreadable image does not stop the rest: its record in the result has a `problem`."""
    _apply_scale(options, detector)
    named = named_fields(paths, options.stack_pattern, without=out / "pictures")
    return count(detector, lambda _, s: detector.field_of(s, options.scale), named, out, options)


def _apply_scale(options: PredictOptions, detector: Detector) -> None:
    if options.scale is not None:
        checked_scale(options.scale)
    if options.scale is not None and options.microns_per_pixel is not None:
        raise InputError("Give either --scale or --microns-per-pixel.")
    if options.training_microns_per_pixel is not None:
        detector.config = detector.config.updated(
            {"input.microns_per_pixel": options.training_microns_per_pixel}
        )
    if options.microns_per_pixel is not None:
        if not (trained := detector.config.input.microns_per_pixel):
            raise InputError(
                "The run does not know its training files' microns a pixel. Add "
                "--training-microns-per-pixel, or give --scale instead."
            )
        checked_scale(trained / max(options.microns_per_pixel, 1e-9))
