"""Users' own losses and backbones: loading them, and what a run records of them.

A plugin is Python code that adds entries to the tables below. It runs only when the user names
it. A run records names and digests, never a path or code to run.
"""

import functools
import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pollen_jax.config import Config
from pollen_jax.console import log
from pollen_jax.errors import InputError
from pollen_jax.files import digest
from pollen_jax.losses import BOX_LOSSES, CLASS_LOSSES
from pollen_jax.models import BACKBONES
from pollen_jax.runs.records import Plugin

TABLES: dict[str, Mapping[str, Any]] = {
    "loss.classification": CLASS_LOSSES,
    "loss.box": BOX_LOSSES,
    "model.backbone": BACKBONES,
}
_LIBRARIES = ("pollen_jax", "jax", "flax", "optax")  # Their functions make no entry a plugin's.


def load_plugins(sources: Iterable[str | os.PathLike[str]]) -> None:
    """Each is a Python file, or the name of an installed module."""
    for source in (os.fspath(each) for each in sources):
        if source.endswith(".py") or not all(map(str.isidentifier, source.split("."))):
            _run_file(Path(source).expanduser())
            continue
        try:
            importlib.import_module(source)
        except ModuleNotFoundError as error:
            raise InputError(
                f"--plugin {source}: {error}. Install it, or give the path of a .py file."
            ) from error


def _run_file(path: Path) -> None:
    # Under a name of its own, so that a file called models.py hides no other module.
    spec = importlib.util.spec_from_file_location(f"_plugin_{path.stem}", path.absolute())
    if not (path.is_file() and spec and spec.loader):
        raise InputError(f"--plugin {path}: there is no such .py file.")
    sys.path.append(str(path.absolute().parent))  # for the files beside it that it imports
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


def plugins_of(config: Config) -> dict[str, Plugin]:
    """By the config's key, for each entry that it chooses and that has code of the user's."""
    values = config.flat()
    found = {key: _origin(table.get(values[key], ())) for key, table in TABLES.items()}
    return {key: plugin for key, plugin in found.items() if plugin}


def _origin(entry: Iterable[Any]) -> Plugin | None:
    for part in filter(callable, entry):
        while isinstance(part, functools.partial):
            part = part.func
        if (getattr(part, "__module__", None) or "").partition(".")[0] not in _LIBRARIES:
            file = Path(getattr(inspect.getmodule(part), "__file__", None) or "")
            return Plugin(file=file.name, digest=digest(file)) if file.is_file() else Plugin()
    return None


def require_plugins(config: Config, recorded: Mapping[str, Plugin], run: Path) -> None:
    """Before a run's networks are built. `recorded` is what `plugins_of` gave when it began."""
    values, loaded = config.flat(), plugins_of(config)
    missing = [
        f"{key}={values[key]}"
        + (f" (from {file})" if (file := recorded.get(key, Plugin()).file) else "")
        for key, table in TABLES.items()
        if values[key] not in table or (key in recorded and key not in loaded)
    ]
    if missing:
        raise InputError(
            f"{run} needs {' and '.join(missing)}, which is no part of pollen-jax. Pass the file "
            "or module that defines it with --plugin or, in Python, to `load_plugin`."
        )
    for key, plugin in recorded.items():
        if plugin.digest and loaded[key].digest != plugin.digest:
            log.warning(
                f"The code of {key}={values[key]} is not the {plugin.file} that {run} was begun "
                "with. If it now computes something else, so does the run."
            )
