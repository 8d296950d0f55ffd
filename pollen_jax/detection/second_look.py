"""Telling grains from debris by frozen features. launch/general_finder/ fits the weights."""

from typing import NamedTuple, Self

from pollen_jax.detection.calibration import log_odds
from pollen_jax.detection.strangeness import KNOWN
from pollen_jax.models.layers import Weights
from pollen_jax.structures import Array, Floats

PREFIX = f"{KNOWN}second_look/"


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
