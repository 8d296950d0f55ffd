"""Changing what is said about a sample or an objective, from the text that a person has typed."""

import math
from collections.abc import Mapping
from typing import get_args

from pollen_jax.data.images.stacks import fields_of_view
from pollen_jax.data.tables import Numbers
from pollen_jax.detection.scale import ScaleSettings, checked_diameter
from pollen_jax.errors import InputError, about, did_you_mean
from pollen_jax.laboratory import details
from pollen_jax.laboratory.counts import model_for
from pollen_jax.laboratory.folder import Laboratory
from pollen_jax.laboratory.names import folded, typed_name
from pollen_jax.laboratory.samples import Sample, image_names
from pollen_jax.laboratory.settings import Objective, Settings
from pollen_jax.reports.options import Kind

OPTIONS = ("kind", "objective", "stack_pattern", "diameter", "scale")
UNKNOWN = Objective(name="unknown", microns_per_pixel=0)
MICRONS = (0.01, 20)  # a pixel, from an oil objective to a flatbed scanner
LEAST_MEASURED_PIXELS = 100  # Over fewer, one pixel's slip is more than 1 %.


def kind_called(text: str) -> Kind:
    for kind in get_args(Kind):
        if kind == text:
            return kind
    raise InputError(f"There is no kind '{text}'. {did_you_mean(text, get_args(Kind))}")


def objective_called(name: str, settings: Settings) -> Objective | None:
    """No name leaves the pixel size to the files."""
    known = {UNKNOWN.name: UNKNOWN} | settings.objectives
    if name and name not in known:
        raise InputError(f"There is no objective '{name}'. {did_you_mean(name, known)}")
    return known.get(name)


def typed_number(text: str, label: str) -> float | None:
    return Numbers(())([text], label)[0] if text.strip() else None


def describe(lab: Laboratory, sample: Sample, typed: Mapping[str, str]) -> None:
    """`typed` has OPTIONS and columns of details, and "" empties one. All are saved, or none."""
    settings = lab.settings()
    with lab.samples.changing(sample.id) as record:
        options = record.options
        record.kind = kind_called(typed.get("kind", record.kind))
        if "objective" in typed:
            options.objective = objective_called(typed["objective"], settings)
        if "stack_pattern" in typed:
            options.stack_pattern = typed["stack_pattern"].strip() or None
            if options.stack_pattern:
                files = {name: sample.file(name) for name in image_names(sample.files())}
                fields_of_view(files, options.stack_pattern)
        if "diameter" in typed:
            diameter = typed_number(typed["diameter"], "The grains' width")
            options.diameter = None if diameter is None else checked_diameter(diameter)
        if (
            "scale" in typed
            and (scale := typed_number(typed["scale"], "The scale")) != options.scale
        ):
            ScaleSettings(grain_size=1, given_scale=scale)  # refuses one that is out of range
            options.scale, options.scale_model = scale, model_for(lab, sample) if scale else ""
            if scale and not options.scale_model:
                raise InputError("A scale is relative to a model, and this sample has none yet.")
        for column in (column for column in typed if column not in OPTIONS):
            with about(column):
                text = details.tidied(record.kind, column, typed[column], settings.dates)
            record.details[column] = text


def save_objective(
    lab: Laboratory, name: str, microns: float | None, size: tuple[int, int] | None = None
) -> None:
    """Samples that have an objective of this name keep the value that it had."""
    name = typed_name(name, "the objective")
    if folded(name) == UNKNOWN.name:
        raise InputError("Call it after its magnification, such as 40×.")
    if not microns or not MICRONS[0] <= microns <= MICRONS[1]:
        raise InputError(
            f"Microns a pixel lie between {MICRONS[0]} and {MICRONS[1]}. A 40× objective often "
            "has about 0.1 to 0.3."
        )
    with lab.changing() as settings:
        name = next((known for known in settings.objectives if folded(known) == folded(name)), name)
        settings.objectives[name] = Objective(name=name, microns_per_pixel=microns, image_size=size)
        settings.objective = settings.objective or name


def measured_microns(start: tuple[float, float], end: tuple[float, float], length: float) -> float:
    """A pixel's, from two marks on a photograph of a stage micrometer, `length` microns apart."""
    if (pixels := math.dist(start, end)) < LEAST_MEASURED_PIXELS:
        raise InputError("The two marks are too close. Put them on lines that are far apart.")
    return float(f"{length / pixels:.4g}")
