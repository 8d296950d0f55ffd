"""What each screen's template is given."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2
import openpyxl

from pollen_jax.app import details, orders, words
from pollen_jax.app.bench import Bench
from pollen_jax.data.images.suffixes import is_image
from pollen_jax.errors import InputError
from pollen_jax.files import escaped
from pollen_jax.reports import summary
from pollen_jax.reports.tallies import TITLES
from pollen_jax.review.offline_page import PAGE
from pollen_jax.structures import INDETERMINATE

STEPS = {
    "start": "Start",
    "slides": "Slides",
    "count": "Find and count",
    "review": "Review",
    "model": "Model",
    "details": "Details",
    "report": "Report",
}
Content = dict[str, Any]

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader([Path(__file__).with_name("templates"), PAGE]),
    autoescape=True,
)
_templates.globals |= {"plural": words.plural, "time_left": words.time_left, "steps": STEPS}


def screen(bench: Bench, name: str) -> str:
    around = {"screen": name, "folder": str(bench.folder.root), **_jobs(bench)}
    try:
        content = _SCREENS[name](bench) | {"is_count_behind": bench.is_count_behind()}
    except (InputError, OSError) as error:
        return _rendered("unready", around | {"cause": str(error)})
    return _rendered(name, around | content)


def jobs_panel(bench: Bench) -> str:
    return _rendered("jobs", _jobs(bench))


def _rendered(template: str, content: Content) -> str:
    return escaped(_templates.get_template(f"{template}.html").render(content))


def _jobs(bench: Bench) -> Content:
    """Those that are running, and the last one until it is put away."""
    with bench.jobs.lock:
        statuses = {job: job.status() for job in bench.jobs.all}
    running = [job for job, status in statuses.items() if status.state == "running"]
    shown = dict.fromkeys([*running, *list(statuses)[-1:]])
    return {
        "jobs": [(job, statuses[job]) for job in shown if not job.hidden_file.exists()],
        "ended": sum(s.steps_done + (s.state != "running") for s in statuses.values()),
    }


def _start(bench: Bench) -> Content:
    folder, reviewing = bench.folder, bench.reviewing()
    grains = reviewing.outcome().grains if reviewing else []
    has_examples, runs = bool(orders.sources(bench)), folder.runs()
    unnamed = sum(grain.taxon == INDETERMINATE and not grain.is_settled for grain in grains)
    reviewed, is_current = sum(grain.is_settled for grain in grains), bench.is_report_current()
    todo = {
        "add": not folder.entries("samples") and not reviewing,
        "train": not reviewing and has_examples and not runs,
        "count": not reviewing or bench.is_count_behind(),
        "name": unnamed > len(grains) / 2,
        "review": bool(grains) and not reviewed,
        "report": not is_current,
        "read": True,
    }
    return {
        "next": next(step for step, is_due in todo.items() if is_due),
        "samples": len(folder.entries("samples")),
        "models": len(runs),
        "grains": len(grains),
        "reviewed": reviewed,
        "is_counted": bool(reviewing),
        "is_report_current": is_current,
    }


def _slides(bench: Bench) -> Content:
    folder = bench.folder

    def check_of(source: str) -> Any:
        made = bench.jobs.last_done("check", source=source)
        return made[0].status() if made and made[1].stamp == folder.stamp(source) else None

    def listed(shelf: str) -> list[Content]:
        return [
            {
                "name": path.name,
                "path": folder.name_of(path),
                "images": sum(map(is_image, folder.files_in(path))),
                "check": check_of(folder.name_of(path)) if shelf == "labelled" else None,
            }
            for path in folder.entries(shelf)
        ]

    return {
        "shelves": {shelf: listed(shelf) for shelf in ("samples", "reference", "labelled")},
        "checks": {shelf: check_of(shelf) for shelf in ("samples", "reference")},
    }


def _models(bench: Bench) -> list[Content]:
    return [
        {"option": (bench.folder.name_of(r.path), r.path.name), "said": words.about_run(r)}
        for r in bench.folder.runs()
    ]


def _count(bench: Bench) -> Content:
    reviewing = bench.reviewing()
    return {
        "has_samples": bool(bench.folder.entries("samples")),
        "models": _models(bench),
        "said": words.about_count(reviewing.counted.predictions) if reviewing else [],
    }


def _review(bench: Bench) -> Content:
    return {"title": f"Review of {bench.counted().path.name}"}


def _model(bench: Bench) -> Content:
    reviewing = bench.reviewing()
    grains = reviewing.outcome().grains if reviewing else []
    return {
        "models": _models(bench),
        "sources": orders.sources(bench),
        "recipes": orders.recipes(bench),
        "named": sum(grain.is_settled and grain.taxon != INDETERMINATE for grain in grains),
        "has_names": bool(reviewing and reviewing.counted.predictions.run),
    }


def _details(bench: Bench) -> Content:
    reviewing, settings = bench.counted(), bench.folder.settings()
    predictions = reviewing.counted.predictions
    taxa = {*predictions.taxa, *(grain.taxon for grain in reviewing.outcome().grains)}
    return {
        "settings": settings,
        "kinds": TITLES,
        "columns": details.SAMPLE_COLUMNS[settings.kind],
        "samples": list(details.samples_of(predictions)),
        "taxa": [*sorted(taxa - {INDETERMINATE}), INDETERMINATE],
        "fault": fault_in_details(bench),
    }


def fault_in_details(bench: Bench) -> str:
    try:
        reviewing = bench.counted()
        reviewing.setting(bench.folder.settings(), reviewing.outcome(), strict=True)
    except InputError as error:
        return str(error)
    return ""


def _report(bench: Bench) -> Content:
    folder = bench.counted().path / "report"
    content: Content = {"fault": fault_in_details(bench), "is_current": bench.is_report_current()}
    if not (folder / "report.xlsx").exists():
        return content
    with (folder / "report.xlsx").open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True)
        (header, *rows), (_, *about) = (list(book[name].values) for name in ("report", "about"))
    lines = [dict(zip(header, row, strict=True)) for row in rows]
    shown = [{k: v for k, v in line.items() if k not in ("warning", "date")} for line in lines]
    return content | {
        "report": bench.folder.name_of(folder),
        "table": summary.readable(shown),
        "facts": [row for row in about if row[0] != "Warning"],
        "warnings": [text for what, text in about if what == "Warning"],
        "pages": [path.name for path in sorted(folder.glob("sample_pages/*.html"))],
        "has_tilia": (folder / "tilia.xlsx").exists(),
    }


_SCREENS: dict[str, Callable[[Bench], Content]] = {
    "start": _start,
    "slides": _slides,
    "count": _count,
    "review": _review,
    "model": _model,
    "details": _details,
    "report": _report,
}
