"""The screens. Each has a template, and a function that gives it its content."""

from collections.abc import Callable
from pathlib import Path

import jinja2

from pollen_jax.app import words
from pollen_jax.app.screens import laboratory, lists, models, reports, sample
from pollen_jax.app.screens.paging import Content, Query
from pollen_jax.app.state import AppState
from pollen_jax.data.images.suffixes import IMAGE_SUFFIXES
from pollen_jax.errors import InputError, explained
from pollen_jax.files import escaped
from pollen_jax.laboratory.adoption import adopt_counts
from pollen_jax.review.offline_page import PAGE

MENU = {
    name: name.capitalize()
    for name in ("samples", "details", "reports", "taxa", "models", "laboratory")
}
KINDS = {"counts": "plain counts", "air": "air", "honey": "honey", "sediment": "sediment"}
_CONTENT: dict[str, Callable[[AppState, Query], Content]] = {
    "samples": lists.samples,
    "details": lists.details,
    "removed": lists.removed,
    "sample": sample.sample,
    "review": sample.review,
    "reports": reports.reports,
    "report": reports.report,
    "table": reports.table,
    "taxa": laboratory.taxa,
    "laboratory": laboratory.laboratory,
    "models": models.models,
}

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader([Path(__file__).parent.with_name("templates"), PAGE]),
    autoescape=True,
)
_templates.globals |= {"plural": words.plural, "time_left": words.time_left}
_templates.globals |= {"menu": MENU, "kinds": KINDS, "image_suffixes": " ".join(IMAGE_SUFFIXES)}
_templates.filters["plain"] = jinja2.pass_context(lambda c, text: words.for_app(text, c["root"]))


def screen(state: AppState, name: str, query: Query) -> str:
    if name not in _CONTENT:
        raise FileNotFoundError("There is no such page.")
    # The jobs are asked first: one that ends while the rest is read then makes the page reload.
    frame = {"screen": name, "title": name.capitalize(), "query": query, **_jobs(state)}
    try:
        frame |= {"settings": state.lab.settings(), "faults": adopt_counts(state.lab)}
        content = _CONTENT[name](state, query)
    except (InputError, OSError) as error:
        return _rendered("unready", frame | {"cause": explained(error)})
    return _rendered(content.get("template", name), frame | content)


def jobs_panel(state: AppState) -> str:
    return _rendered("jobs", _jobs(state))


def _rendered(template: str, content: Content) -> str:
    return escaped(_templates.get_template(f"{template}.html").render(content))


def _jobs(state: AppState) -> Content:
    """Those that are running, and the last one until it is put away."""
    with state.jobs.lock:
        statuses = {job: job.status() for job in state.jobs.all}
    running = [job for job, status in statuses.items() if status.state == "running"]
    shown = dict.fromkeys([*running, *list(statuses)[-1:]])
    return {
        "root": state.lab.root,
        "jobs": [(job, statuses[job]) for job in shown if not job.hidden_file.exists()],
        # The page reloads itself when this changes, which it does when a step or a job ends.
        "ended": " ".join(f"{job.number}.{statuses[job].steps_done}" for job in running),
    }
