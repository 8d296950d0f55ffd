"""The networks, as pure functions of weights and arrays."""

from pollen_jax.models.backbones import BACKBONES, Backbone

__all__ = ["BACKBONES", "Backbone"]
