"""A series of Orbax checkpoints in which a failure never costs an earlier one."""

import contextlib
import json
import logging
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import orbax.checkpoint as ocp

from pollen_jax.console import log
from pollen_jax.errors import InputError
from pollen_jax.runs.migration import arrays_folder, upgraded_metrics
from pollen_jax.runs.records import Validation

KEPT = 2
SET_ASIDE = "set_aside"  # beside the series' folders
ATTEMPTS, PAUSE_SECONDS = 2, 0.5


class Checkpoint(NamedTuple):
    step: int
    arrays: dict[str, dict[str, np.ndarray]]  # part → path → array
    validation: Validation | None = None  # if these very weights were validated
    log_var: Mapping[str, float] = {}  # the learnt s = log σ², by task
    unlogged: Sequence[dict[str, float]] = ()  # the metrics of the steps since the last logged line


class Checkpoints:
    """Arrays are saved from the host, so any number of devices can load them."""

    def __init__(self, folder: Path, keeps_all: bool = False) -> None:
        self.folder, self.keeps_all = folder.absolute(), keeps_all

    def steps(self) -> list[int]:
        """Newest first. Orbax gives a folder its plain number only once it is whole."""
        # Unlike `glob`, `iterdir` does not take a folder that cannot be read for an empty one.
        names = [p.name for p in self.folder.iterdir()] if self.folder.exists() else []
        return sorted((int(name) for name in names if name.isdigit()), reverse=True)

    def newest(self) -> Checkpoint | None:
        """The newest that is not damaged, or None if there are none at all."""
        return self.at(*steps) if (steps := self.steps()) else None

    def at(self, *steps: int) -> Checkpoint:
        """The first of these that is not damaged."""
        for step in steps:
            if found := self._read(step):
                return found
        raise InputError(
            f"No checkpoint in {self.folder} can be read, and nothing was changed. If the disk or "
            "the network had a fault, try again. If not, copy the run again, or remove that folder."
        )

    def _read(self, step: int) -> Checkpoint | None:
        path = self.folder / str(step)
        with _quiet():
            for _ in range(ATTEMPTS):
                try:
                    return _restored(path, step)
                except Exception as error:  # Orbax and TensorStore raise all kinds.
                    cause = " ".join(str(error).split())[:100]
                time.sleep(PAUSE_SECONDS)  # The fault may pass, and TensorStore's threads end.
        # Those errors do not tell a bad disk from bad content. This does: it raises OSError.
        for file in (entry for entry in path.rglob("*") if entry.is_file()):
            file.read_bytes()
        log.warning(f"The checkpoint {path} is damaged and is passed over ({cause}).")
        return None

    def save(self, checkpoint: Checkpoint) -> None:
        """Returns once it is on the disk."""
        self.folder.mkdir(parents=True, exist_ok=True)
        for step in (step for step in self.steps() if step >= checkpoint.step):
            self._set_aside(step)
        options = ocp.CheckpointManagerOptions(
            preservation_policy=ocp.checkpoint_managers.LatestN(None if self.keeps_all else KEPT),
            create=False,
            cleanup_tmp_directories=True,
            enable_async_checkpointing=False,
            save_root_metadata=False,
            lightweight_initialize=True,
            multiprocessing_options=_alone(),
        )
        metadata = _metadata_of(checkpoint)
        try:
            with (
                _quiet(),
                ocp.CheckpointManager(
                    self.folder, options=options, item_handlers=_handler()
                ) as kept,
            ):
                arrays = ocp.args.PyTreeSave(checkpoint.arrays)
                kept.save(checkpoint.step, args=arrays, force=True, custom_metadata=metadata)
        except Exception as error:
            raise OSError(
                f"Cannot save step {checkpoint.step} in {self.folder} ({str(error)[:200]}). If the "
                "disk is full, free some of it: the same command then resumes from the checkpoint "
                "before."
            ) from error

    def _set_aside(self, step: int) -> None:
        """Its work is being done again. It may only have seemed damaged, so it is not removed."""
        (aside := self.folder.parent / SET_ASIDE).mkdir(exist_ok=True)
        place = Path(tempfile.mkdtemp(prefix=f"{self.folder.name}-", dir=aside)) / str(step)
        (self.folder / str(step)).rename(place)
        log.info(f"An earlier checkpoint of step {step} is moved to {place}, and may be removed.")


def _metadata_of(checkpoint: Checkpoint) -> dict[str, Any]:
    validation = checkpoint.validation.model_dump(mode="json") if checkpoint.validation else {}
    return validation | {
        "log_var": dict(checkpoint.log_var),
        "unlogged": list(checkpoint.unlogged),
        "checksum": _checksum(checkpoint.arrays),
    }


def _restored(path: Path, step: int) -> Checkpoint:
    checkpointer = ocp.Checkpointer(_handler(), multiprocessing_options=_alone())
    arrays = checkpointer.restore(arrays_folder(path))
    metadata = json.loads((path / "_CHECKPOINT_METADATA").read_bytes())["custom_metadata"]
    if metadata["checksum"] != _checksum(arrays):
        raise ValueError("its checksum differs")
    is_validated = "calibration" in metadata
    return Checkpoint(
        step,
        arrays,
        Validation.model_validate(metadata | {"step": step}) if is_validated else None,
        metadata.get("log_var", {}),
        tuple(map(upgraded_metrics, metadata.get("unlogged", ()))),
    )


def _alone() -> ocp.options.MultiprocessingOptions:
    """Orbax is not to wait for the job's other processes."""
    process = jax.process_index()
    return ocp.options.MultiprocessingOptions(
        primary_host=process, active_processes={process}, barrier_sync_key_prefix=str(process)
    )


def _handler() -> ocp.PyTreeCheckpointHandler:
    return ocp.PyTreeCheckpointHandler(multiprocessing_options=_alone())


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Besides raising an error, Orbax and TensorStore print a traceback for every array."""
    loggers = {logger: logger.level for logger in map(logging.getLogger, ("absl", "asyncio"))}
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    hook, sys.unraisablehook = sys.unraisablehook, lambda _: None
    try:
        yield
    finally:
        sys.unraisablehook = hook
        for logger, level in loggers.items():
            logger.setLevel(level)


def _checksum(arrays: Any) -> int:
    checksum = 0
    for leaf in jax.tree.leaves(arrays):
        checksum = zlib.crc32(np.asarray(leaf).tobytes(), checksum)
    return checksum
