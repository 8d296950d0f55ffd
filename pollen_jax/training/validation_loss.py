"""The training loss, on fixed crops of the validation images."""

import functools
import math
from collections.abc import Sequence

import jax

from pollen_jax.config import AugmentConfig, Config
from pollen_jax.data.pipeline.batches import Batches
from pollen_jax.structures import LabelledSet
from pollen_jax.training.step import TrainState, make_loss, sharded

MOST_BATCHES = 100
_PLAIN = AugmentConfig(
    flips=False, quarter_turns=False, rotation=0, shift=0, shear=0, zoom=0, colour=0
)


class ValidationLoss:
    """Every call, and every seed, sees the same crops."""

    def __init__(
        self,
        val: LabelledSet,
        train: LabelledSet,
        config: Config,
        precision: str,
        devices: Sequence[jax.Device],
    ) -> None:
        self.val, self.devices, self.grain_size = val, devices, train.median_grain_size()
        self.config = config.model_copy(update={"augment": _PLAIN, "seed": 0})
        self.sums_of = make_loss(config, val.taxa, precision, devices)

    @functools.cached_property
    def _batches(self) -> Batches:
        return Batches(
            self.val, self.config, jax.process_index(), jax.process_count(), self.grain_size
        )

    def __call__(self, state: TrainState) -> float | None:
        size = self.config.train.batch_size
        steps = range(min(MOST_BATCHES, math.ceil(len(self.val.images) / size)))
        sums = jax.device_get(
            [self.sums_of(state, sharded(self._batches[n], self.devices)) for n in steps]
        )
        total = jax.tree.map(lambda *values: float(sum(values)), *sums)
        loss = (total.box + total.classification) / max(total.positives, 1)
        loss += total.naming / max(len(steps) * size * self.config.namer.grains, 1)
        return loss if math.isfinite(loss) else None
