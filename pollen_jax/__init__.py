"""Find pollen grains in microscope images and name their taxa.

The public names are listed in docs/reference.md. Every other module may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

from pollen_jax.errors import InputError
from pollen_jax.version import VERSION as __version__

if TYPE_CHECKING:
    from pollen_jax.api import (
        compare,
        evaluate,
        load_data,
        load_detector,
        load_model,
        load_plugin,
        train,
    )
    from pollen_jax.workflows.review import Review

__all__ = [
    "InputError",
    "Review",
    "__version__",
    "compare",
    "evaluate",
    "load_data",
    "load_detector",
    "load_model",
    "load_plugin",
    "losses",
    "train",
]


def __getattr__(name: str) -> Any:
    """Each is imported on first use, so that `pollen_jax.losses` loads nothing heavier than JAX."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "losses":
        return importlib.import_module("pollen_jax.losses")
    module = "pollen_jax.workflows.review" if name == "Review" else "pollen_jax.api"
    return getattr(importlib.import_module(module), name)


def __dir__() -> list[str]:
    return __all__
