"""Opening a working folder. One of the second release is converted here, and nowhere else."""

import contextlib
import re
import shutil
from pathlib import Path
from typing import Any, get_args

from pollen_jax.errors import InputError
from pollen_jax.files import read_json, replacing, require_format, unused, write_json
from pollen_jax.laboratory.adoption import adopt_counts, newest_first
from pollen_jax.laboratory.folder import SETTINGS, Laboratory
from pollen_jax.laboratory.samples import RECORD, CountOptions, Sample, SampleRecord, own_folder
from pollen_jax.laboratory.settings import ListedTaxon, Objective, Settings
from pollen_jax.laboratory.stored import Stored, digest_of
from pollen_jax.reports.options import Kind
from pollen_jax.reports.sheets.taxa import parse_role
from pollen_jax.review.decision_files import read_decisions

_CONVERTING = ".converting.json"  # the earlier app.json, until all is converted


class _Format1(Stored):
    """The second release's app.json, with one kind for all samples."""

    kind: Kind = "counts"
    laboratory: str = ""
    analyst: str = ""
    page: bool = True
    samples: dict[str, dict[str, str]] = {}  # the text of each cell, by sample and column
    taxa: dict[str, dict[str, str]] = {}  # likewise


def open_laboratory(root: Path, may_create: bool = False) -> Laboratory:
    lab = Laboratory(root)
    path, pending = lab.root / SETTINGS, lab.root / _CONVERTING
    if path.exists():  # An app.json that is not ours is refused before anything is written.
        require_format(read_json(path), Settings().format, path)
    elif not may_create and not (lab.root / "samples").is_dir():
        raise InputError(
            f"{root} is no working folder. Start `pollen-jax app` in it, or put a folder of images "
            "for each sample into its folder `samples`."
        )
    lab.root.mkdir(parents=True, exist_ok=True)
    with lab.lock:
        if not path.exists():
            Settings().write(path)
        if read_json(path)["format"] == 1:
            old = _Format1.read(path)
            with replacing(pending) as draft:
                shutil.copyfile(path, draft)
            _settings_from(old).write(path)
        if pending.exists():
            _convert_samples(lab, _Format1.read(pending))
            _convert_jobs(lab)
            pending.rename(unused(lab.root / "earlier_app.json"))
    return lab


def _settings_from(old: _Format1) -> Settings:
    taxa = {
        name: ListedTaxon.model_validate(
            {
                "roles": dict.fromkeys(get_args(Kind), parse_role(cells.get("role", ""), name)),
                "group": cells.get("group", "").strip(),
            }
        )
        for name, cells in old.taxa.items()
        if any(cells.values())
    }
    return Settings(
        laboratory=old.laboratory, person=old.analyst, pictures=old.page, kind=old.kind, taxa=taxa
    )


def _convert_samples(lab: Laboratory, old: _Format1) -> None:
    """Each gets the options of the last count, its part of that count, and its details."""
    typed = _options_of_last_count(lab)
    for sample in lab.samples.all():
        with lab.samples.changing(sample.id) as record:
            record.options = _options_for(sample, typed)
            objective = record.options.objective
        if objective and objective.microns_per_pixel:
            with lab.changing() as settings:
                settings.objectives[objective.name], settings.objective = objective, objective.name
    adopt_counts(lab)
    details = dict(old.samples)
    for sample in lab.samples.all():
        with lab.samples.changing(sample.id) as record:
            record.details = details.pop(sample.name, {})
    for path in (path for path in lab.entries("removed/samples") if path.name in details):
        own: dict[str, Any] = {"name": path.name, "kind": old.kind, "details": details[path.name]}
        SampleRecord(id=digest_of(path.name)[:12], **own).write(own_folder(path) / RECORD)
    if lab.journal.path.exists():
        decisions = read_decisions(lab.journal.path)
        lab.list_taxa(decision.taxon for decision in decisions if decision.verdict == "grain")


def _options_of_last_count(lab: Laboratory) -> dict[str, Any]:
    last = [lab.name_of(folder) for folder in newest_first(lab)[:1]]
    steps = (step for _, spec in _jobs(lab) for step in spec["steps"])
    return next((s["arguments"] for s in steps if [s.get("arguments", {}).get("out")] == last), {})


def _options_for(sample: Sample, typed: dict[str, Any]) -> CountOptions:
    microns, pattern = typed.get("microns_per_pixel"), typed.get("stack_pattern")
    name = f"{microns:g} µm a pixel" if microns else "unknown"
    has_planes = pattern and any(re.search(pattern, file) for file in sample.files())
    return CountOptions(
        objective=None if microns is None else Objective(name=name, microns_per_pixel=microns),
        stack_pattern=pattern if has_planes else None,
        diameter=typed.get("diameter"),
        scale=typed.get("scale"),
        scale_model=Path(typed["run"]).name if typed.get("scale") else "",
    )


def _jobs(lab: Laboratory) -> list[tuple[Path, dict[str, Any]]]:
    """Those of format 1."""
    jobs = []
    for file in sorted(lab.root.glob("jobs/*/steps.json")):
        with contextlib.suppress(InputError):
            if (spec := read_json(file))["format"] == 1:
                jobs.append((file.parent, spec))
    return jobs


def _convert_jobs(lab: Laboratory) -> None:
    """Training on a folder goes on, since it may have taken hours. Any other job was about all
    samples at once: its folder is kept for its log, and each sample shows what is left to do."""
    for folder, spec in _jobs(lab):
        own = spec["steps"][0].get("arguments", {}) if spec["steps"] else {}
        name = Path(own.get("out", "")).name
        if "recipe" in own and own["source"] != "review" and not lab.run(name):
            step = own | {"task": "train", "out": name}
            write_json(folder / "steps.json", spec | {"format": 2, "steps": [step]})
            continue
        (aside := lab.root / "jobs" / "earlier").mkdir(exist_ok=True)
        folder.rename(unused(aside / folder.name))
