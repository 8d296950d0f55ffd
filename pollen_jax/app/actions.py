"""What each form does. It may return the address to go to; without one, its page is loaded anew."""

import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlencode

from pydantic import TypeAdapter

from pollen_jax.app.job_specs import Form
from pollen_jax.app.screens.reports import selection_in
from pollen_jax.app.screens.sample import AS_IT_WAS
from pollen_jax.app.state import AppState, MadeTable
from pollen_jax.errors import InputError
from pollen_jax.laboratory import counts, editing, issuing, removal
from pollen_jax.laboratory.folder import EXAMPLE_FOLDERS
from pollen_jax.laboratory.names import typed_name
from pollen_jax.laboratory.samples import CountOptions, Sample
from pollen_jax.laboratory.tables import write_tables

_FILES = TypeAdapter(dict[str, list[str]])


def _add_samples(state: AppState, form: Form) -> list[str]:
    """Returns their ids. Each awaits its files, so that half an upload is not counted."""
    lab, kind = state.lab, editing.kind_called(form.get("kind", ""))
    objective = editing.objective_called(name := form.get("objective", ""), lab.settings())
    files = _FILES.validate_json(form.get("files", ""))
    added = lab.samples.add(files, kind, CountOptions(objective=objective))
    with lab.changing() as settings:
        settings.kind, settings.objective = kind, name
    return [sample.id for sample in added]


def _sample(state: AppState, form: Form) -> Sample:
    return state.lab.samples.get(form.get("sample", ""))


def _idle_sample(state: AppState, form: Form) -> Sample:
    state.require_idle(sample := _sample(state, form))
    return sample


def _await_files(state: AppState, form: Form) -> None:
    if not (sample := _idle_sample(state, form)).path.is_dir():
        raise InputError("This sample is a single file, and can have no other.")
    with state.lab.samples.changing(sample.id) as record:
        coming = _FILES.validate_json(form.get("files", "")).get("", [])
        record.awaited = sorted({*record.awaited, *coming})


def _end_upload(state: AppState, form: Form) -> None:
    """The files that did not arrive are still awaited, unless the person gives them up."""
    present = (sample := _sample(state, form)).files()
    with state.lab.samples.changing(sample.id) as record:
        record.awaited = [n for n in record.awaited if n not in present and "give up" not in form]


def _describe(state: AppState, form: Form) -> None:
    typed = {key: form[key] for key in editing.OPTIONS if form.get(key, AS_IT_WAS) != AS_IT_WAS}
    editing.describe(state.lab, _sample(state, form), typed)


def _rename(state: AppState, form: Form) -> None:
    state.lab.samples.rename(_idle_sample(state, form).id, form.get("name", ""))


def _remove_sample(state: AppState, form: Form) -> str:
    key = removal.remove(state.lab, _idle_sample(state, form).path)
    return f"samples?{urlencode({'removed': key})}"


def _remove_image(state: AppState, form: Form) -> None:
    removal.remove_image(state.lab, _idle_sample(state, form), form.get("file", ""))


def _remove_examples(state: AppState, form: Form) -> None:
    path = state.lab.inside(form.get("path", ""), *EXAMPLE_FOLDERS)
    if path.parent.parent != state.lab.root:
        raise InputError("Only a whole taxon or a whole set can be removed.")
    if state.jobs.running():
        raise InputError("A job may be reading it. Wait for the job, or cancel it.")
    removal.remove(state.lab, path)


def _put_back(state: AppState, form: Form) -> str | None:
    sample = _idle_sample(state, form) if "sample" in form else None
    path = removal.put_back(state.lab, form.get("key", ""), sample)
    return next((f"sample?id={s.id}" for s in state.lab.samples.all() if s.path == path), None)


def _go_back(state: AppState, form: Form) -> None:
    counts.go_back(state.lab, _idle_sample(state, form))


def _issue(state: AppState, form: Form) -> None:
    if (sample := _sample(state, form)).id in state.being_counted():
        raise InputError(f"{sample.name} is being counted. Wait for that, or cancel it.")
    by, reason, seen = (form.get(key, "") for key in ("by", "reason", "seen"))
    issuing.issue(state.lab, sample.id, by, reason, seen)


def _withdraw(state: AppState, form: Form) -> None:
    issuing.withdraw(state.lab, *(form.get(key, "") for key in ("sample", "by", "reason")))


def _give_name(state: AppState, form: Form) -> str | None:
    """That of a second person goes into their page's address, and nowhere else."""
    name = typed_name(form.get("by", ""), "the person who checks")
    if "second" in form:
        return f"review?{urlencode({'sample': form.get('sample', ''), 'second': name})}#questions"
    with state.lab.changing() as settings:
        settings.person = name
    return None


def _add_taxon(state: AppState, form: Form) -> None:
    with state.lab.changing() as settings:
        settings.add_taxon(form.get("name", ""))


def _rename_taxon(state: AppState, form: Form) -> None:
    with state.lab.changing() as settings:
        settings.rename_taxon(form.get("taxon", ""), form.get("name", ""))


def _separate_taxon(state: AppState, form: Form) -> None:
    with state.lab.changing() as settings:
        settings.renamed.pop(form.get("taxon", ""), None)


def _type_objective(state: AppState, form: Form) -> None:
    microns = editing.typed_number(form.get("microns", ""), "Microns a pixel")
    editing.save_objective(state.lab, form.get("name", ""), microns)


def _measure_objective(state: AppState, form: Form) -> None:
    keys = ("x1", "y1", "x2", "y2", "width", "height")
    numbers = [editing.typed_number(form.get(key, ""), f"The mark's {key}") for key in keys]
    if None in numbers:
        raise InputError("Choose a photograph, and put a mark on two of its lines.")
    x1, y1, x2, y2, width, height = (number or 0 for number in numbers)
    if not (length := editing.typed_number(form.get("length", ""), "The distance")):
        raise InputError("Type the distance between the two marks, in microns.")
    microns = editing.measured_microns((x1, y1), (x2, y2), length)
    editing.save_objective(state.lab, form.get("name", ""), microns, (int(width), int(height)))


def _remove_objective(state: AppState, form: Form) -> None:
    with state.lab.changing() as settings:
        settings.objectives.pop(form.get("name", ""), None)


def _make_table(state: AppState, form: Form) -> str:
    with state.drawing, tempfile.TemporaryDirectory() as folder:
        warnings = write_tables(state.lab, selection_in(form, state.lab.settings()), Path(folder))
        files = {file.name: file.read_bytes() for file in Path(folder).glob("[!.]*")}
        state.tables[key := uuid.uuid4().hex] = MadeTable(files, warnings)
    return f"table?id={key}"


ACTIONS: dict[str, Callable[[AppState, Form], object]] = {
    "add-samples": _add_samples,
    "await-files": _await_files,
    "end-upload": _end_upload,
    "describe": _describe,
    "rename": _rename,
    "remove-sample": _remove_sample,
    "remove-image": _remove_image,
    "remove-examples": _remove_examples,
    "put-back": _put_back,
    "go-back": _go_back,
    "issue": _issue,
    "withdraw": _withdraw,
    "give-name": _give_name,
    "add-taxon": _add_taxon,
    "rename-taxon": _rename_taxon,
    "separate-taxon": _separate_taxon,
    "type-objective": _type_objective,
    "measure-objective": _measure_objective,
    "remove-objective": _remove_objective,
    "make-table": _make_table,
}
