"""Typed settings of a run. The defaults follow the paper's protocol.

docs/configuration.md explains each key.
"""

import functools
import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from pollen_jax.errors import InputError, did_you_mean
from pollen_jax.files import read_yaml
from pollen_jax.yaml_text import parse_yaml

ANY_GRAIN = "grain"  # the one class of a finder that names no taxon

Share = Annotated[float, Field(ge=0, le=1)]
Jitter = Annotated[float, Field(ge=0, lt=1)]
Side = Annotated[int, Field(ge=32, le=4096)]
Sizes = Annotated[tuple[PositiveFloat, ...], Field(min_length=1)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class InputConfig(Section):
    short_side: Side = 800
    long_side: Side = 1333
    grain_pixels: PositiveFloat | None = None
    scale: Annotated[float, Field(gt=0, le=16)] | None = None
    crop: tuple[Side, Side] | None = None
    microns_per_pixel: NonNegativeFloat | None = None
    resample: bool | None = None


class AugmentConfig(Section):
    flips: bool = True
    quarter_turns: bool = True
    rotation: NonNegativeFloat = 0.1
    shift: Jitter = 0.1
    shear: Jitter = 0.1
    zoom: Jitter = 0.1
    colour: Jitter = 0.1
    round_grains: bool = False
    paste: NonNegativeInt | None = 0
    compose: Literal["never", "add", "replace"] | None = None


class ModelConfig(Section):
    backbone: str = "resnet50"
    backbone_width: PositiveInt = 64
    weights: str | None = "imagenet"
    general_finder: bool | None = None
    frozen_stages: Annotated[int, Field(ge=0, le=5)] = 0
    top_level: Annotated[int, Field(ge=3, le=7)] = 7
    width: PositiveInt = 256
    head_depth: NonNegativeInt = 4
    head_leak: Jitter = 0.0
    head_init: Literal["he", "normal"] = "he"
    anchor_sizes: Sizes | None = (32, 64, 128, 256, 512)
    anchor_scales: Sizes = (1, 2 ** (1 / 3), 2 ** (2 / 3))
    anchor_ratios: Sizes = (0.5, 1, 2)
    edge_sigma: bool = False

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(2**level for level in range(3, self.top_level + 1))

    @property
    def architecture(self) -> Self:
        """Without the keys that only say how training starts. Under jit, equal ones share code."""
        return self.model_copy(update={"weights": None, "general_finder": None, "frozen_stages": 0})

    @property
    def anchors_per_cell(self) -> int:
        return len(self.anchor_scales) * len(self.anchor_ratios)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.anchor_sizes and len(self.anchor_sizes) != len(self.strides):
            raise ValueError(
                f"top_level={self.top_level} needs {len(self.strides)} anchor_sizes, one a level; "
                "or set model.anchor_sizes=null to fit them to the grains"
            )
        if self.weights is None and self.frozen_stages:
            raise ValueError("random weights cannot be frozen: set model.frozen_stages=0")
        return self


class NamerConfig(Section):
    kind: str | None = None
    grains: Annotated[int, Field(ge=0, le=1024)] = 0
    pixels: Annotated[int, Field(ge=32, le=512)] = 96
    surroundings: Annotated[float, Field(ge=1, le=8)] | None = None
    aspect: Annotated[float, Field(ge=0.25, le=4)] | None = 1.0
    rotation: NonNegativeFloat = 0.785
    rate_factor: PositiveFloat = 1.0
    smoothing: Jitter = 0.0
    views: Literal[1, 2, 4, 8] = 1
    second_view_below: Share = 0.0
    second_look: bool | None = False
    features: str | None = "auto"
    features_depth: Annotated[float, Field(gt=0, le=1)] = 0.5
    false_alarms: Annotated[float, Field(ge=0, le=0.5)] = 0.01


class LossConfig(Section):
    classification: str = "softmax_uniform"
    box: str = "smooth_l1"
    bayesian: bool = True
    sigma: Literal["weighs", "measures"] = "weighs"
    alpha: PositiveFloat = 0.25
    gamma: NonNegativeFloat = 2.0
    box_weight: NonNegativeFloat = 1.0
    iou_weight: NonNegativeFloat = 0.0
    matcher: Literal["iou", "atss"] = "iou"

    @property
    def sigma_weighs(self) -> bool:
        return self.bayesian and self.sigma == "weighs"

    @property
    def sigma_measures(self) -> bool:
        return self.bayesian and self.sigma == "measures"

    @model_validator(mode="after")
    def _learns_background(self) -> Self:
        if self.classification == "sigmoid" and self.alpha >= 1:
            raise ValueError(
                f"the sigmoid loss weighs background by 1 − alpha, so at alpha={self.alpha:g} it "
                "would find grains everywhere: set loss.alpha below 1, such as 0.25"
            )
        return self


class OptimizerConfig(Section):
    kernels: Literal["adam", "muon"] = "adam"
    rate: PositiveFloat = 1e-5
    backbone_rate_factor: PositiveFloat = 1.0
    finder_rate_factor: PositiveFloat | None = 1.0
    sigma_rate: NonNegativeFloat = 1e-5
    weight_decay: NonNegativeFloat = 0.0
    clip_norm: PositiveFloat | None = 0.001
    schedule: Literal["plateau", "cosine"] = "plateau"
    average: Jitter = 0.0


class TrainConfig(Section):
    steps: PositiveInt = 100_000
    batch_size: PositiveInt = 2
    log_every: PositiveInt = 50
    checkpoint_every: PositiveInt = 1000
    keep_every: PositiveInt | None = None
    validate_every: PositiveInt | None = None
    patience: PositiveInt | None = 10
    min_gain: Share = 0.01
    accumulate: PositiveInt = 1
    workers: Annotated[int, Field(ge=0, le=256)] | None = None
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    tensorboard: bool = False
    profile: bool = False


class DetectConfig(Section):
    min_score: Share = 0.05
    suppression_iou: Share = 0.5
    max_detections: Annotated[int, Field(ge=1, le=10_000)] = 300
    views: Literal[1, 2, 4, 8] = 1
    border: Annotated[int, Field(ge=0, le=256)] = 0
    reach: Annotated[float, Field(ge=32)] | None = None
    less_likely: Annotated[float, Field(gt=0, le=1)] = 0.2
    drop_fragments: bool = False
    box_voting: bool = False
    sigma_penalty: NonNegativeFloat = 0.0


class Config(Section):
    seed: Seed = 0
    input: InputConfig = InputConfig()
    augment: AugmentConfig = AugmentConfig()
    model: ModelConfig = ModelConfig()
    namer: NamerConfig = NamerConfig()
    loss: LossConfig = LossConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    train: TrainConfig = TrainConfig()
    detect: DetectConfig = DetectConfig()

    @property
    def namer_kind(self) -> str:
        """A key of `detection.namers.NAMERS`."""
        return self.namer.kind or ("crop" if self.namer.grains else "head")

    @property
    def finder_is_class_agnostic(self) -> bool:
        """Unless its own head names the grains, the RetinaNet knows one class: a grain."""
        return self.namer_kind != "head"

    def finder_classes(self, taxa: Sequence[str]) -> tuple[str, ...]:
        return (ANY_GRAIN,) if self.finder_is_class_agnostic else tuple(taxa)

    def flat(self) -> dict[str, Any]:
        """Every value under its dotted key."""
        return _flatten(self.model_dump(mode="json"))

    def updated(self, *changes: Mapping[str, Any]) -> "Config":
        """A copy with these keys set, which may be dotted or nested. Later ones win."""
        values = self.flat()
        for change in changes:
            values |= _flatten(change)
        return _validate(values, "config")

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def config_folder() -> Path:
    """A wheel holds it inside the package, a checkout beside it."""
    package = Path(__file__).parent
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def shipped_configs() -> dict[str, Path]:
    folder = config_folder()
    paths = sorted(p for p in folder.rglob("*.yaml") if p.parent.name != "experiments")
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in paths}


