"""Milliseconds for the parts that we wrote ourselves, and for the libraries' own."""

import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import optax
from common import table

from pollen_jax import machine
from pollen_jax.config import load_config
from pollen_jax.models.convolution import plain
from pollen_jax.models.winograd import by_winograd
from pollen_jax.training import muon
from pollen_jax.training.initial_weights import weight_shapes

ROUNDS = 9
normal = functools.partial(np.random.default_rng(0).standard_normal, dtype=np.float32)


def compared(name: str, ours: Callable, theirs: Callable, *arguments: Any) -> tuple[object, ...]:
    """They take turns, so that a busy machine slows both."""
    arguments, times = jax.device_put(arguments), {jax.jit(ours): [], jax.jit(theirs): []}
    for _ in range(1 + ROUNDS):
        for function, taken in times.items():
            start = time.perf_counter()
            jax.block_until_ready(function(*arguments))
            taken.append(1000 * (time.perf_counter() - start))
    own, other = (float(np.median(taken[1:])) for taken in times.values())
    return name, f"{own:.0f}", f"{other:.0f}", f"{other / own:.1f}"


def with_gradients(convolve: Callable) -> Callable:
    return jax.value_and_grad(lambda x, kernel: (convolve(x, kernel) ** 2).sum(), (0, 1))


def rows() -> Iterator[tuple[object, ...]]:
    yield compared(
        "Winograd against XLA's convolution: a head's layer with its gradients, in float32",
        with_gradients(lambda x, kernel: by_winograd(x, kernel, "float32")),
        with_gradients(lambda x, kernel: plain(x, kernel, 1)),
        *(normal(shape) for shape in ((2, 52, 52, 256), (3, 3, 256, 256))),
    )
    shapes = [
        w.shape for w in weight_shapes(load_config("quick"), ("a", "b")).values() if w.ndim == 4
    ]
    kernels = [normal(shape).reshape(-1, shape[-1]) for shape in shapes]
    pair = muon.muon(1e-3, 0), optax.contrib.muon(1e-3, ns_steps=muon.ROUNDS)
    yield compared(
        "our Muon against optax's: one update of the kernels of `quick`",
        *(lambda g, o=optimizer: o.update(g, o.init(g), g)[0] for optimizer in pair),
        kernels,
    )


if __name__ == "__main__":
    machine.reuse_freed_memory()
    machine.tune_cpu_compiler()
    table(("part", "ours, ms", "the library's, ms", "ratio"), rows())
