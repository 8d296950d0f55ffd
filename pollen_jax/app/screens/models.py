"""The screen of models, and of the examples that they learn from."""

from pollen_jax.app import job_specs, words
from pollen_jax.app.jobs import Status
from pollen_jax.app.screens.paging import Content, Query, page_of
from pollen_jax.app.state import AppState
from pollen_jax.app.steps import InspectStep
from pollen_jax.data.images.suffixes import is_image
from pollen_jax.files import escaped
from pollen_jax.laboratory.counts import usual_model
from pollen_jax.laboratory.folder import EXAMPLE_FOLDERS
from pollen_jax.listing import input_files

MODELS_AT_ONCE = 10


def models(state: AppState, query: Query) -> Content:
    lab, names = state.lab, state.lab.run_names()
    kinds = dict.fromkeys([lab.settings().kind, *(s.record.kind for s in lab.samples.all())])
    page = page_of(names, query, "models", MODELS_AT_ONCE)
    runs = filter(None, map(lab.run, page.rows))
    return {
        "usual": {kind: usual_model(lab, kind) for kind in kinds},
        "names": names,
        "page": page._replace(
            rows=[(r.path.name, words.about_run(r), r.config.input.microns_per_pixel) for r in runs]
        ),
        "sources": job_specs.sources(lab),
        "recipes": job_specs.recipes(lab),
        "entries": {folder: _entries(state, folder) for folder in EXAMPLE_FOLDERS},
        "reference_findings": _findings(state, "reference"),
    }


def _entries(state: AppState, folder: str) -> list[Content]:
    return [
        {
            "name": escaped(path.name),
            "path": state.lab.name_of(path),
            "images": sum(map(is_image, input_files(path))) if folder == "reference" else None,
            "findings": _findings(state, state.lab.name_of(path)),
        }
        for path in state.lab.entries(folder)
    ]


def _findings(state: AppState, source: str) -> Status | None:
    """Of the last look through it, unless it has changed since."""
    for job, step in state.jobs.finished_steps(InspectStep):
        if step.source == source and (state.lab.root / source).exists():
            return (
                job.status()
                if step.listing == job_specs.listing_digest(state.lab, source)
                else None
            )
    return None
