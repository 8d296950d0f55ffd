"""The `train` command: check the config against the data and the run folder, then loop."""

import contextlib
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

import filelock
import jax
import numpy as np

from pollen_jax.config import Config, recipes_digest
from pollen_jax.console import log
from pollen_jax.data.composing.mixed_slides import with_mixed_slides
from pollen_jax.data.fingerprint import fingerprint
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.errors import InputError, some_of
from pollen_jax.inference.appearance import fit_appearance
from pollen_jax.losses.objective import class_loss_for
from pollen_jax.ops.boxes import sizes
from pollen_jax.review import set_aside
from pollen_jax.runs.folder import FORMAT, VIT_FILE, Run, RunInfo
from pollen_jax.runs.membership import remember_splits, split_changes
from pollen_jax.structures import LabelledSet, corners
from pollen_jax.training import cluster
from pollen_jax.training.fitting import fit_to_data
from pollen_jax.training.initial_weights import initial_vit
from pollen_jax.training.loop import Loop
from pollen_jax.workflows.any_data import open_any

_OURS = (
    "config.yaml",
    "metrics.jsonl",
    "splits.csv",
    "checkpoints",
    "curves.png",
    "batch.jpg",
    "grains.jpg",
    VIT_FILE,
    *set_aside.OUTPUTS,
)
_MAY_CHANGE = (  # on resuming
    *("train.", "detect.", "input.microns_per_pixel", "model.weights"),
    *("namer.views", "namer.features", "namer.false_alarms"),
)


def train(
    config: Config, source: Path, options: DataOptions, out: Path, own_keys: Collection[str] = ()
) -> Run:
    """Train into `out`, or go on where an earlier call stopped.

    `own_keys` are those of `config` that the user set. The others come from a shipped recipe.
    """
    config = _with_recipe_of(out, config, own_keys)
    _check_batch_size(config)
    problems = Problems()
    with _locked(out), open_any(source, options, problems, split=True) as data:
        problems.settle()
        return _train(config, data, out)


def train_on(config: Config, data: LabelledSet, out: Path, own_keys: Collection[str] = ()) -> Run:
    """The same for a set that is checked and split already."""
    config = _with_recipe_of(out, config, own_keys)
    _check_batch_size(config)
    with _locked(out):
        return _train(config, data, out)


def _train(config: Config, data: LabelledSet, out: Path) -> Run:
    if data.labels_from == "people":
        return _train_on_slides(config, data, data, out)
    with tempfile.TemporaryDirectory() as folder:
        slides = with_mixed_slides(data, Path(folder), config.seed)
        return _train_on_slides(config, data, slides, out)


def _train_on_slides(config: Config, data: LabelledSet, slides: LabelledSet, out: Path) -> Run:
    """`data` is what the user gave, and `slides` what the networks see of it."""
    like_samples = (slides if data.labels_from == "pictures" else data).part("train")
    config = fit_to_data(_with_usable_namer(config, data), like_samples)
    run = Run(out, config, _describe(data, like_samples))
    taken = [name for name in _OURS if (out / name).exists()]
    if taken and not (out / "run.json").exists():
        raise InputError(f"{out} holds {some_of(taken)}, but is no run. Name another folder.")
    if old := _resumable(out):
        run = _resumed(old, run, data)
        vit = run.vit()
    else:
        vit = initial_vit(run.config)
        run.info.has_vit = vit is not None
        run.info.appearance = fit_appearance(like_samples, config.seed)

    loop = Loop(run, slides, vit)
    cluster.highest(0)  # Every process has read the folder before the first one writes to it.
    if cluster.is_first():
        run.write()
        remember_splits(data, out)
        set_aside.write_set_aside(data, out)
        if vit and not old:
            run.write_vit(vit)
    loop.finish()
    return run


def _resumable(out: Path) -> Run | None:
    """A run that was stopped before its first checkpoint has nothing to lose, and begins again."""
    run = Run.open(out) if (out / "run.json").exists() else None
    if run and run.info.taught:
        raise InputError(
            f"{out} was made by `teach`, and cannot be trained further. Name another folder, and "
            f"add model.weights={out} to start from its weights."
        )
    return run if run and any(run.checkpoints(w).steps() for w in ("latest", "best")) else None


