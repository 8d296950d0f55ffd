"""Seconds an image for ResNet-50 RetinaNet, ours and torchvision's, on whatever device is here."""

import os
from collections.abc import Iterator

from common import parser, peer_python, table

from pollen_jax import machine
from pollen_jax.checkup import speed
from pollen_jax.config import load_config

MEASURES = {"training": speed.training_seconds, "inference": speed.inference_seconds}


def rows(side: int, batch: int, repeats: int) -> Iterator[tuple[object, ...]]:
    # The stem and the first stage are frozen, as is torchvision's default.
    settings = {"input.crop": (side, side), "train.batch_size": batch, "model.frozen_stages": 2}
    config = load_config("paper/sigmoid").updated(settings)
    for precision in dict.fromkeys(("float32", machine.fastest_precision())):
        for task, measure in MEASURES.items():
            own = measure(config, precision, repeats)
            other = speed.torchvision_seconds(peer_python(), task, config, precision, repeats)
            yield task, precision, own, other, f"{other / own:.2f}"


if __name__ == "__main__":
    options = parser(__doc__)
    for name, default in (("--side", 416), ("--batch", 2), ("--repeats", 7)):
        options.add_argument(name, type=int, default=default)
    given = options.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # leave some of a GPU to torchvision
    machine.reuse_freed_memory()
    machine.tune_cpu_compiler()
    machine.keep_compiled_programs()
    header = ("task", "precision", "ours, s", "torchvision, s", "our speed ÷ its")
    table(header, rows(given.side, given.batch, given.repeats))
