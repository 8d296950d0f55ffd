"""Where a detector came from, which a count records."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from pollen_jax.config import Config
from pollen_jax.models.layers import Weights
from pollen_jax.runs.records import Validation
from pollen_jax.structures import LabelOrigin


@dataclass(frozen=True, kw_only=True)
class Provenance:
    run: str = ""  # its folder; empty for the general finder, and during training
    step: int = 0
    digest: str = ""  # `model_digest`, for the keys of caches
    labels_from: LabelOrigin = "people"
    taught: Mapping[str, int] = field(default_factory=dict)  # examples, by taxon
    log_var: Mapping[str, float] = field(default_factory=dict)
    validation: Validation | None = None
    validation_applies: bool = True  # False with other thresholds or settings than it was made with
    doubts: tuple[str, ...] = ()  # reasons not to trust any count of this model


def model_digest(config: Config, *networks: Weights | None) -> str:
    """Changes with any setting or weight."""
    hasher = hashlib.sha256(json.dumps(config.flat()).encode())
    for weights in filter(None, networks):
        for path in sorted(weights):
            hasher.update(path.encode())
            hasher.update(np.ascontiguousarray(weights[path]).data)
    return hasher.hexdigest()[:24]