def _with_recipe_of(out: Path, config: Config, own_keys: Collection[str]) -> Config:
    """The same command must resume a run after an upgrade that has changed its recipe."""
    old = _resumable(out)
    if not old or old.info.recipes == recipes_digest():
        return config
    log.info(f"{out} was begun by another release, and goes on with the recipe that it had.")
    return old.config.updated({k: value for k, value in config.flat().items() if k in own_keys})


def _with_usable_namer(config: Config, data: LabelledSet) -> Config:
    """A finder has one class, so its loss must have a background to tell that class from."""
    if class_loss_for(config.loss, len(data.taxa)).min_taxa > 1 and config.has_namer:
        log.info(
            f"The loss '{config.loss.classification}' needs several classes, so the RetinaNet "
            "names the grains itself, and there is no namer."
        )
        return config.updated({"namer.grains": 0})
    return config


def _check_batch_size(config: Config) -> None:
    size, devices, parts = config.train.batch_size, jax.device_count(), config.train.accumulate
    if size % (devices * parts):
        times = f" in train.accumulate={parts} parts" if parts > 1 else ""
        raise InputError(
            f"train.batch_size={size} cannot be shared by {devices} devices{times}. "
            f"Make it a multiple of {devices * parts}."
        )


@contextlib.contextmanager
def _locked(out: Path) -> Iterator[None]:
    """The system lifts the lock when its process dies, so a killed run leaves none behind."""
    if not cluster.is_first():
        yield
        return
    if out.is_file():
        raise InputError(f"{out} is a file. Name a folder for the run.")
    existed = out.exists()
    out.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(out / ".lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(
            f"Another process is training in {out}, and holds its lock. Wait for it, or name "
            "another folder."
        ) from error
    try:
        yield
    finally:
        if not (out / "run.json").exists():  # refused before it began
            (out / ".lock").unlink(missing_ok=True)
            if not existed and not any(out.iterdir()):
                out.rmdir()
        lock.release()


def _describe(data: LabelledSet, train: LabelledSet) -> RunInfo:
    sides = sizes(corners([box for image in train.images for box in image.grains]))
    return RunInfo(
        devices=jax.device_count(),
        taxa=data.taxa,
        data_fingerprint=fingerprint(data),
        relabelling=data.relabelling,
        labels_from=data.labels_from,
        recipes=recipes_digest(),
        train_images=len(train.images),
        image_sizes=[size for size, _ in Counter(i.size for i in train.images).most_common(50)],
        grain_size=train.median_grain_size(),
        # The bound keeps one absurd box from making every tile huge.
        largest_grain=round(float(min(sides.max(), 3 * np.quantile(sides, 0.99))), 1),
    )


def _resumed(old: Run, new: Run, data: LabelledSet) -> Run:
    """`old`, with those of `new`'s settings that may change. Any other change is refused."""
    way_out = (
        f"Name another folder or, to start from its weights, add model.weights={old.path} too."
    )
    if old.info.data_fingerprint != new.info.data_fingerprint:
        taxa = sorted(set(old.info.taxa) ^ set(new.info.taxa))
        difference = (
            f"the taxa differ in {some_of(taxa)}" if taxa else split_changes(data, old.path)
        )
        raise InputError(f"{old.path} was trained on other data: {difference}. {way_out}")
    before, after = old.config.flat(), new.config.flat()
    changed = {
        key: f"{key} was {before[key]} and is now {after[key]}"
        for key in before
        if before[key] != after[key]
    }
    if fixed := [
        text
        for key, text in changed.items()
        if key == "train.batch_size" or not key.startswith(_MAY_CHANGE)
    ]:
        raise InputError(f"{old.path} has another config: {'; '.join(fixed)}. {way_out}")
    if changed:
        log.info(f"Changed since the run began: {'; '.join(changed.values())}.")
    facts = {"format": FORMAT, "devices": new.info.devices, "finished": False, "diverged": False}
    return Run(old.path, old.config.updated(after), old.info.model_copy(update=facts))
