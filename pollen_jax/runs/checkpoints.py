"""A series of Orbax checkpoints in which a failure never costs an earlier one."""

import shutil
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import orbax.checkpoint as ocp

from pollen_jax.console import log

KEPT = 2


class Checkpoint(NamedTuple):
    step: int
    arrays: dict[str, dict[str, np.ndarray]]  # part → path → array
    notes: dict[str, Any]  # JSON


class Checkpoints:
    """Arrays are saved from the host, so any number of devices can load them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()

    def steps(self) -> list[int]:
        """Newest first. Orbax gives a folder its plain number only once it is whole."""
        return sorted(
            (int(p.name) for p in self.folder.glob("*") if p.name.isdigit()), reverse=True
        )

    def newest(self) -> Checkpoint | None:
        """The newest that is not damaged."""
        for step in self.steps():
            path = self.folder / str(step)
            try:
                checkpointer = _checkpointer()
                arrays, notes = (
                    checkpointer.restore(path),
                    checkpointer.metadata(path).custom_metadata,
                )
                if notes.pop("checksum") != _checksum(arrays):
                    raise ValueError("its checksum differs")
                return Checkpoint(step, arrays, notes)
            except Exception as error:  # Orbax and TensorStore raise all kinds
                log.warning(
                    f"The checkpoint {path} is damaged and is passed over ({str(error)[:100]})."
                )
        return None

    def save(self, checkpoint: Checkpoint) -> None:
        path = self.folder / str(checkpoint.step)
        self.folder.mkdir(parents=True, exist_ok=True)
        notes = {**checkpoint.notes, "checksum": _checksum(checkpoint.arrays)}
        try:
            _checkpointer().save(path, checkpoint.arrays, force=True, custom_metadata=notes)
        except Exception as error:
            raise OSError(
                f"Cannot save {path} ({str(error)[:200]}). If the disk is full, free some of it: "
                "the same command then resumes from the checkpoint before."
            ) from error
        finally:
            for draft in self.folder.glob("*.orbax-checkpoint-tmp*"):
                shutil.rmtree(draft, ignore_errors=True)
        # Any with a higher step was damaged, or belongs to work that has since been done again.
        earlier = [step for step in self.steps() if step <= checkpoint.step]
        for step in set(self.steps()) - set(earlier[:KEPT]):
            shutil.rmtree(self.folder / str(step))


def _checkpointer() -> ocp.Checkpointer:
    """One that works alone, without waiting for the job's other processes."""
    process = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(
        primary_host=process, active_processes={process}, barrier_sync_key_prefix=str(process)
    )
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _checksum(arrays: Any) -> int:
    checksum = 0
    for leaf in jax.tree.leaves(arrays):
        checksum = zlib.crc32(np.asarray(leaf).tobytes(), checksum)
    return checksum
