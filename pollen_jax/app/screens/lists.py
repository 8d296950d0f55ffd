"""The screens that list samples."""

from pollen_jax.app.screens.paging import Content, Query, page_of
from pollen_jax.app.state import AppState
from pollen_jax.laboratory import backup, removal
from pollen_jax.laboratory.counts import counts_of, model_for
from pollen_jax.laboratory.details import COLUMNS
from pollen_jax.laboratory.editing import kind_called
from pollen_jax.laboratory.folder import Laboratory
from pollen_jax.laboratory.names import folded
from pollen_jax.laboratory.revisions import Revision, current
from pollen_jax.laboratory.samples import Sample


def samples(state: AppState, query: Query) -> Content:
    lab, reports = state.lab, state.lab.register.by_sample()
    every = lab.samples.all()
    found = _found(every, reports, query)
    # These come first, since one that something else has changed is then reopened.
    looked_at = page_of(_parted(state, found, reports)[1], query, "issued").rows
    known = {sample.id: state.status(sample, reports) for sample in looked_at}
    in_work, issued = _parted(state, found, reports)
    pages = {"work": page_of(in_work, query, "work"), "issued": page_of(issued, query, "issued")}
    shown = [sample for page in pages.values() for sample in page.rows]
    statuses = {s.id: known.get(s.id) or state.status(s, reports) for s in shown}
    waiting = state.being_counted()
    due = [s for s in shown if statuses[s.id].next_step == "count" and s.id not in waiting]
    removed = removal.removed_entries(lab) if "removed" in query else ()
    return {
        "has_samples": bool(every),
        "pages": pages,
        "statuses": statuses,
        "waiting": waiting,
        "due": [sample.id for sample in due],
        "due_models": _models_for(lab, due),
        "just_removed": next((each for each in removed if each.key == query["removed"]), None),
        "has_removed": (lab.root / "removed").exists(),
        "is_unused": backup.is_unused(lab.root),
        "unopened": [*lab.samples.faults, *lab.register.faults],
    }


def details(state: AppState, query: Query) -> Content:
    """Of the samples in work or, after a search, of all that are found."""
    reports = state.lab.register.by_sample()
    found = _found(state.lab.samples.all(), reports, query)
    found = found if query.get("search") else _parted(state, found, reports)[0]
    present = list(dict.fromkeys(sample.record.kind for sample in found))
    usual = state.lab.settings().kind
    kind = kind_called(
        query.get("kind") or (usual if usual in present or not present else present[0])
    )
    return {
        "kind": kind,
        "present": present,
        "columns": COLUMNS[kind],
        "page": page_of([sample for sample in found if sample.record.kind == kind], query),
    }


def removed(state: AppState, query: Query) -> Content:
    return {"page": page_of(removal.removed_entries(state.lab), query)}


def _models_for(lab: Laboratory, due: list[Sample]) -> list[str]:
    """Samples that have no count yet share the model of their kind."""
    alike = {sample.id if counts_of(sample) else sample.record.kind: sample for sample in due}
    return sorted({model_for(lab, sample) for sample in alike.values()})


def _found(every: list[Sample], reports: dict[str, list[Revision]], query: Query) -> list[Sample]:
    """Each word of the search must be in its name, kind, details or report number."""
    if not (words := folded(query.get("search", "")).split()):
        return every

    def text_of(sample: Sample) -> str:
        numbers = [revision.number for revision in reports.get(sample.id, [])[:1]]
        return folded(
            " ".join([sample.name, sample.record.kind, *sample.record.details.values(), *numbers])
        )

    return [sample for sample in every if all(map(text_of(sample).__contains__, words))]


def _parted(
    state: AppState, found: list[Sample], reports: dict[str, list[Revision]]
) -> tuple[list[Sample], list[Sample]]:
    """Into those in work, and those that are issued."""
    issued = {sample.id for sample in found if current(reports.get(sample.id))}
    doubted = issued & state.reopened
    for sample in (sample for sample in found if sample.id in doubted):
        state.status(sample, reports)
    issued -= state.reopened
    return [s for s in found if s.id not in issued], [s for s in found if s.id in issued]
