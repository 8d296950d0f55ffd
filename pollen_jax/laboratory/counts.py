"""A sample's counts. Each is a folder of predictions for that sample alone, and the last holds."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING

from pollen_jax.counting.options import FindOptions, PredictOptions
from pollen_jax.counting.predictions import Predictions
from pollen_jax.errors import InputError
from pollen_jax.files import unused
from pollen_jax.laboratory.folder import Laboratory
from pollen_jax.laboratory.samples import CountOptions, Sample
from pollen_jax.laboratory.stored import Stored
from pollen_jax.reports.options import Kind

if TYPE_CHECKING:
    from pollen_jax.detection.detector import Detector

GENERAL = ""  # in place of a run's name, the general finder
ORIGIN = "origin.json"
UNFINISHED = ".unfinished"


class Origin(Stored):
    """origin.json: how a count came about."""

    model: str
    options: CountOptions
    source: str = ""  # the digest of the command's count that it is a part of


def counts_of(sample: Sample) -> list[Path]:
    """The earliest first."""
    folder = sample.own_folder / "counts"
    numbered = (path for path in folder.glob("*") if path.name.isdecimal())
    return sorted(numbered, key=lambda path: int(path.name))


def next_count(sample: Sample) -> Path:
    last = max((int(path.name) for path in counts_of(sample)), default=0)
    return sample.own_folder / "counts" / str(last + 1)


def go_back(lab: Laboratory, sample: Sample) -> None:
    """To the count before the last, with its options. Its check then holds again."""
    with lab.lock:
        if len(counts := counts_of(sample)) < 2:
            raise InputError("There is no earlier count.")
        with lab.samples.changing(sample.id) as record:
            record.options = Origin.read(counts[-2] / ORIGIN).options
        counts[-1].rename(unused(counts[-1].with_name(f"undone-{counts[-1].name}")))


def usual_model(lab: Laboratory, kind: Kind) -> str:
    """The one chosen for this kind, or else the newest that is not chosen for another."""
    chosen = lab.settings().models
    if chosen.get(kind) == GENERAL:
        return GENERAL
    free = (name for name in lab.run_names() if name not in chosen.values())
    return next((name for name in (chosen.get(kind), *free) if name and lab.run(name)), GENERAL)


def model_for(lab: Laboratory, sample: Sample) -> str:
    """A sample keeps its model, so that its unchanged images keep their boxes and their check."""
    for last in counts_of(sample)[-1:]:
        with contextlib.suppress(InputError):  # A damaged count is mended by a new one.
            if (name := Origin.read(last / ORIGIN).model) == GENERAL or lab.run(name):
                return name
    return usual_model(lab, sample.record.kind)


class SampleCounter:
    """It keeps the last model loaded."""

    def __init__(self, lab: Laboratory) -> None:
        self.lab = lab
        self._loaded: dict[str, Detector] = {}

    def count(self, sample: Sample, model: str) -> Predictions:
        """A count that is stopped goes on where it was, and holds only once it is whole."""
        draft, options = sample.own_folder / "counts" / UNFINISHED, sample.record.options
        predictions = (
            self._predict(sample, model, draft) if model != GENERAL else _find(sample, draft)
        )
        Origin(model=model, options=options).write(draft / ORIGIN)
        self.lab.list_taxa(predictions.taxa)
        with self.lab.lock:
            draft.rename(next_count(sample))
        return predictions

    def _predict(self, sample: Sample, model: str, out: Path) -> Predictions:
        from pollen_jax.detection.loading import load_detector
        from pollen_jax.workflows.predict import predict

        if not (run := self.lab.run(model)):
            raise InputError(f"There is no finished model called '{model}'.")
        if model not in self._loaded:
            self._loaded = {model: load_detector(run.path)}
        own = sample.record.options
        # A scale is relative to a model's training images, which teaching keeps.
        scaled = self.lab.run(own.scale_model) if own.scale_model else None
        options = PredictOptions(
            scale=own.scale if scaled and scaled.info.grain_size == run.info.grain_size else None,
            microns_per_pixel=own.objective.microns_per_pixel if own.objective else None,
            training_microns_per_pixel=self.lab.settings().model_microns.get(model),
            stack_pattern=own.stack_pattern,
            pictures=False,
        )
        knows = options.training_microns_per_pixel or run.config.input.microns_per_pixel
        if options.microns_per_pixel and not (knows or options.scale):
            raise InputError(
                f"{model} does not know which objective its examples were photographed with, so "
                "it cannot tell how large these grains should be. Say which under Models."
            )
        return predict(self._loaded[model], [sample.path], out, options)


def _find(sample: Sample, out: Path) -> Predictions:
    from pollen_jax.workflows.find import find

    own = sample.record.options
    options = FindOptions(
        diameter=own.diameter,
        microns_per_pixel=own.objective.microns_per_pixel if own.objective else None,
        stack_pattern=own.stack_pattern,
        pictures=False,
    )
    return find([sample.path], out, options)
