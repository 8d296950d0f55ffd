"""The `fetch` command."""

from collections.abc import Sequence
from pathlib import Path

from pollen_jax.config import load_config
from pollen_jax.console import log
from pollen_jax.runs.experiment_plan import is_plan, load_plan
from pollen_jax.runs.pretrained import fetch_backbone
from pollen_jax.training.initial_weights import vit_file


def fetch(name: str, overrides: Sequence[str]) -> list[Path]:
    """Download what a config or an experiment starts from. Returns the backbones' files."""
    if is_plan(name):
        configs = list({cell.model: cell.config for cell in load_plan(name, overrides)[1]}.values())
    else:
        configs = [load_config(name, overrides)]
    for file in dict.fromkeys(filter(None, map(vit_file, configs))):
        log.info(f"The frozen features, for namer.features, are in {file}.")
    return list(dict.fromkeys(filter(None, (fetch_backbone(c.model) for c in configs))))
