"""Telling grains from debris by frozen features. launch/general_finder/ fits the weights."""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import safetensors.numpy

from pollen_jax.detection.calibration import log_odds
from pollen_jax.detection.strangeness import KNOWN
from pollen_jax.models.layers import Weights
from pollen_jax.structures import Array, Floats, Ints

PREFIX = f"{KNOWN}second_look/"
SECOND_LOOK = Path(__file__).with_name("second_look.safetensors")
# The shipped one reads DINOv2's features at this depth, divided by their spread about their mean,
# which is the same on the Cretan, air and grains23 slides.
FEATURES_DEPTH, SPREAD = 0.5, 5.0


class SecondLook(NamedTuple):
    """A perceptron with one hidden layer, whose log odds are pooled with the finder's."""

    hidden_kernel: Floats  # [D, H]
    hidden_bias: Floats  # [H]
    kernel: Floats  # [H]
    pooling: Floats  # [3]: the weights of its own log odds and of the finder's, and an offset

    @classmethod
    def stored(cls, weights: Weights) -> Self | None:
        paths = [PREFIX + name for name in cls._fields]
        return cls(*(weights[path] for path in paths)) if paths[0] in weights else None

    @classmethod
    def shipped(cls) -> Self:
        arrays = safetensors.numpy.load_file(SECOND_LOOK)
        return cls(*(arrays[PREFIX + name] for name in cls._fields))

    def adapted(self, features: Floats, labels: Ints) -> Self:
        """For features of unit length, from those [N, D] of a run's training grains.

        It learnt only pollen, so it is made lenient enough for a usual grain of every taxon.
        """
        own = self.own_log_odds(features / SPREAD)
        lowest = min(np.median(own[labels == taxon]) for taxon in np.unique(labels))
        leniency = np.array([0, 0, self.pooling[0] * max(0, -lowest)])
        length = np.linalg.norm(features, axis=1).mean()  # A layer norm keeps it nearly constant.
        return self._replace(
            hidden_kernel=(self.hidden_kernel * length / SPREAD).astype(np.float32),
            pooling=(self.pooling + leniency).astype(np.float32),
        )

    def arrays(self) -> Weights:
        return {PREFIX + name: array for name, array in self._asdict().items()}

    def own_log_odds(self, features: Array) -> Array:
        """[N, D] → [N]"""
        return (features @ self.hidden_kernel + self.hidden_bias).clip(min=0) @ self.kernel

    def __call__(self, objectness: Array, features: Array) -> Array:
        """[N] and [N, D] → the probability [N] that each box holds a grain."""
        own, finders, offset = self.pooling.tolist()
        pooled = own * self.own_log_odds(features) + finders * log_odds(objectness) + offset
        return 1 / (1 + features.__array_namespace__().exp(-pooled))
