"""What may differ between a run and the command that takes it up again."""

from collections.abc import Collection
from pathlib import Path

from pollen_jax.config import Config, recipes_digest
from pollen_jax.console import log
from pollen_jax.errors import InputError, some_of
from pollen_jax.runs.checkpoints import Checkpoints
from pollen_jax.runs.folder import Run
from pollen_jax.runs.membership import INHERITED, OWN, StoredSplits, split_changes
from pollen_jax.structures import Grouping, LabelledSet
from pollen_jax.training.initial_weights import earlier_run

# These change no result.
HARMLESS = (
    *("train.log_every", "train.checkpoint_every", "train.accumulate", "train.workers"),
    *("train.keep_every", "train.tensorboard", "train.profile"),
)
_MAY_CHANGE = ("train.", "detect.", "namer.views", "namer.false_alarms")
# Their files may have moved. The run goes on recording those that it really started from.
_READ_ONCE = ("model.weights", "model.general_finder", "namer.features")


def resumable(out: Path) -> Run | None:
    """A run that was stopped before its first checkpoint has nothing to lose, and begins again."""
    has_saved = any(Checkpoints(out / "checkpoints" / w).steps() for w in ("latest", "best"))
    if not (has_saved and (out / "run.json").exists()):
        return None
    if (run := Run.open(out)).info.taught or run.info.rejected:
        raise InputError(
            f"{out} was made by `teach`, and cannot be trained further. Name another folder, and "
            f"add model.weights={out} to start from its weights."
        )
    return run


def with_recipe_of(old: Run | None, config: Config, own_keys: Collection[str]) -> Config:
    """The same command must resume a run after an upgrade that has changed its recipe."""
    if not old or old.info.recipes == recipes_digest():
        return config
    return old.config.updated({k: value for k, value in config.flat().items() if k in own_keys})


def binding_splits(config: Config, old: Run | None) -> StoredSplits:
    """Those that a run's data must keep: the ones of the runs that its weights come from."""
    if not old:
        earlier = earlier_run(config)
        return StoredSplits.of([earlier.path] if earlier else [])
    return StoredSplits.of(
        [old.path], (OWN, INHERITED) if old.info.keeps_stored_split else (INHERITED,)
    )


def inherited_grouping(config: Config, old: Run | None) -> Grouping:
    """How slides are told unless the user says otherwise: as the run, or its weights' run, did."""
    earlier = old or earlier_run(config)
    return earlier.info.grouping if earlier else Grouping()


def _may_change(key: str, config: Config) -> bool:
    if key == "input.microns_per_pixel":
        return not config.input.resample  # Then it only describes the images.
    return key.startswith(_MAY_CHANGE) and key != "train.batch_size"


def differences(before: Config, after: Config) -> dict[str, str]:
    """In words, by key."""
    old, new = before.flat(), after.flat()
    return {k: f"{k} was {old[k]} and is now {new[k]}" for k in old if old[k] != new[k]}


def resumed(old: Run, new: Run, data: LabelledSet) -> Run:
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

    changed = differences(old.config, new.config)
    too_late = [changed.pop(key) for key in _READ_ONCE if key in changed]
    if new.config.train.steps < max(old.checkpoints("latest").steps(), default=0):
        too_late += [changed.pop("train.steps")] if "train.steps" in changed else []
    if fixed := [text for key, text in changed.items() if not _may_change(key, old.config)]:
        raise InputError(f"{old.path} has another config: {'; '.join(fixed)}. {way_out}")
    if too_late:
        log.warning(
            f"The run is past the point where this could take effect: {'; '.join(too_late)}. It "
            "keeps what it had. For a run with the new value, name another folder."
        )
    if changed:
        log.info(f"Changed since the run began: {'; '.join(changed.values())}.")
    if old.info.recipes != recipes_digest():
        log.info(f"{old.path} was begun by another release, and keeps the recipe that it had.")
    config = old.config.updated({key: new.config.flat()[key] for key in changed})
    facts: dict[str, object] = {"devices": new.info.devices, "finished": False, "diverged": False}
    facts["misstated_microns"] = new.info.misstated_microns
    return Run(old.path, config, old.info.model_copy(update=facts))
