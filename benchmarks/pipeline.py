"""Images a second from the input pipeline alone, with a worker on each core that it is given."""

import itertools
import os
import time
from collections.abc import Iterator

from common import parser, table
from sets import labelled_set

from pollen_jax.config import load_config
from pollen_jax.data.pipeline.batches import Batches
from pollen_jax.data.pipeline.workers import prefetched
from pollen_jax.training.fitting import fit_to_data

WARM_UP_SECONDS, SECONDS, ROUNDS = 2, 5, 5
CORES = sorted(os.sched_getaffinity(0))


def rate(batches: Batches, cores: int) -> float:
    os.sched_setaffinity(0, CORES[:cores])
    with prefetched(batches, 0, workers=cores) as made:
        sum(1 for _ in itertools.islice(made, 4 * cores))  # until the workers have started
        for seconds in (WARM_UP_SECONDS, SECONDS):
            start, images = time.perf_counter(), 0
            while time.perf_counter() - start < seconds:
                images += len(next(made).labels)
        return images / (time.perf_counter() - start)


def rows() -> Iterator[tuple[object, ...]]:
    train = labelled_set(given.data).part("train")
    for name in ("paper/bayesian_softmax", "best"):
        batches = Batches(train, fit_to_data(load_config(name), train))
        rounds = [[rate(batches, cores) for cores in (1, len(CORES))] for _ in range(ROUNDS)]
        one, every = (sorted(rates)[ROUNDS // 2] for rates in zip(*rounds, strict=True))
        yield name, round(one), round(every), f"{every / one:.2f}"


if __name__ == "__main__":
    given = parser(__doc__, "data").parse_args()
    table(("config", "on one core", f"on {len(CORES)}", "ratio"), rows())
