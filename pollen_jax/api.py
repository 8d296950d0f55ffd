"""The work of the commands, from Python. docs/python.md shows it in use.

Each function imports its workflow when it runs, so that a detector does not wait for training's
libraries. Bad input raises `InputError`.
"""

import atexit
import contextlib
import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from pollen_jax.config import load_config, own_keys
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.detection import loading
from pollen_jax.detection.detector import Detector
from pollen_jax.detection.model import Model
from pollen_jax.errors import InputError, did_you_mean
from pollen_jax.runs.folder import Run
from pollen_jax.runs.plugins import load_plugins
from pollen_jax.structures import LabelledSet

Location = str | os.PathLike[str]

_unpacked = contextlib.ExitStack()  # the zips of `load_data`, whose pictures are read on demand
atexit.register(_unpacked.close)


def train(
    config: Location,
    data: Location | LabelledSet,
    out: Location,
    settings: Mapping[str, Any] | None = None,
    **options: Any,
) -> Run:
    """Train a detector, or resume where an earlier call stopped.

    Args:
        config: A shipped config's name, such as "quick", or a YAML file.
        data: A folder, zip, label file or prepared set, or what `load_data` returns.
        out: The run folder.
        settings: Config keys, such as {"train.steps": 500}.
        **options: The commands' data options, such as split_by="random".

    Returns:
        The run, with its `path`, `config` and `metrics()`. It serves wherever a run folder does.
    """
    from pollen_jax.workflows import train as workflow

    name, settings = os.fspath(config), settings or {}
    given = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in settings.items()}
    wanted = load_config(name, given)
    return workflow.train(wanted, _data(data), _options(options), Path(out), own_keys(name, given))


def evaluate(
    run: Location,
    data: Location | LabelledSet,
    split: str = "test",
    checkpoint: str | int = "best",
    *,
    out: Location | None = None,
    scale: float | None = None,
    views: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Score a checkpoint ("best", "latest" or a step), and write its tables and figures.

    The other arguments are those of the command. Returns what its `--json` prints.
    """
    from pollen_jax.workflows import evaluate as workflow

    opened, folder = Run.open(Path(run)), Path(out) if out else None
    return workflow.evaluate(
        opened, _data(data), _options(options), split, checkpoint, scale, views, folder
    ).summary


def compare(
    *models: Location, data: Location | LabelledSet, split: str = "test", **options: Any
) -> dict[str, Any]:
    """Score runs, or files of results, on the same images. Returns what `compare --json` prints."""
    from pollen_jax.workflows import compare as workflow

    names = [os.fspath(model) for model in models]
    return workflow.compare(names, _data(data), _options(options), split)


def load_data(data: Location, **options: Any) -> LabelledSet:
    """Read, check and split a labelled set, as `train` does with the same data options."""
    from pollen_jax.workflows.any_data import open_any

    problems = Problems()
    opened = _unpacked.enter_context(open_any(Path(data), _options(options), problems, split=True))
    problems.settle()
    return opened


def load_detector(run: Location, checkpoint: str | int = "best") -> Detector:
    """Open a run as a function from an image, or a list of images, to their grains."""
    return loading.load_detector(run, checkpoint)


def load_model(run: Location, checkpoint: str | int = "best") -> Model:
    """A run's bare networks, as Flax modules with their parameters."""
    return Model.of(Run.open(Path(run)), checkpoint)


def load_plugin(source: Location) -> None:
    """Run a .py file, or import a module, that adds a loss or a backbone, as `--plugin` does."""
    load_plugins([source])


def _data(data: Location | LabelledSet) -> Path | LabelledSet:
    return data if isinstance(data, LabelledSet) else Path(data)


def _options(given: Mapping[str, Any]) -> DataOptions:
    known = [field.name for field in dataclasses.fields(DataOptions)]
    if unknown := [name for name in given if name not in known]:
        raise InputError(f"There is no option '{unknown[0]}'. {did_you_mean(unknown[0], known)}")
    try:
        return TypeAdapter(DataOptions).validate_python(given)
    except ValidationError as error:
        causes = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise InputError("; ".join(causes)) from error
