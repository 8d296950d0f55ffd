"""The `experiment` command."""

import re
import traceback
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import filelock
import jax

from pollen_jax.config import recipes_digest
from pollen_jax.console import log
from pollen_jax.data.fingerprint import fingerprint
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.data.taxa import LATIN_NAMES, with_subset
from pollen_jax.detection.loading import load_detector
from pollen_jax.errors import InputError
from pollen_jax.files import output_folder, read_json, write_json, write_text
from pollen_jax.machine import require_gpu_if_meant
from pollen_jax.reports.experiment_tables import tables_of
from pollen_jax.reports.typesetting import write_tables
from pollen_jax.runs.experiment_plan import WHOLE, Cell, Plan, load_plan
from pollen_jax.runs.folder import Run
from pollen_jax.runs.membership import StoredSplits
from pollen_jax.structures import LabelledSet
from pollen_jax.training.fitting import fitted_keys
from pollen_jax.training.initial_weights import starting_digest
from pollen_jax.training.resuming import (
    HARMLESS,
    binding_splits,
    differences,
    resumable,
    with_recipe_of,
)
from pollen_jax.workflows import embed
from pollen_jax.workflows.any_data import open_any
from pollen_jax.workflows.evaluate import evaluate_on
from pollen_jax.workflows.train import train_on

FORMAT = 1
_SPLITS = {
    "random": "a plain random split, as in the paper",
    "content": "a split that keeps near-duplicates together",
    None: "the data's own split",
}


def run_experiment(
    name: str, overrides: Sequence[str], source: Path, options: DataOptions, out: Path, shard: str
) -> list[str]:
    """Do this shard's unfinished runs, then tabulate all finished ones. Returns the failures."""
    plan, cells = load_plan(name, overrides)
    part = re.fullmatch(r"([0-9]+)/([0-9]+)", shard)
    if not part or int(part[1]) >= int(part[2]):
        raise InputError(f"--shard {shard}: write I/N, with I counted from 0, as in 0/4.")
    if options.subset:
        raise InputError(
            f"An experiment names its subsets itself: pass subsets=[{options.subset}]."
        )
    if not options.splits and not options.asks_for_new_split:
        options = replace(options, split_by=plan.split_by)

    require_gpu_if_meant()
    begun = {cell.folder(out): run for cell in cells if (run := resumable(cell.folder(out)))}
    cells = [_as_begun(cell, begun, out) for cell in cells]
    binding = (binding_splits(cell.config, begun.get(cell.folder(out))) for cell in cells)
    stored = StoredSplits(tuple(row for splits in binding for row in splits.rows))

    problems, failures = Problems(), []
    with open_any(source, options, problems, split=True, recall=stored.splits_in) as whole:
        problems.settle()
        sets: dict[str, LabelledSet] = {
            s: whole if s == WHOLE else with_subset(whole, s) for s in plan.subsets
        }
        prints = {subset: fingerprint(data) for subset, data in sets.items()}
        for cell in (cell for cell in cells if cell.folder(out) in begun):
            if begun[cell.folder(out)].info.data_fingerprint != prints[cell.subset]:
                raise InputError(
                    _other_experiment(cell.folder(out), "other data, or another split")
                )
        if empty := [
            subset
            for subset, data in sets.items()
            if not any(i.grains for i in data.part("test").images)
        ]:
            raise InputError(f"The test split of the set '{empty[0]}' holds no grain to score.")

        def result(cell: Cell) -> dict[str, Any] | None:
            path = cell.folder(out) / "result.json"
            content = read_json(path) if path.exists() else {}
            return content if content.get("key") == cell.key(prints[cell.subset]) else None

        waiting = [cell for cell in cells[int(part[1]) :: int(part[2])] if not result(cell)]
        # A run that was begun may be one that kills the process, so it must not bar the others.
        waiting.sort(key=lambda cell: cell.folder(out).exists())
        for number, cell in enumerate(waiting, start=1):
            log.info(f"Run {number} of {len(waiting)}: {cell.folder(out)}")
            try:
                _run(cell, sets[cell.subset], cell.key(prints[cell.subset]), cell.folder(out))
            except Exception as error:  # whatever it is, the other runs go on
                failures.append(f"{cell.folder(out)}: {error}")
                log.warning(f"This run has failed: {error}")
                write_text(cell.folder(out).with_suffix(".failed.txt"), traceback.format_exc())
            jax.clear_caches()

        out.mkdir(parents=True, exist_ok=True)
        with (
            filelock.FileLock(out / ".tables.lock"),
            output_folder(out, ("tables", *embed.OUTPUTS)) as draft,
        ):
            done = [(cell, found) for cell in cells if (found := result(cell))]
            split = _split_in_words(options, whole)
            if whole.split_by and any(run.info.keeps_stored_split for run in begun.values()):
                split = "the split that its first runs had"
            write_tables(
                [
                    t
                    for s in sets
                    for t in tables_of(s, plan, done, split, is_random=options.split_by == "random")
                ],
                draft / "tables",
            )
            _draw_figure(plan, [cell for cell, _ in done], sets, out, draft)
    log.info(
        f"{len(done)} of {len(cells)} runs are finished. Their tables are in {out / 'tables'}."
    )
    return failures


