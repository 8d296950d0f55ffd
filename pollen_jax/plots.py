"""One look for all figures."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from pollen_jax.files import replacing

BLUE, ORANGE, GREY = "#1f6fb2", "#d9730d", "#8a8a8a"

_STYLE: Any = {
    "text.parse_math": False,  # a $ in a taxon's name stays a $
    "axes.formatter.use_mathtext": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREY]),
    "legend.frameon": False,
}


@contextlib.contextmanager
def figure(
    path: Path, width: float, height: float, layout: Any = "constrained"
) -> Iterator[Figure]:
    """A figure of this size in inches, saved when the block ends."""
    with matplotlib.rc_context(_STYLE):
        drawn = Figure((width, height), layout=layout)
        yield drawn
        with replacing(path) as draft:
            drawn.savefig(draft, dpi=min(130, 6000 / max(width, height)))
