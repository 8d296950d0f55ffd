"""What every kind of namer does. A kind must write `classify`, and may leave the rest."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, NamedTuple

import jax
import numpy as np

from pollen_jax.config import Config
from pollen_jax.detection.calibration import Calibration, tempered
from pollen_jax.detection.finder import Finder
from pollen_jax.detection.grouping import look_alike_groups
from pollen_jax.detection.slicer import Region
from pollen_jax.detection.strangeness import KNOWN
from pollen_jax.detections import Detections
from pollen_jax.errors import InputError
from pollen_jax.models.layers import Weights
from pollen_jax.structures import Array, Floats, Ints


@dataclass(frozen=True, kw_only=True, eq=False)
class NamerInputs:
    """All that a namer may be made from."""

    config: Config
    taxa: tuple[str, ...]
    grain_size: float  # of the median training grain, in pixels
    weights: Weights  # a checkpoint's, with the arrays that `Namer.fit` gave
    vit: Weights | None  # the frozen network's
    finder: Finder
    device: jax.Device
    sizes_in_pixels: bool = False  # for images whose scale was estimated from these very grains


class Naming(NamedTuple, Generic[Array]):
    """What a namer makes of N boxes."""

    probabilities: Array  # [N, K] of each taxon, adding up to 1
    embeddings: Array  # [N, D], or [N, 0] for none
    distances: Array  # [N, M] from the likeliest taxon, or [N, 0] if it cannot tell a strange grain
    extras: Mapping[
        str, Array
    ] = {}  # each [N]. They take the place of the finder's of those names.


class Candidates(NamedTuple):
    """One image before calibration, with its unlikely boxes too."""

    found: Detections  # the finder's
    named: Detections  # one of those for each grain, with the namer's probabilities


class CropShape(NamedTuple):
    reach: float  # its width over the longer side of the box
    side: int  # in pixels


class Namer(ABC):
    # The finder alone says what is a grain, since a grain of an unknown taxon has no sure name.
    default_calibration: ClassVar[Calibration] = Calibration(grain_weights=(0, 1, 0))
    can_be_taught: ClassVar[bool] = True  # whether `name` works on a person's boxes
    uses_frozen_features: ClassVar[bool] = False  # whether a run gets `namer.features` for it

    def __init__(self, inputs: NamerInputs) -> None:
        self.inputs, self.taxa = inputs, inputs.taxa
        self.statistics = {
            path: np.asarray(array)
            for path, array in inputs.weights.items()
            if path.startswith(KNOWN)
        }

    @abstractmethod
    def classify(self, region: Region, boxes: Floats) -> Naming[Floats]:
        """Name any `boxes` [N, 4], such as a person's labels. N may be 0."""

    def name(self, region: Region, found: Detections, is_likely: np.ndarray) -> Naming[Floats]:
        """Name the finder's boxes. Only those under the mask `is_likely` can come to be counted,
        so costly work may be skipped for the others.

        `detection.examples` learns from these embeddings. Scale them so that a mix of grains lies
        about 1 from its mean, and let the last column be the box's log size.
        """
        return self.classify(region, found.boxes)

    def second_look(self, objectness: Array, embeddings: Array) -> Array:
        """The finder's scores [N] that boxes hold grains, revised by what `name` made of them."""
        return objectness

    def hypotheses(self, candidates: Candidates, calibration: Calibration) -> Detections:
        """Each box under every taxon that it may have, since average precision rewards that."""
        named, least = candidates.named, self.inputs.config.detect.min_score**2
        probabilities = tempered(named.probabilities, calibration.temperature)
        scores = named.grain_probabilities[:, None] * probabilities
        rows, taxa = np.nonzero(scores > least)
        labels = np.array(named.taxa, object)[taxa]
        return Detections.of(
            named.boxes[rows], scores[rows, taxa], labels, box_sigmas=named.box_sigmas[rows]
        )

    def groups(self, embeddings: Floats) -> Ints:
        """Of a count's indeterminate grains: [N, D] → [N] numbers from 1, or 0 for no group."""
        return look_alike_groups(embeddings)

    def typical_grains(self, each: int) -> tuple[Floats, Floats, Ints] | None:
        """Embeddings [N, D] as `name` would give them, probabilities [N, K] and the indices of the
        taxa, for `each` grains of every taxon. They remind `teach` of what was trained."""
        return None

    # At each validation, `measure` sees a sample of the training grains, and `fit` the result.
    # A namer with those statistics then measures the validation grains, for `fit_held_out`.

    @property
    def fits_statistics(self) -> bool:
        return False

    def measure(self, region: Region, boxes: Floats) -> dict[str, Floats]:
        """Named arrays, each with a row for each of `boxes` [N, 4]."""
        return {}

    def fit(self, measures: Mapping[str, Floats], labels: Ints) -> Weights:
        """Arrays for the checkpoint, under paths that start with KNOWN. They come back as
        `statistics`. `labels` [N] index `taxa`."""
        return {}

    def fit_held_out(self, measures: Mapping[str, Floats], labels: Ints) -> Weights:
        """As `fit`, for what the training grains would flatter."""
        return {}

    # For `export`, a namer is a JAX function of each box's crops.

    @property
    def crop_shapes(self) -> tuple[CropShape, ...]:
        return ()

    def name_crops(
        self, boxes: jax.Array, finder_scores: jax.Array, crops: Sequence[jax.Array], scale: float
    ) -> Naming[jax.Array]:
        """As `name`, for `finder_scores` [N, C] and crops [N, side, side, 3] of `crop_shapes`."""
        raise InputError(
            f"A run with namer.kind={self.inputs.config.namer_kind} cannot be exported."
        )
