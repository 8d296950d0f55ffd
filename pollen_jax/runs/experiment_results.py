"""What an experiment keeps of each run: its result, its failure, and which process has it."""

import contextlib
import hashlib
import json
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pollen_jax.data.splits.relatives import HeldOut
from pollen_jax.evaluation.comparison import jackknife
from pollen_jax.evaluation.scoring import Scores
from pollen_jax.files import read_json, require_format, try_lock, write_json, write_text
from pollen_jax.runs.folder import Run
from pollen_jax.version import software

FORMAT = 2
RunResult = dict[str, Any]  # result.json


def read_result(folder: Path, key: str) -> RunResult | None:
    """None if the run still has to be done or scored. `key` is its `Cell.key`."""
    if not (path := folder / "result.json").exists():
        return None
    require_format(result := read_json(path), FORMAT, path)
    if result["key"] != key:
        return None
    if result["format"] == FORMAT:
        return result
    # Format 1 scored the whole split alone. Only the run's checkpoint can give the rest.
    return None if any(folder.glob("checkpoints/*/*")) else result | {"is_unscreened": True}


def write_result(run: Run, key: str, scores: Scores, held: HeldOut) -> None:
    def with_jackknife(own: Scores, images: HeldOut) -> RunResult:
        slides = json.dumps([[i.digest for i in images.data.images], images.families.tolist()])
        found = jackknife(own.matches, images.families)
        return own.summary | {
            "slides": len(set(images.families.tolist())),
            "slides_digest": hashlib.sha256(slides.encode()).hexdigest()[:16],
            "jackknife": found and found._asdict(),
        }

    per_epoch = run.info.train_images / run.config.train.batch_size
    steps = {"best": scores.summary["step"], "last": run.metrics()[-1]["step"]}
    result = with_jackknife(scores, held.unseen()) | {
        "epochs": {which: step / per_epoch for which, step in steps.items()},
        "whole_split": scores.whole_split and with_jackknife(scores.whole_split, held),
    }
    _write(run.path, key, result)


def write_divergence(folder: Path, key: str, cause: str) -> None:
    """It is a result like any other: the same seed would diverge again."""
    _write(folder, key, {"diverged": cause, **software()})


def _write(folder: Path, key: str, result: RunResult) -> None:
    write_json(folder / "result.json", {"format": FORMAT, "key": key, **result})
    _failure_file(folder).unlink(missing_ok=True)


def write_failure(folder: Path) -> None:
    """Of the exception that is being handled."""
    write_text(_failure_file(folder), traceback.format_exc())


def failure_stamp(folder: Path) -> int | None:
    """Changes whenever the run fails."""
    with contextlib.suppress(FileNotFoundError):
        return _failure_file(folder).stat().st_mtime_ns
    return None


def _failure_file(folder: Path) -> Path:
    return folder.with_suffix(".failed.txt")


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[bool]:
    """Whether this process now has the run to itself. The system ends a dead process's claim."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = try_lock(folder.with_name(f".{folder.name}.claim"))
    try:
        yield bool(lock)
    finally:
        if lock:
            lock.release()
