"""Seconds an image for ResNet-50 RetinaNet, ours and torchvision's, on whatever device is here.

On a GPU: python benchmarks/throughput.py --side 800 --batch 8 --repeats 30
"""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from common import parser, peer, table, timed

from pollen_jax import machine
from pollen_jax.config import load_config
from pollen_jax.inference.finder import Finder, build_model
from pollen_jax.structures import Batch
from pollen_jax.training.initial_weights import initial_weights
from pollen_jax.training.optimizer import make_optimizer
from pollen_jax.training.step import initial_state, make_step, replicated

TAXA = tuple(map(str, range(23)))


def measure(side: int, size: int, precision: str, repeats: int) -> dict[str, float]:
    machine.reuse_freed_memory()
    machine.keep_compiled_programs()
    # torchvision freezes the stem and first stage.
    config = load_config("paper/sigmoid").updated(
        {"input.crop": (side, side), "model.frozen_stages": 2}
    )
    model, optimizer = build_model(config, len(TAXA), precision), make_optimizer(config, 1000)
    weights, devices = initial_weights(config, TAXA), jax.devices()[:1]
    state = replicated(initial_state(weights, config, optimizer), devices)
    step = make_step(model, optimizer, config, len(TAXA), devices)
    example = Batch(
        windows=np.random.default_rng(0).integers(0, 255, (side, side, 3), np.uint8),
        warps=np.eye(2, 3, dtype=np.float32),
        fills=np.zeros(3, np.float32),
        colours=np.eye(3, 4, dtype=np.float32),
        boxes=np.float32([[40 * n, 30, 40 * n + 60, 90] for n in range(8)]),
        labels=np.arange(8, dtype=np.int32),
    )
    batch = jax.tree.map(lambda array: np.stack([array] * size)[None], example)
    network, weights = Finder(config, len(TAXA), precision), jax.device_put(weights)

    def learn() -> Any:
        nonlocal state
        state, _ = step(state, batch)
        return state

    def median(work: Callable[[], Any]) -> float:
        times = []
        for _ in range(2 + repeats):
            start = time.perf_counter()
            jax.block_until_ready(work())
            times.append(time.perf_counter() - start)
        return statistics.median(times[2:]) / size

    return {
        "train": median(learn),
        "infer": median(lambda: network.detect(weights, batch.windows[0])),
    }


def rows(side: int, batch: int, repeats: int) -> Iterator[tuple[object, ...]]:
    for precision in dict.fromkeys(("float32", machine.fastest_precision())):
        options = ("--side", side, "--batch", batch, "--repeats", repeats)
        own = timed(sys.executable, __file__, *options, "--only", precision).json()
        other = peer("throughput", side, batch, precision, repeats).json()
        for task in ("train", "infer"):
            yield task, precision, own[task], other[task], f"{other[task] / own[task]:.2f}"


if __name__ == "__main__":
    options = parser(__doc__)
    for name, default in (("--side", 416), ("--batch", 2), ("--repeats", 7)):
        options.add_argument(name, type=int, default=default)
    options.add_argument("--only", help="measure our side alone, in this precision")
    given = options.parse_args()
    if given.only:
        print(json.dumps(measure(given.side, given.batch, given.only, given.repeats)))
    else:
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # leave a GPU to the children
        header = ("task", "precision", "ours, s", "torchvision, s", "our speed ÷ its")
        table(header, rows(given.side, given.batch, given.repeats))
