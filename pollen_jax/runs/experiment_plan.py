"""An experiment's YAML file, and the runs that it stands for."""

import hashlib
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, StringConstraints, ValidationError

from pollen_jax.config import (
    Config,
    Section,
    Seed,
    config_folder,
    load_config,
    own_keys,
    parse_overrides,
)
from pollen_jax.errors import InputError, did_you_mean
from pollen_jax.files import read_yaml

Name = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]
WHOLE = "all"


class Plan(Section):
    models: Annotated[dict[Name, str | dict[str, Any]], Field(min_length=1)]
    """name → a config, or dotted keys of which `base` names the config"""

    subsets: Annotated[
        tuple[Literal["all", "pollen20l", "pollen13l", "honey8"], ...], Field(min_length=1)
    ] = ("all",)
    seeds: Annotated[tuple[Seed, ...], Field(min_length=1)] = (0, 1, 2, 3, 4)
    split_by: Literal["content", "random"] | None = None
    settings: dict[str, Any] = Field(default_factory=dict)  # dotted keys for every model
    figure: tuple[str, ...] = ()  # the models whose embeddings are drawn


class Cell(NamedTuple):
    subset: str
    model: str
    config: Config
    own_keys: frozenset[str]  # those that the plan sets, and no shipped config

    def folder(self, out: Path) -> Path:
        return out / "runs" / self.subset / self.model / f"seed{self.config.seed}"

    def key(self, fingerprint: str) -> str:
        """Tells a result of this very config and data from an older one in its folder."""
        # Without the defaults, so that keys which a later release adds do not count.
        given = self.config.model_dump_json(exclude_defaults=True)
        return hashlib.sha256(f"{fingerprint} {given}".encode()).hexdigest()[:16]


def is_plan(name: str) -> bool:
    """As opposed to the config of one run."""
    if not Path(name).is_file():
        return name.removeprefix("experiments/") in _shipped()
    return isinstance(content := read_yaml(Path(name)), dict) and "models" in content


def _shipped() -> dict[str, Path]:
    return {path.stem: path for path in (config_folder() / "experiments").glob("*.yaml")}


def load_plan(name: str, overrides: Sequence[str]) -> tuple[Plan, list[Cell]]:
    """Overrides set a key of the plan, such as seeds=[0,1], or else of every model."""
    shipped = [f"experiments/{stem}" for stem in _shipped()]
    path = Path(name) if Path(name).is_file() else _shipped().get(name.removeprefix("experiments/"))
    if path is None:
        raise InputError(
            f"'{name}' is no file and no shipped experiment. {did_you_mean(name, shipped)}"
        )
    content, given = read_yaml(path), parse_overrides(overrides)
    if not isinstance(content, dict) or "models" not in content:
        raise InputError(
            f"{path} is no experiment: it needs `models`, each with a name and a config."
        )
    if unknown := [str(key) for key in content if key not in Plan.model_fields]:
        raise InputError(
            f"{path}: unknown key '{unknown[0]}'. {did_you_mean(unknown[0], Plan.model_fields)}"
        )
    try:
        plan = Plan.model_validate(
            content | {k: given.pop(k) for k in Plan.model_fields if k in given}
        )
    except ValidationError as error:
        causes = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise InputError(f"{path}: {'; '.join(causes)}") from error
    if strange := [model for model in plan.figure if model not in plan.models]:
        raise InputError(
            f"{path}: the figure's model '{strange[0]}' is unknown. "
            f"{did_you_mean(strange[0], plan.models)}"
        )

    configs, keys = {}, {}
    for model, entry in plan.models.items():
        own = {"base": entry} if isinstance(entry, str) else dict(entry)
        if not isinstance(base := own.pop("base", None), str):
            raise InputError(f"{path}: the model '{model}' needs a `base`, such as quick.")
        source = beside if (beside := path.parent / base).is_file() else base
        configs[model] = load_config(source).updated(plan.settings, own, given)
        keys[model] = own_keys(source, plan.settings, own, given)
    grid = itertools.product(dict.fromkeys(plan.seeds), dict.fromkeys(plan.subsets), configs)
    return plan, [
        Cell(subset, model, configs[model].updated({"seed": seed}), keys[model] | {"seed"})
        for seed, subset, model in grid
    ]
