"""The one type that holds detections outside jit, from the finder's first boxes to a count."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pollen_jax.structures import NO_GRAIN, Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class Detections:
    """What was found in one image, as columns with a row for each box.

    The finder, the namer and the calibration each return a whole one. Only the calibration's scores
    are probabilities that can be relied on. What a model does not measure is NaN, or has no width.
    """

    boxes: Floats  # [N, 4]
    labels: NDArray[np.object_]  # [N] names of taxa, INDETERMINATE, or NO_GRAIN
    scores: Floats  # [N] that box and likeliest taxon are right
    grain_probabilities: Floats  # [N] that it is a grain at all
    objectness: Floats  # [N] the networks' own score for that, before teaching and calibration
    probabilities: Floats  # [N, K] of each of `taxa`, given that it is a grain
    box_sigmas: Floats  # [N, 4] of each edge, in pixels
    embeddings: Floats  # [N, D], near for grains that look alike: see `Namer.name`
    distances: Floats  # [N, M] from the known taxa: see `detection.strangeness`
    strangeness: Floats  # [N] about 0 for a typical known grain; above 1 is out of distribution
    is_cut: NDArray[np.bool_]  # [N] by the edge of the image or of a tile
    extras: Mapping[str, Floats] = dataclasses.field(default_factory=dict)  # each [N]: a plugin's
    taxa: tuple[str, ...]
    warnings: tuple[str, ...] = ()  # reasons not to trust the count

    def __post_init__(self) -> None:
        rows = len(self.boxes)
        widths = {
            "boxes": (4,),
            "box_sigmas": (4,),
            "probabilities": (len(self.taxa),),
            "embeddings": self.embeddings.shape[-1:],
            "distances": self.distances.shape[-1:],
        }
        for name, column in self._columns().items():
            if column.shape != (shape := (rows, *widths.get(name, ()))):
                raise ValueError(f"The column {name} has the shape {column.shape}, not {shape}.")

    @classmethod
    def of(
        cls, boxes: ArrayLike = (), scores: ArrayLike = (), labels: ArrayLike = (), **more: Any
    ) -> Self:
        """From what any detector reports. `more` has any further columns that it measures."""
        boxes, scores = np.asarray(boxes, float).reshape(-1, 4), np.asarray(scores, float)
        no_width = np.zeros((len(boxes), 0), np.float32)
        unmeasured: dict[str, Any] = {
            "grain_probabilities": scores,
            "objectness": more.get("grain_probabilities", scores),
            "probabilities": no_width,
            "box_sigmas": np.full(boxes.shape, np.nan),
            "embeddings": no_width,
            "distances": no_width,
            "strangeness": np.full(len(boxes), np.nan),
            "is_cut": np.zeros(len(boxes), bool),
            "taxa": (),
        }
        return cls(
            boxes=boxes, scores=scores, labels=np.asarray(labels, object), **unmeasured | more
        )

    @classmethod
    def concatenated(cls, parts: Sequence[Self]) -> Self:
        """Of one or more parts, which have the same taxa."""
        each = [part._columns() for part in parts]
        # A person's box, for one, has no extras.
        shared = (name for name in each[0] if all(name in columns for columns in each))
        columns = {name: np.concatenate([columns[name] for columns in each]) for name in shared}
        warnings = tuple(dict.fromkeys(text for part in parts for text in part.warnings))
        return cls(**_as_fields(columns), taxa=parts[0].taxa, warnings=warnings)

    def __len__(self) -> int:
        return len(self.boxes)

    def select(self, rows: NDArray[Any]) -> Self:
        """The detections at these indices, or under this mask."""
        return replace(
            self, **_as_fields({n: column[rows] for n, column in self._columns().items()})
        )

    def counted(self) -> Self:
        return self.select(self.labels != NO_GRAIN)

    def less_likely(self) -> Self:
        return self.select(self.labels == NO_GRAIN)

    def with_warnings(self, *texts: str) -> Self:
        return replace(self, warnings=tuple(dict.fromkeys((*self.warnings, *texts))))

    def counts(self) -> dict[str, int]:
        return dict(sorted(Counter(self.labels).items()))

    @property
    def likeliest(self) -> NDArray[np.object_]:
        """[N] Like `labels`, but with a taxon for the indeterminate grains too."""
        return np.array(self.taxa, object)[self.probabilities.argmax(axis=1)]

    @property
    def runners_up(self) -> NDArray[np.object_]:
        """[N] The second likeliest taxon, or "" if the model knows only one."""
        padded = np.pad(self.probabilities, ((0, 0), (0, 1)), constant_values=-1)
        return np.array([*self.taxa, ""], object)[np.argsort(-padded, kind="stable")[:, 1]]

    def to_arrays(self) -> dict[str, np.ndarray]:
        """All of it, as arrays that can be saved without pickling."""
        texts = {name: np.array(getattr(self, name), str) for name in ("labels", *_TEXTS)}
        return self._columns() | texts

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        fields = _as_fields(arrays)
        fields |= {name: tuple(arrays[name].tolist()) for name in _TEXTS}
        return cls(**fields | {"labels": fields["labels"].astype(object)})

    def _columns(self) -> dict[str, np.ndarray]:
        extras = {_EXTRA + name: column for name, column in self.extras.items()}
        return {name: getattr(self, name) for name in _COLUMNS} | extras


def _as_fields(columns: Mapping[str, np.ndarray]) -> dict[str, Any]:
    extras = {n.removeprefix(_EXTRA): columns[n] for n in columns if n.startswith(_EXTRA)}
    return {name: columns[name] for name in _COLUMNS} | {"extras": extras}


_TEXTS = ("taxa", "warnings")
_EXTRA = "extras."
_COLUMNS = [f.name for f in dataclasses.fields(Detections) if f.name not in (*_TEXTS, "extras")]