def _as_begun(cell: Cell, begun: dict[Path, Run], out: Path) -> Cell:
    """All seeds of a model have one config, so a run that is there already must have this one."""
    folder = cell.folder(out)
    seeds = [run for path, run in begun.items() if path.parent == folder.parent]
    oldest = next((run for run in seeds if run.info.recipes != recipes_digest()), None)
    cell = cell._replace(config=with_recipe_of(oldest, cell.config, cell.own_keys))
    if run := begun.get(folder):
        # What is fitted to the data is compared once it is fitted.
        ignored = {*HARMLESS, *fitted_keys(cell.config)}
        changes = [t for k, t in differences(run.config, cell.config).items() if k not in ignored]
        if run.info.started_from not in ("", starting_digest(cell.config)) and not changes:
            changes = [f"{cell.config.model.weights} has changed"]
        if changes:
            raise InputError(_other_experiment(folder, f"another config: {'; '.join(changes)}"))
    return cell


def _other_experiment(folder: Path, difference: str) -> str:
    return (
        f"{folder} was trained with {difference}. Its scores would be filed under settings that it "
        "never had, so nothing was changed. Name another folder for this experiment."
    )


def _run(cell: Cell, data: LabelledSet, key: str, folder: Path) -> None:
    run = train_on(cell.config, data, folder)
    scores = evaluate_on(
        load_detector(folder), data.part("test"), "test", folder / "evaluation" / "test"
    ).summary
    per_epoch = run.info.train_images / cell.config.train.batch_size
    last = run.metrics()[-1]
    epochs = {"best": scores["step"] / per_epoch, "last": last["step"] / per_epoch}
    write_json(folder / "result.json", {"format": FORMAT, "key": key, "epochs": epochs, **scores})
    folder.with_suffix(".failed.txt").unlink(missing_ok=True)


def _split_in_words(options: DataOptions, data: LabelledSet) -> str:
    if options.splits:
        return f"the split in {options.splits.name}"
    if data.split_by is None:
        return _SPLITS[None]
    groups = ", and groups together" if options.group_by or options.group_pattern else ""
    return f"{_SPLITS[data.split_by]}{groups} (split seed {options.split_seed})"


def _draw_figure(
    plan: Plan, done: list[Cell], sets: dict[str, LabelledSet], out: Path, draft: Path
) -> None:
    """On the test grains of the first subset, from each model's first seed."""
    subset = plan.subsets[0]
    first = {c.model: c for c in done if (c.subset, c.config.seed) == (subset, plan.seeds[0])}
    test = sets[subset].part("test")
    if (
        plan.figure
        and set(plan.figure) <= first.keys()
        and sum(test.grain_counts().values()) >= embed.LEAST_GRAINS
    ):
        detectors = {model: load_detector(first[model].folder(out)) for model in plan.figure}
        embed.embed(detectors, test, draft, {} if subset == WHOLE else LATIN_NAMES)
