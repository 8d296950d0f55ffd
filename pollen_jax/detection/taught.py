"""The examples that `teach` keeps with a model, and the classifier that is fitted to them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from pollen_jax.detection import examples as classifier
from pollen_jax.detections import Detections
from pollen_jax.models.layers import Weights
from pollen_jax.structures import Array, Floats, Ints

TAUGHT = "taught/"  # These arrays stand beside the weights, under paths that start with this.
TYPICAL_GRAINS = 15  # that stand for each trained taxon
USUAL_SCORE = 0.9  # stands for the finder's, where a person has drawn the box


class Examples(NamedTuple):
    """Columns. The namer knows the first T of a model's taxa, and has seen each box like this."""

    embeddings: Floats  # [E, D]
    boxes: Floats  # [E, 4]
    objectness: Floats  # [E]
    probabilities: Floats  # [E, T]
    classes: Ints  # [E] 0 for no grain, or else 1 + the taxon's index
    keys: Ints  # [E] the same for all views of one grain, and whenever it is taught again

    def at(self, rows: Any) -> "Examples":
        return Examples(*(column[rows] for column in self))

    @classmethod
    def concatenated(cls, parts: Sequence["Examples"]) -> "Examples":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def typical(cls, embeddings: Floats, probabilities: Floats, classes: Ints) -> "Examples":
        """Of grains that were never photographed: see `Namer.typical_grains`."""
        boxes, scores = (
            np.tile([0.0, 0, 1, 1], (len(classes), 1)),
            np.full(len(classes), USUAL_SCORE),
        )
        return cls(embeddings, boxes, scores, probabilities, classes, np.arange(len(classes)))


@dataclass(frozen=True, eq=False)
class Taught:
    taxa: tuple[str, ...]
    examples: Examples
    centre: Floats  # [D] of the embeddings that it was fitted to
    weights: Floats  # [D + 3, 1 + K]

    @classmethod
    def fitted(cls, taxa: Sequence[str], examples: Examples, typical: Examples) -> Self:
        """`typical` stand for the trained taxa, which the new examples would otherwise swallow."""
        both = Examples.concatenated([examples, typical])
        centre = both.embeddings.mean(axis=0, dtype=float).astype(np.float32)
        features = classifier.features(both.embeddings - centre, both.boxes, both.objectness)
        priors = classifier.prior_logits(both.objectness, both.probabilities, len(taxa))
        return cls(tuple(taxa), examples, centre, classifier.fit(features, priors, both.classes))

    @classmethod
    def stored(cls, taxa: Sequence[str], arrays: Weights) -> Self | None:
        if f"{TAUGHT}weights" not in arrays:
            return None
        columns = (np.asarray(arrays[TAUGHT + name]) for name in Examples._fields)
        centre, weights = (np.asarray(arrays[TAUGHT + name]) for name in ("centre", "weights"))
        return cls(
            tuple(taxa),
            Examples(*(c[:, 1:] if c.ndim > 1 else c for c in columns)),
            centre,
            weights,
        )

    def arrays(self) -> Weights:
        """A table gets a first column of zeros, since a checkpoint takes no empty array."""
        columns = {
            name: np.pad(column, ((0, 0), (1, 0))) if column.ndim > 1 else column
            for name, column in self.examples._asdict().items()
        }
        own = columns | {"centre": self.centre, "weights": self.weights}
        return {TAUGHT + name: array for name, array in own.items()}

    @property
    def trained_taxa(self) -> tuple[str, ...]:
        return self.taxa[: self.examples.probabilities.shape[1]]

    def apply(
        self, boxes: Array, objectness: Array, probabilities: Array, embeddings: Array
    ) -> tuple[Array, Array, Array]:
        """The namer's word on N boxes → their objectness, their probabilities [N, K] and novelty.

        The novelty is NaN for a box whose likeliest taxon has no examples.
        """
        xp, classes = embeddings.__array_namespace__(), self.examples.classes
        features = classifier.features(embeddings - self.centre, boxes, objectness)
        priors = classifier.prior_logits(objectness, probabilities, len(self.taxa))
        objectness, probabilities = classifier.classify(self.weights, features, priors)
        novelty = xp.full(len(boxes), np.nan)
        if (classes > 0).any():
            known = self.examples.embeddings[classes > 0] - self.centre
            is_taught = probabilities.argmax(axis=1)[:, None] == np.unique(classes[classes > 0]) - 1
            own = classifier.novelty(embeddings - self.centre, known)
            novelty = xp.where(is_taught.astype(np.float32).sum(axis=1) > 0, own, novelty)
        return objectness, probabilities, novelty

    def revised(self, named: Detections, rows: np.ndarray) -> Detections:
        """Only the `rows` under this mask have embeddings. Their strangeness is their novelty."""
        own, added = named.select(rows), len(self.taxa) - len(named.taxa)
        columns = (
            named.objectness.copy(),
            np.pad(named.probabilities, ((0, 0), (0, added)), constant_values=1e-9),
            named.strangeness.copy(),
        )
        new = self.apply(own.boxes, own.objectness, own.probabilities, own.embeddings)
        for column, values in zip(columns, new, strict=True):
            column[rows] = values
        is_grain, probabilities, novelty = columns
        return replace(
            named,
            taxa=self.taxa,
            grain_probabilities=is_grain,
            probabilities=probabilities,
            strangeness=novelty,
        )
