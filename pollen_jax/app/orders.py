"""From the form of a button to the steps of a job."""

import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pollen_jax.app.bench import Bench
from pollen_jax.app.jobs import Step
from pollen_jax.app.tasks import REVIEW
from pollen_jax.data.tables import number
from pollen_jax.errors import InputError

RECIPES = {"short": "Short: for a first look", "quick": "Full: two or three times as long"}
DEMO_SET = "labelled/demo"
Form = Mapping[str, str]
_NUMBERS = {
    "diameter": "The grains' width",
    "scale": "The scale",
    "microns_per_pixel": "Microns a pixel",
}


def order(bench: Bench, name: str, form: Form) -> None:
    if name not in _ORDERS:
        raise InputError(f"There is no job called '{name}'.")
    with bench.jobs.lock:
        title, steps = _ORDERS[name](bench, form)
        if any(job.title == title for job in bench.jobs.running()):
            raise InputError(f"'{title}' is under way already. Wait for it, or cancel it.")

        def furnish(job: Path) -> None:
            if any("count" in step.arguments for step in steps):
                for file in (bench.folder.root / "app.json", bench.folder.journal):
                    if file.exists():
                        shutil.copyfile(file, job / file.name)

        bench.jobs.add(title, steps, furnish)


def recipes(bench: Bench) -> dict[str, str]:
    own = (path for path in bench.folder.entries("recipes") if path.suffix == ".yaml")
    return RECIPES | {bench.folder.name_of(path): f"Your own: {path.name}" for path in own}


def sources(bench: Bench) -> dict[str, str]:
    """What there is to learn from."""
    found = (
        {REVIEW: "The grains that you have named or confirmed"} if bench.journal.decisions else {}
    )
    if bench.folder.entries("reference"):
        found["reference"] = "The reference slides"
    sets = bench.folder.entries("labelled")
    return found | {bench.folder.name_of(path): f"The labelled set {path.name}" for path in sets}


def _chosen(form: Form, key: str, choices: Any) -> str:
    if form.get(key) not in choices:
        raise InputError(f"That {key} is not there any more. Reload the page, and choose again.")
    return form[key]


def _run(bench: Bench, form: Form) -> str:
    return _chosen(form, "model", [bench.folder.name_of(run.path) for run in bench.folder.runs()])


def _new(bench: Bench, start: str) -> str:
    taken = {step.arguments.get("out", "") for job in bench.jobs.all for step in job.steps}
    return bench.folder.new_name(start, taken)


def _demo(bench: Bench, form: Form) -> tuple[str, list[Step]]:
    return "Drawing the demo's slides", [Step(task="demo")]


def _check(bench: Bench, form: Form) -> tuple[str, list[Step]]:
    source = _chosen(form, "source", {"samples", *sources(bench)} - {REVIEW})
    step = Step(task="check", arguments={"source": source}, stamp=bench.folder.stamp(source))
    return f"Checking {source}", [step]


def _counting(bench: Bench, run: str, options: Mapping[str, Any]) -> Step:
    if not bench.folder.entries("samples"):
        raise InputError("There is no sample to count. Add slides first.")
    arguments = {**options, "out": _new(bench, "counts/count")} | ({"run": run} if run else {})
    task = "predict" if run else "find"
    return Step(task=task, arguments=arguments, stamp=bench.folder.stamp("samples"))


def _count(bench: Bench, form: Form) -> tuple[str, list[Step]]:
    run = _run(bench, form) if form.get("model") else ""
    keys = ("scale" if run else "diameter", "microns_per_pixel")
    options: dict[str, Any] = {
        k: number(form[k], _NUMBERS[k]) for k in keys if form.get(k, "").strip()
    }
    if pattern := form.get("stack_pattern", "").strip():
        options["stack_pattern"] = pattern
    return "Counting" if run else "Finding grains", [_counting(bench, run, options)]


def _learning(bench: Bench, task: str, source: str, recount: bool, **more: str) -> list[Step]:
    arguments = {**more, "source": source, "out": _new(bench, "runs/model")}
    if source == REVIEW:
        arguments["count"] = bench.folder.name_of(bench.counted().path)
    steps = [Step(task=task, arguments=arguments)]
    if recount and bench.folder.entries("samples"):
        steps.append(_counting(bench, arguments["out"], _like_last_count(bench, task == "teach")))
    return steps


def _like_last_count(bench: Bench, is_same_scale: bool) -> dict[str, Any]:
    steps = (
        step for job in reversed(bench.jobs.all) for step in job.steps[: job.status().steps_done]
    )
    last = next((step.arguments for step in steps if step.task in ("find", "predict")), {})
    return {k: last[k] for k in ("stack_pattern", *["scale"] * is_same_scale) if k in last}


def _train(bench: Bench, form: Form) -> tuple[str, list[Step]]:
    source, recipe = (
        _chosen(form, "source", sources(bench)),
        _chosen(form, "recipe", recipes(bench)),
    )
    if source == DEMO_SET and recipe in RECIPES:
        recipe = "demo"  # which needs no download
    return "Training", _learning(bench, "train", source, "recount" in form, recipe=recipe)


def _teach(bench: Bench, form: Form) -> tuple[str, list[Step]]:
    source, run = _chosen(form, "source", sources(bench)), _run(bench, form)
    return "Teaching", _learning(bench, "teach", source, "recount" in form, run=run)


def _improve(bench: Bench, form: Form) -> tuple[str, list[Step]]:
    """Teaches the model that made the count, or trains one if there was none, and counts again."""
    if not (counted_by := bench.counted().counted.predictions.run):
        return _train(bench, {"source": REVIEW, "recipe": "short", "recount": "on"})
    run = f"runs/{Path(counted_by).name}"
    # The review holds the earlier corrections too, which must not be taught twice.
    if earlier := bench.jobs.last_done("teach", out=run, source=REVIEW):
        run = earlier[1].arguments["run"]
    return _teach(bench, {"source": REVIEW, "model": run, "recount": "on"})


def _report(bench: Bench, form: Form) -> tuple[str, list[Step]]:
    reviewing = bench.counted()
    reviewing.setting(bench.folder.settings(), reviewing.outcome(), strict=True)
    arguments = {"count": bench.folder.name_of(reviewing.path)}
    return "Making the report", [
        Step(task="report", arguments=arguments, stamp=bench.report_stamp())
    ]


_ORDERS: dict[str, Callable[[Bench, Form], tuple[str, list[Step]]]] = {
    "demo": _demo,
    "check": _check,
    "count": _count,
    "train": _train,
    "teach": _teach,
    "improve": _improve,
    "report": _report,
}
