"""Find pollen grains in microscope images and name their taxa.

The public names are listed in docs/reference.md. Every other module may change.
"""

import os
from typing import TYPE_CHECKING, Any

from pollen_jax.errors import InputError

if TYPE_CHECKING:
    from pollen_jax.detection.detector import Detector
    from pollen_jax.workflows.review import Review

__all__ = ["InputError", "Review", "load_detector", "losses"]


def __getattr__(name: str) -> Any:
    if name != "Review":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from pollen_jax.workflows.review import Review  # late, as in `load_detector`

    return Review


def load_detector(run: str | os.PathLike[str]) -> "Detector":
    """Open a run folder's best checkpoint as a function from an image to its grains.

    Args:
        run: A folder that `train` wrote.

    Returns:
        A callable `detector(image, scale=None)`. See its `__call__`.

    Raises:
        InputError: If the folder is no run, or holds no checkpoint.
    """
    # Imported here so that `pollen_jax.losses` loads nothing heavier than JAX.
    from pollen_jax.detection import loading

    return loading.load_detector(run)
