"""Running a job's steps. Each calls the workflow of a command, and puts its result in words."""

from pathlib import Path
from typing import assert_never

from pollen_jax.app import words
from pollen_jax.app.events import Fault, StepResult
from pollen_jax.app.steps import (
    REVIEW,
    CountStep,
    DemoStep,
    InspectStep,
    LearningStep,
    Step,
    TeachStep,
    TrainStep,
)
from pollen_jax.console import log
from pollen_jax.data.options import DataOptions
from pollen_jax.errors import InputError
from pollen_jax.laboratory.counts import SampleCounter
from pollen_jax.laboratory.folder import Laboratory

MOST_FAULTS = 20  # of a labelled set


class StepRunner:
    """Each step imports its workflow when it runs, so that a short job starts soon."""

    def __init__(self, root: Path) -> None:
        self.lab = Laboratory(root)
        self.root, self.counter = self.lab.root, SampleCounter(self.lab)

    def run(self, step: Step) -> StepResult:
        match step:
            case DemoStep():
                return self._demo()
            case InspectStep():
                return self._inspect(step)
            case CountStep():
                return self._count(step)
            case TrainStep():
                return self._train(step)
            case TeachStep():
                return self._teach(step)
            case _:
                assert_never(step)

    def _demo(self) -> StepResult:
        from pollen_jax.workflows.demo import draw_labelled_slides, draw_sample

        draw_labelled_slides(self.root / "labelled" / "demo")
        for seed, name in enumerate(("demo A", "demo B"), start=1):
            draw_sample(self.root / "samples" / name, seed)
        message = "Two samples of drawn slides are ready, and under Models a set to train on."
        return StepResult(messages=[message])

    def _inspect(self, step: InspectStep) -> StepResult:
        from pollen_jax.workflows.inspect import inspect

        inspection = inspect(self.root / step.source, DataOptions())
        for warning in inspection.problems.warnings:
            log.warning(warning)
        return StepResult(
            messages=[words.about_set(inspection.summary())],
            faults=[Fault("", text) for text in inspection.problems.errors[:MOST_FAULTS]],
        )

    def _count(self, step: CountStep) -> StepResult:
        """A sample that cannot be counted does not hold up the others."""
        name = "A sample"
        try:
            name = (sample := self.lab.samples.get(step.sample)).name
            predictions = self.counter.count(sample, step.model)
        except InputError as error:
            return StepResult(faults=[Fault("", f"{name} was not counted. {error}")])
        return StepResult(messages=[f"{name}: {words.about_count(predictions)[0]}"])

    def _train(self, step: TrainStep) -> StepResult:
        from pollen_jax.config import load_config, own_keys
        from pollen_jax.laboratory.learning import reviews_for
        from pollen_jax.workflows.train import train

        name = str(self.root / step.recipe) if step.recipe.endswith(".yaml") else step.recipe
        own = {"input.microns_per_pixel": step.microns_per_pixel} if step.microns_per_pixel else {}
        reviews = reviews_for(self.lab, step.samples, step.journal_end)
        data, out = reviews or self.root / step.source, self.root / "runs" / step.out
        run = train(load_config(name, own), data, DataOptions(), out, own_keys(name, own))
        self._take_into_use(step)
        return StepResult(messages=words.about_run(run))

    def _teach(self, step: TeachStep) -> StepResult:
        from pollen_jax.laboratory.learning import reviews_for
        from pollen_jax.workflows.teach import GENERAL, teach

        messages = [f"{step.out} is ready."]
        if not (out := self.root / "runs" / step.out).exists():  # It appears only once it is whole.
            run = self.lab.run(step.model) if step.model else None
            taxa = run.info.taxa if run else ()
            reviews = reviews_for(self.lab, step.samples, step.journal_end, taxa)
            data = reviews if step.source == REVIEW else self.root / step.source
            model = self.root / "runs" / step.model if step.model else GENERAL
            messages = words.about_lessons(step.out, teach(model, data, DataOptions(), out))
        with self.lab.changing() as settings:
            if microns := settings.model_microns.get(step.model):
                settings.model_microns[step.out] = microns
        self._take_into_use(step)
        return StepResult(messages=messages)

    def _take_into_use(self, step: LearningStep) -> None:
        if run := self.lab.run(step.out):
            self.lab.list_taxa(run.info.taxa)
        if step.kind:
            with self.lab.changing() as settings:
                settings.models[step.kind] = step.out