def load_config(name: str | Path, overrides: Iterable[str] | Mapping[str, Any] = ()) -> Config:
    """Read a YAML file or a shipped config, then apply overrides, as keys or as `key=value`."""
    # Every config.yaml of a run before format 4 has this key, and may be given to `train`.
    values = {key: value for key, value in _read(str(name)).items() if key != "namer.frozen_vote"}
    given = overrides if isinstance(overrides, Mapping) else parse_overrides(overrides)
    return _validate(values | _flatten(given), f"config {name}")


def own_keys(name: str | Path, *changes: Mapping[str, Any]) -> frozenset[str]:
    """The keys that the user set, in a file or in `changes`, and did not leave to a recipe."""
    in_file = read_yaml(Path(name)) if Path(name).is_file() else {}
    return frozenset(key for part in (in_file, *changes) for key in _flatten(part)) - {"base"}


@functools.cache
def recipes_digest() -> str:
    """Changes whenever a release changes a shipped config, or the keys and their defaults."""
    recipes = {name: load_config(path).flat() for name, path in shipped_configs().items()}
    return hashlib.sha256(json.dumps(recipes, sort_keys=True).encode()).hexdigest()[:12]


def parse_overrides(overrides: Iterable[str]) -> dict[str, Any]:
    values = {}
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise InputError(f"'{override}' is no override: write key=value, as in train.steps=50.")
        try:
            values[key.strip()] = parse_yaml(text)
        except yaml.YAMLError as error:
            raise InputError(f"Cannot read the value in '{override}': {error}") from error
    return values


def _read(name: str) -> dict[str, Any]:
    shipped = shipped_configs()
    path = Path(name) if Path(name).is_file() else shipped.get(name.removesuffix(".yaml"))
    if path is None:
        raise InputError(
            f"'{name}' is no file and no shipped config. {did_you_mean(name, shipped)}"
        )
    content = read_yaml(path)
    if not isinstance(content, dict):
        raise InputError(f"{path}: a config holds `key: value` lines, such as `base: quick`.")
    values = _flatten(content)
    if "base" not in values:
        return values
    base = values.pop("base")
    if str(base) not in shipped:
        raise InputError(
            f"{path}: base must be a shipped config. {did_you_mean(str(base), shipped)}"
        )
    return {**_read(str(shipped[base])), **values}


def _flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        name = f"{prefix}{key}"
        more = _flatten(value, f"{name}.") if isinstance(value, dict) else {name: value}
        if twice := sorted(flat.keys() & more.keys()):
            raise InputError(f"The setting {twice[0]} is given twice. Keep one.")
        flat |= more
    return flat


def _validate(values: Mapping[str, Any], source: str) -> Config:
    known = Config().flat()
    nested: dict[str, Any] = {}
    for key, value in values.items():
        if key not in known:
            raise InputError(f"{source}: unknown key '{key}'. {did_you_mean(key, known)}")
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    try:
        return Config.model_validate(nested)
    except ValidationError as error:
        causes = [
            f"{'.'.join(map(str, e['loc']))}: {e['msg'].removeprefix('Value error, ')}"
            + ("" if isinstance(e["input"], dict) else f" (got {e['input']!r})")
            for e in error.errors()
        ]
        raise InputError(f"{source}: {'; '.join(causes)}") from error
