"""Seconds an image for the paper's network on one device: ours, and torchvision's."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from pollen_jax.config import Config
from pollen_jax.detection.finder_network import FinderNetwork
from pollen_jax.structures import Batch
from pollen_jax.training.initial_weights import initial_weights
from pollen_jax.training.optimizer import Schedule
from pollen_jax.training.step import initial_state, make_step, replicated

TAXA = tuple(map(str, range(20)))
WARM_UPS = 2
# POLLEN20L-det under the paper's split, and the epochs after which its runs stopped.
PAPER_TRAIN_IMAGES, PAPER_VAL_IMAGES, PAPER_EPOCHS = 1538, 272, 30


def training_seconds(config: Config, precision: str, repeats: int) -> float:
    schedule = Schedule.of(config, steps_per_epoch=1000)
    devices, batch = jax.local_devices()[:1], jax.tree.map(lambda a: a[None], _batch(config))
    state = replicated(initial_state(initial_weights(config, TAXA), config), devices)
    step = make_step(config, TAXA, precision, devices)

    def learn() -> Any:
        nonlocal state
        state, _ = step(state, batch, schedule)
        return state

    return _median_seconds(learn, repeats) / config.train.batch_size


def inference_seconds(config: Config, precision: str, repeats: int) -> float:
    finder, images = FinderNetwork.of(config, TAXA, precision), _batch(config).windows
    weights = jax.device_put(initial_weights(config, TAXA))
    return _median_seconds(lambda: finder.detect(weights, images), repeats) / len(images)


def torchvision_seconds(
    python: str, task: str, config: Config, precision: str, repeats: int
) -> float:
    """`task` is training or inference. `python` is an interpreter that has torchvision."""
    assert config.input.crop
    sizes = config.input.crop[0], config.train.batch_size, config.model.frozen_stages, repeats
    script = Path(__file__).with_name("torchvision_side.py")
    command = [python, "-P", str(script), task, precision, *map(str, sizes)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise OSError(done.stderr.strip().rpartition("\n")[2])
    return json.loads(done.stdout)


def paper_hours(training: float, inference: float) -> float:
    """Of one run, from the seconds that an image takes."""
    return PAPER_EPOCHS * (PAPER_TRAIN_IMAGES * training + PAPER_VAL_IMAGES * inference) / 3600


def _batch(config: Config) -> Batch:
    assert config.input.crop
    width, height = config.input.crop
    example = Batch(
        windows=np.random.default_rng(0).integers(0, 255, (height, width, 3), np.uint8),
        warps=np.eye(2, 3, dtype=np.float32),
        fills=np.zeros(3, np.float32),
        colours=np.eye(3, 4, dtype=np.float32),
        boxes=np.array([[n, 1, n + 1.5, 2.5] for n in range(8)], np.float32) * width / 10,
        labels=np.arange(8, dtype=np.int32),
    )
    return jax.tree.map(lambda array: np.stack([array] * config.train.batch_size), example)


def _median_seconds(work: Callable[[], Any], repeats: int) -> float:
    times = []
    for _ in range(WARM_UPS + repeats):
        start = time.perf_counter()
        jax.block_until_ready(work())
        times.append(time.perf_counter() - start)
    return statistics.median(times[WARM_UPS:])
