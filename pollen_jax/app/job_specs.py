"""From a form that the browser has sent to the spec of a job."""

import functools
import itertools
from collections.abc import Callable, Container, Mapping
from typing import Any

from pollen_jax.app.state import AppState
from pollen_jax.app.steps import (
    REVIEW,
    CountStep,
    DemoStep,
    InspectStep,
    JobSpec,
    LearningStep,
    Step,
    TeachStep,
    TrainStep,
)
from pollen_jax.errors import InputError
from pollen_jax.laboratory.counts import GENERAL, model_for, usual_model
from pollen_jax.laboratory.editing import kind_called, objective_called
from pollen_jax.laboratory.folder import Laboratory
from pollen_jax.laboratory.learning import reviewed_samples
from pollen_jax.laboratory.stored import digest_of
from pollen_jax.listing import input_files

RECIPES = {"short": "Short: for a first look", "quick": "Full: two or three times as long"}
DEMO_SET = "labelled/demo"
Form = Mapping[str, str]


def submit(state: AppState, name: str, form: Form) -> None:
    """Starts the job that the form called `name` asks for."""
    if name not in _SPEC_BUILDERS:
        raise InputError(f"There is no job called '{name}'.")
    with state.jobs.lock:
        spec = _SPEC_BUILDERS[name](state, form)
        if name != "count" and any(job.title == spec.title for job in state.jobs.running()):
            raise InputError(f"'{spec.title}' is under way already. Wait for it, or cancel it.")
        state.jobs.add(spec)


def recipes(lab: Laboratory) -> dict[str, str]:
    """The recipes to train with, each with its label on the screen."""
    own = (path for path in lab.entries("recipes") if path.suffix == ".yaml")
    return RECIPES | {lab.name_of(path): f"Your own: {path.name}" for path in own}


def sources(lab: Laboratory) -> dict[str, str]:
    """What there is to learn from, each with its label on the screen."""
    found = {}
    if lab.journal.length:
        found[REVIEW] = "The grains that you have named or confirmed"
    if lab.entries("reference"):
        found["reference"] = "The reference slides"
    sets = lab.entries("labelled")
    return found | {lab.name_of(path): f"The labelled set {path.name}" for path in sets}


def listing_digest(lab: Laboratory, source: str) -> str:
    path = lab.root / source
    files = input_files(path) if path.is_dir() else [path]
    return digest_of([(lab.name_of(file), file.stat().st_mtime_ns) for file in files])


def _demo(state: AppState, form: Form) -> JobSpec:
    return JobSpec(title="Drawing the demo's slides", steps=[DemoStep()])


def _inspect(state: AppState, form: Form) -> JobSpec:
    source = _chosen(form, "source", sources(state.lab).keys() - {REVIEW})
    step = InspectStep(source=source, listing=listing_digest(state.lab, source))
    return JobSpec(title=f"Looking through {source.removeprefix('labelled/')}", steps=[step])


def _count(state: AppState, form: Form) -> JobSpec:
    """With the chosen model, or else each sample with its own."""
    lab, waiting = state.lab, state.being_counted()
    samples = [
        lab.samples.get(id_) for id_ in form.get("samples", "").split() if id_ not in waiting
    ]
    if not samples:
        raise InputError("That is being counted already.")
    chosen = functools.partial(_chosen, form, "model", [GENERAL, *lab.run_names()])
    steps: list[Step] = [
        CountStep(sample=sample.id, model=chosen() if "model" in form else model_for(lab, sample))
        for sample in samples
    ]
    what = f"{len(samples)} samples" if samples[1:] else samples[0].name
    return JobSpec(title=f"Counting {what}", steps=steps)


def _train(state: AppState, form: Form) -> JobSpec:
    learning, recipe = _learning(state, form), _chosen(form, "recipe", recipes(state.lab))
    if learning["source"] == DEMO_SET and recipe in RECIPES:
        recipe = "demo"  # which needs no download
    objective = objective_called(form.get("objective", ""), state.lab.settings())
    # Each reviewed sample has an objective of its own.
    microns = objective.microns_per_pixel if objective and not learning["samples"] else None
    step = TrainStep(recipe=recipe, microns_per_pixel=microns, **learning)
    return JobSpec(title="Training", steps=[step, *_recounts(state, form, step)])


def _teach(state: AppState, form: Form) -> JobSpec:
    """By default, the model that counts new samples of the kind."""
    learning = _learning(state, form)
    model = usual_model(state.lab, learning["kind"])
    if "model" in form:
        model = _chosen(form, "model", [GENERAL, *state.lab.run_names()])
    step = TeachStep(model=model, **learning)
    return JobSpec(title="Teaching", steps=[step, *_recounts(state, form, step)])


def _learning(state: AppState, form: Form) -> dict[str, Any]:
    """The fields of a `LearningStep`."""
    lab, kind = state.lab, kind_called(form.get("kind", ""))
    source = _chosen(form, "source", sources(lab))
    samples = reviewed_samples(lab, kind) if source == REVIEW else []
    steps = (step for job in state.jobs.all for step in job.steps)
    taken = {step.out for step in steps if isinstance(step, LearningStep)}
    names = (f"model-{number}" for number in itertools.count(1))
    return {
        "source": source,
        "out": next(n for n in names if n not in taken and not (lab.root / "runs" / n).exists()),
        "kind": kind,
        "samples": [sample.id for sample in samples],
        "journal_end": lab.journal.length,
    }


def _recounts(state: AppState, form: Form, learning: LearningStep) -> list[Step]:
    """If the form asks for it, of the samples that have nothing to lose."""
    if "recount" not in form:
        return []
    reports, steps = state.lab.register.by_sample(), list[Step]()
    for sample in state.lab.samples.all():
        if sample.record.kind == learning.kind and sample.id not in reports:
            status = state.status(sample, reports)
            is_begun = state.lab.journal.last_change(sample.id) or (
                status.facts and status.facts.decisions
            )
            if status.next_step in ("count", "check") and not is_begun:
                steps.append(CountStep(sample=sample.id, model=learning.out))
    return steps


def _chosen(form: Form, key: str, choices: Container[str]) -> str:
    if key not in form or form[key] not in choices:
        raise InputError(f"That {key} is not there any more. Reload the page, and choose again.")
    return form[key]


_SPEC_BUILDERS: dict[str, Callable[[AppState, Form], JobSpec]] = {
    "demo": _demo,
    "inspect": _inspect,
    "count": _count,
    "train": _train,
    "teach": _teach,
}
