"""A run's networks with their weights, for use in any JAX code."""

from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import unflatten_dict

from pollen_jax.config import Config
from pollen_jax.detection.finder_network import build_model
from pollen_jax.detection.namers.crop import build_namer
from pollen_jax.models.layers import run as apply
from pollen_jax.models.namer import NamerNet
from pollen_jax.models.retinanet import PARTS, Outputs, RetinaNet
from pollen_jax.ops.anchors import anchors_by_level
from pollen_jax.ops.boxes import decode
from pollen_jax.runs.folder import Run
from pollen_jax.runs.plugins import require_plugins
from pollen_jax.structures import Floats


@dataclass(frozen=True, eq=False)
class Model:
    config: Config
    classes: tuple[str, ...]  # the RetinaNet's: the taxa, or one for any grain
    taxa: tuple[str, ...]
    module: RetinaNet
    params: dict[str, Any]
    namer: NamerNet | None  # the crop network, if the run has one
    namer_params: dict[str, Any] | None

    @classmethod
    def of(cls, run: Run, checkpoint: str | int) -> Self:
        require_plugins(run.config, run.info.plugins, run.path)
        config, taxa = run.config, run.info.taxa
        params = unflatten_dict(run.checkpoint(checkpoint).arrays["weights"], sep="/")
        if namer := params.get("namer"):
            taxa = taxa[: len(namer["output"]["bias"])]  # Taught taxa are no part of a network.
        return cls(
            config,
            config.finder_classes(taxa),
            taxa,
            build_model(config, taxa),
            {part: params[part] for part in (path.rstrip("/") for path in PARTS)},
            build_namer(config, taxa) if namer else None,
            namer,
        )

    def apply(self, params: dict[str, Any], images: jax.Array) -> Outputs:
        """A pure function of `images` [B, H, W, 3]: RGB from 0 to 255, at `config.input.scale`."""
        return apply(self.module, params, jnp.asarray(images, jnp.float32))

    def anchors(self, height: int, width: int) -> Floats:
        """[A, 4], in the order of the outputs."""
        return np.concatenate(anchors_by_level(self.config.model, height, width))

    def boxes(self, outputs: Outputs, height: int, width: int) -> jax.Array:
        """[B, A, 4] in the pixels of images of that size."""
        return decode(outputs.offsets, jnp.asarray(self.anchors(height, width)))
