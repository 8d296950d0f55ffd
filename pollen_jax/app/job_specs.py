"""From a form that the browser has sent to the spec of a job."""

from collections.abc import Callable, Container, Mapping
from pathlib import Path

from pollen_jax.app.state import AppState
from pollen_jax.app.steps import (
    REVIEW,
    CheckStep,
    CountingStep,
    DemoStep,
    FindStep,
    JobSpec,
    LearningStep,
    PredictStep,
    ReportStep,
    Step,
    TeachStep,
    TrainStep,
)
from pollen_jax.data.tables import number
from pollen_jax.errors import InputError

RECIPES = {"short": "Short: for a first look", "quick": "Full: two or three times as long"}
DEMO_SET = "labelled/demo"
Form = Mapping[str, str]


def submit(state: AppState, name: str, form: Form) -> None:
    """Starts the job that the form called `name` asks for."""
    if name not in _SPEC_BUILDERS:
        raise InputError(f"There is no job called '{name}'.")
    with state.jobs.lock:
        spec = _SPEC_BUILDERS[name](state, form)
        if any(job.title == spec.title for job in state.jobs.running()):
            raise InputError(f"'{spec.title}' is under way already. Wait for it, or cancel it.")
        inputs = (state.folder.settings_file, state.folder.journal) if spec.reads_decisions else ()
        state.jobs.add(spec, [file for file in inputs if file.exists()])


def recipes(state: AppState) -> dict[str, str]:
    """The recipes to train with, each with its label on the screen."""
    own = (path for path in state.folder.entries("recipes") if path.suffix == ".yaml")
    return RECIPES | {state.folder.name_of(path): f"Your own: {path.name}" for path in own}


def sources(state: AppState) -> dict[str, str]:
    """What there is to learn from, each with its label on the screen."""
    found = {}
    if state.journal.decisions:
        found[REVIEW] = "The grains that you have named or confirmed"
    if state.folder.entries("reference"):
        found["reference"] = "The reference slides"
    sets = state.folder.entries("labelled")
    return found | {state.folder.name_of(path): f"The labelled set {path.name}" for path in sets}


def _demo(state: AppState, form: Form) -> JobSpec:
    return JobSpec(title="Drawing the demo's slides", steps=[DemoStep()])


def _check(state: AppState, form: Form) -> JobSpec:
    source = _chosen(form, "source", {"samples", *sources(state)} - {REVIEW})
    step = CheckStep(source=source, input_digest=state.folder.listing_digest(source))
    return JobSpec(title=f"Checking {source}", steps=[step])


def _count(state: AppState, form: Form) -> JobSpec:
    """With the chosen model, or else with the general finder."""
    run = _chosen_run(state, form) if form.get("model") else None
    scale = _number(form, "scale", "The scale") if run else None
    diameter = None if run else _number(form, "diameter", "The grains' width")
    microns_per_pixel = _number(form, "microns_per_pixel", "Microns a pixel")
    if not state.folder.entries("samples"):
        raise InputError("There is no sample to count. Add slides first.")
    shared = CountingStep(
        out=_new_name(state, "counts/count"),
        microns_per_pixel=microns_per_pixel,
        stack_pattern=form.get("stack_pattern", "").strip() or None,
        input_digest=state.folder.listing_digest("samples"),
    ).model_dump()
    if run:
        return JobSpec(title="Counting", steps=[PredictStep(run=run, scale=scale, **shared)])
    return JobSpec(title="Finding grains", steps=[FindStep(diameter=diameter, **shared)])


def _train(state: AppState, form: Form) -> JobSpec:
    source = _chosen(form, "source", sources(state))
    recipe = _chosen(form, "recipe", recipes(state))
    if source == DEMO_SET and recipe in RECIPES:
        recipe = "demo"  # which needs no download
    count, out = _reviewed_count(state, source), _new_name(state, "runs/model")
    step = TrainStep(recipe=recipe, source=source, count=count, out=out)
    return JobSpec(title="Training", steps=_with_any_recount(state, form, step))


def _teach(state: AppState, form: Form) -> JobSpec:
    source, run = _chosen(form, "source", sources(state)), _chosen_run(state, form)
    count, out = _reviewed_count(state, source), _new_name(state, "runs/model")
    step = TeachStep(run=run, source=source, count=count, out=out)
    return JobSpec(title="Teaching", steps=_with_any_recount(state, form, step))


def _improve(state: AppState, form: Form) -> JobSpec:
    """Teaches the model that made the count, or else the general finder, and counts again."""
    if counted_by := state.require_review().predictions.run:
        form = {"source": REVIEW, "model": f"runs/{Path(counted_by).name}", "recount": "on"}
        return _teach(state, form)
    count, out = _reviewed_count(state, REVIEW), _new_name(state, "runs/model")
    step = TeachStep(source=REVIEW, count=count, out=out)
    return JobSpec(title="Teaching", steps=_with_any_recount(state, {"recount": "on"}, step))


def _report(state: AppState, form: Form) -> JobSpec:
    review = state.require_review()
    review.check_details(state.folder.settings())
    count = state.folder.name_of(review.path)
    step = ReportStep(count=count, input_digest=state.report_inputs_digest())
    return JobSpec(title="Making the report", steps=[step])


def _with_any_recount(state: AppState, form: Form, learning: TrainStep | TeachStep) -> list[Step]:
    """If the form asks for it, the new model then counts with the options of the last count."""
    if "recount" not in form or not state.folder.entries("samples"):
        return [learning]
    last = next((step for _, step in state.jobs.finished_steps(CountingStep)), None)
    # A scale is relative to a model's training images, which teaching keeps and training does not.
    is_same_model = isinstance(last, PredictStep) and learning.task == "teach"
    scale = last.scale if isinstance(last, PredictStep) and is_same_model else None
    recount = PredictStep(
        run=learning.out,
        out=_new_name(state, "counts/count"),
        scale=scale,
        microns_per_pixel=last.microns_per_pixel if last else None,
        stack_pattern=last.stack_pattern if last else None,
        input_digest=state.folder.listing_digest("samples"),
    )
    return [learning, recount]


def _reviewed_count(state: AppState, source: str) -> str | None:
    return state.folder.name_of(state.require_review().path) if source == REVIEW else None


def _new_name(state: AppState, start: str) -> str:
    """One that no folder has, and that no job is yet to make."""
    steps = (step for job in state.jobs.all for step in job.steps)
    taken = {step.out for step in steps if isinstance(step, CountingStep | LearningStep)}
    return state.folder.new_name(start, taken)


def _chosen(form: Form, key: str, choices: Container[str]) -> str:
    if key not in form or form[key] not in choices:
        raise InputError(f"That {key} is not there any more. Reload the page, and choose again.")
    return form[key]


def _chosen_run(state: AppState, form: Form) -> str:
    return _chosen(form, "model", [state.folder.name_of(run.path) for run in state.folder.runs()])


def _number(form: Form, key: str, label: str) -> float | None:
    return number(form[key], label) if form.get(key, "").strip() else None


_SPEC_BUILDERS: dict[str, Callable[[AppState, Form], JobSpec]] = {
    "demo": _demo,
    "check": _check,
    "count": _count,
    "train": _train,
    "teach": _teach,
    "improve": _improve,
    "report": _report,
}
