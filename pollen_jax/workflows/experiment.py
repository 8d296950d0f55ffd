"""The `experiment` command."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import filelock
import jax

from pollen_jax.config import recipes_digest
from pollen_jax.console import log
from pollen_jax.data.fingerprint import fingerprint
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.data.splits.relatives import HeldOut
from pollen_jax.data.taxa import LATIN_NAMES, with_subset
from pollen_jax.detection.loading import load_detector
from pollen_jax.errors import Diverged, InputError
from pollen_jax.files import output_folder
from pollen_jax.machine import require_gpu_if_meant
from pollen_jax.reports.experiment_tables import tables_of
from pollen_jax.reports.typesetting import write_tables
from pollen_jax.runs.experiment_plan import WHOLE, Cell, Plan, load_plan
from pollen_jax.runs.experiment_results import (
    RunResult,
    claimed,
    failure_stamp,
    read_result,
    write_divergence,
    write_failure,
    write_result,
)
from pollen_jax.runs.folder import Run
from pollen_jax.runs.membership import StoredSplits
from pollen_jax.runs.plugins import require_plugins
from pollen_jax.structures import Grouping, LabelledSet
from pollen_jax.training.fitting import fitted_keys
from pollen_jax.training.initial_weights import starting_digest
from pollen_jax.training.resuming import (
    HARMLESS,
    binding_splits,
    differences,
    inherited_grouping,
    resumable,
    with_recipe_of,
)
from pollen_jax.workflows import embed
from pollen_jax.workflows.any_data import open_any
from pollen_jax.workflows.evaluate import evaluate_on
from pollen_jax.workflows.held_out import held_out
from pollen_jax.workflows.train import train_on

_SPLITS = {
    "random": "a plain random split, as in the paper",
    "content": "a split that keeps near-duplicates together",
    None: "the data's own split",
}


def run_experiment(
    name: str, overrides: Sequence[str], source: Path, options: DataOptions, out: Path, shard: str
) -> list[str]:
    """Do the runs that no other process has, then tabulate the finished. Returns the failures."""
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
    for run in begun.values():
        require_plugins(run.config, run.info.plugins, run.path)
    cells = [_as_begun(cell, begun, out) for cell in cells]
    stored = StoredSplits.joined(binding_splits(c.config, begun.get(c.folder(out))) for c in cells)

    groupings = (inherited_grouping(c.config, begun.get(c.folder(out))) for c in cells)
    problems, grouping = Problems(), next(filter(None, groupings), Grouping())
    with open_any(
        source, options, problems, split=True, recall=stored.splits_in, grouping=grouping
    ) as whole:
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

        @functools.cache
        def test_images(subset: str) -> HeldOut:
            """The same for all models, even if only some start from a run that saw more."""
            return held_out(sets[subset], "test", stored, has_others=True)

        def result(cell: Cell) -> RunResult | None:
            return read_result(cell.folder(out), cell.key(prints[cell.subset]))

        failures = []
        for cell in _claims(cells[int(part[1]) :: int(part[2])], out, result):
            folder, key = cell.folder(out), cell.key(prints[cell.subset])
            log.info(f"Run {cells.index(cell) + 1} of {len(cells)}: {folder}")
            try:
                _run(cell, sets[cell.subset], test_images(cell.subset), key, folder)
            except Exception as error:  # whatever it is, the other runs go on
                failures.append(f"{folder}: {error}")
                log.warning(f"This run has failed: {error}")
                write_failure(folder)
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
            scored = [cell for cell, found in done if "diverged" not in found]
            _draw_figure(plan, scored, test_images(plan.subsets[0]), out, draft)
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


def _claims(
    cells: Sequence[Cell], out: Path, result: Callable[[Cell], RunResult | None]
) -> Iterator[Cell]:
    """Each run that is neither done nor another process's. It is ours until the next one."""
    failures = {cell.folder(out): failure_stamp(cell.folder(out)) for cell in cells}
    # A run that was begun may be one that kills the process, so it must not bar the others.
    waiting = sorted(cells, key=lambda cell: cell.folder(out).exists())
    while waiting:
        taken = []
        for cell in waiting:
            with claimed(folder := cell.folder(out)) as is_ours:
                if not is_ours:
                    taken.append(cell)
                elif not result(cell) and failure_stamp(folder) == failures[folder]:
                    yield cell
        # The process that had one of those may have died since.
        waiting = taken if len(taken) < len(waiting) else []


def _run(cell: Cell, data: LabelledSet, test: HeldOut, key: str, folder: Path) -> None:
    try:
        run = train_on(cell.config, data, folder)
    except Diverged as error:
        log.warning(f"{error} The tables show that this seed has diverged.")
        write_divergence(folder, key, str(error))
        return
    scores = evaluate_on(load_detector(folder), test, "test", folder / "evaluation" / "test")
    write_result(run, key, scores, test)


def _split_in_words(options: DataOptions, data: LabelledSet) -> str:
    if options.splits:
        return f"the split in {options.splits.name}"
    if data.split_by is None:
        return _SPLITS[None]
    groups = ", and groups together" if options.group_by or options.group_pattern else ""
    return f"{_SPLITS[data.split_by]}{groups} (split seed {options.split_seed})"


def _draw_figure(plan: Plan, done: list[Cell], held: HeldOut, out: Path, draft: Path) -> None:
    """On the test grains of the first subset, from each model's first seed."""
    subset = plan.subsets[0]
    first = {c.model: c for c in done if (c.subset, c.config.seed) == (subset, plan.seeds[0])}
    test = held.unseen().data
    if (
        plan.figure
        and set(plan.figure) <= first.keys()
        and sum(test.grain_counts().values()) >= embed.LEAST_GRAINS
    ):
        detectors = {model: load_detector(first[model].folder(out)) for model in plan.figure}
        embed.embed(detectors, test, draft, {} if subset == WHOLE else LATIN_NAMES)
