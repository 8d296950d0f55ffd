"""What a run records about its data and its validation. docs/formats.md describes the files."""

from typing import Any

from pydantic import BaseModel, ConfigDict, JsonValue, field_serializer, field_validator

from pollen_jax.config import Config
from pollen_jax.evaluation.counts import ConfusionCell, CountErrors
from pollen_jax.evaluation.expected_error import ExpectedError
from pollen_jax.structures import Grouping, LabelOrigin, Relabelling

FORMAT = 5
# A count's error depends on these keys, which can be changed after training.
_COUNTING_KEYS = (
    *("detect.views", "detect.min_score", "detect.suppression_iou", "detect.border"),
    *("detect.drop_fragments", "detect.box_voting", "namer.views"),
)


class CalibrationParameters(BaseModel):
    """`training.score_fit` fits them, and `detection.calibration` applies them."""

    model_config = ConfigDict(frozen=True)

    grain_weights: tuple[float, float, float] = (1.0, 0.0, 0.0)  # on `grain_evidence`
    temperature: float = 1.0  # of the softmax over taxa
    sigma_factor: float = 1.0
    threshold: float = 0.5  # on the probability of being a grain
    taxon_thresholds: dict[str, float] = {}  # for the taxa that need one of their own
    # Strangeness is a weighted sum of a grain's `distances`, plus the offset. It is 0 for a usual
    # grain, and past 1 a grain is indeterminate.
    distance_weights: tuple[float, ...] = ()
    distance_offset: float = 0.0


class Validation(BaseModel):
    """What was fitted to the validation images at one step, and how the model scored on them."""

    model_config = ConfigDict(frozen=True)

    step: int
    val_map50: float
    val_ap50: dict[str, float] = {}  # by taxon. Before format 5 it was not kept.
    calibration: CalibrationParameters
    val_counts: CountErrors
    confusion: list[
        ConfusionCell
    ] = []  # that `val_counts` sums up. Before format 4 it was not kept.
    expected_error: ExpectedError | None = None
    log_var: dict[str, float] = {}
    settings: dict[str, JsonValue] = {}  # the `counting_settings` that it was measured with


def counting_settings(config: Config) -> dict[str, JsonValue]:
    values = config.flat()
    return {key: values[key] for key in _COUNTING_KEYS}


class Appearance(BaseModel):
    """The training images, by the measures of `detection.appearance`."""

    background_low: list[float]
    background_high: list[float]
    grain_medians: dict[str, list[float]]  # by taxon
    grain_spreads: dict[str, list[float]]


class Plugin(BaseModel):
    """Where a loss or a backbone of the user's came from. Both are empty for a notebook's."""

    file: str = ""  # its name, without its folder
    digest: str = ""


class Setup(BaseModel):
    """What took a run's steps. Before format 5 it was not recorded."""

    version: str | None = None
    commit: str | None = None
    precision: str | None = None


class RunInfo(Setup):
    """run.json"""

    format: int = FORMAT
    devices: int
    resumed_with: tuple[Setup, ...] = ()  # each that differs from the one that it began with
    plugins: dict[str, Plugin] = {}  # by the config's key
    taxa: tuple[str, ...]
    data_fingerprint: str
    # Whether its splits.csv binds it when it resumes, since the split cannot be made again.
    keeps_stored_split: bool = False
    relabelling: Relabelling
    grouping: Grouping = Grouping()
    labels_from: LabelOrigin = "people"
    taught: dict[str, int] = {}  # the number of examples that `teach` has added, by taxon
    rejected: int = 0  # and that of its examples of what is no grain
    recipes: str = ""  # `config.recipes_digest` of the release that began it
    started_from: str = ""  # a digest of the file or the run that `model.weights` names
    train_images: int
    image_sizes: list[tuple[int, int]]  # the commonest first
    grain_size: float  # the median side, in the training images' pixels
    largest_grain: float  # the longest side, likewise
    misstated_microns: tuple[float, ...] = ()  # Its files stated them, and the config overruled it.
    has_vit: bool = False  # whether the run holds a frozen network, which tells strange grains
    appearance: Appearance | None = None
    finished: bool = False
    diverged: bool = False
    best: Validation | None = None  # the best checkpoint's, repeated for people to read

    def record(self, setup: Setup, is_new: bool) -> None:
        """Of a process that is about to train it, or to teach it."""
        if is_new:
            self.version, self.commit, self.precision = setup.version, setup.commit, setup.precision
        elif setup not in (
            Setup(**self.model_dump(include=set(Setup.model_fields))),
            *self.resumed_with,
        ):
            self.resumed_with += (setup,)

    # In the file, a run that has not been validated has an empty `best`.
    @field_validator("best", mode="before")
    @classmethod
    def _none_if_empty(cls, stored: Any) -> Any:
        return stored or None

    @field_serializer("best", mode="wrap")
    def _empty_if_none(self, best: Validation | None, serialize: Any) -> Any:
        return serialize(best) if best else {}
