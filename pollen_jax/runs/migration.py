"""Converting what earlier releases stored in a run, as it is opened. Nothing is written back.

The values here are those that the earlier releases used. They must not follow today's defaults.
"""

import math
from pathlib import Path

from pollen_jax.config import Config
from pollen_jax.runs.records import FORMAT, RunInfo

_COMPOSED_BY_ORIGIN = {"people": "never", "fields": "add", "review": "add", "pictures": "replace"}
_GENERAL_FINDER = {
    "backbone": "resnet18",
    "backbone_width": 64,
    "weights": "imagenet",
    "top_level": 4,
    "width": 64,
    "head_depth": 1,
    "anchors_per_cell": 1,
    "edge_sigma": True,
}


def upgraded_info(info: RunInfo) -> RunInfo:
    # Before format 5, a split could part a slide or flipped copies, and so cannot be made again.
    keeps_split = info.keeps_stored_split or info.format < 5
    return info.model_copy(update={"format": FORMAT, "keeps_stored_split": keeps_split})


def upgraded_config(config: Config, info: RunInfo) -> Config:
    """Before format 3 these keys did not exist, and the labels' origin decided two of them."""
    is_special = info.labels_from != "people" and config.namer.grains > 0
    has_general_network = config.loss.classification != "sigmoid" and all(
        getattr(config.model, name) == value for name, value in _GENERAL_FINDER.items()
    )
    implied = {
        "input.resample": False,
        "augment.compose": _COMPOSED_BY_ORIGIN[info.labels_from],
        "model.general_finder": is_special and has_general_network,
    }
    values = config.flat()
    return config.updated({key: value for key, value in implied.items() if values[key] is None})


def arrays_folder(checkpoint: Path) -> Path:
    """In format 1, the arrays lie in the step's folder itself."""
    return checkpoint / "default" if (checkpoint / "default").is_dir() else checkpoint


def upgraded_metrics(metrics: dict[str, float]) -> dict[str, float]:
    """Those of one step. Format 1 did not measure these two."""
    return {"gradient_norm": math.nan, "learning_rate": math.nan} | metrics
