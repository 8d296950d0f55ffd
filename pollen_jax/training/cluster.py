"""What the processes of one job have to agree on. With a single process, all of it is trivial."""

import io
import json
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from pollen_jax.config import TrainConfig
from pollen_jax.console import log
from pollen_jax.errors import InputError
from pollen_jax.training import slurm

Item = TypeVar("Item")
Tree = TypeVar("Tree")


def join(
    coordinator: str | None, processes: int | None, process: int | None, settings: TrainConfig
) -> bool:
    """Call before JAX is first used. Under Slurm, all three are found without being given.

    Only as many processes join as divide the batch. Returns whether this one has.
    """
    if (coordinator, processes, process) == (None,) * 3 and "SLURM_STEP_NODELIST" in os.environ:
        processes, process = int(os.environ["SLURM_NTASKS"]), int(os.environ["SLURM_PROCID"])
    elif (
        coordinator is None or processes is None or process is None or not 0 <= process < processes
    ):
        raise InputError(
            "Outside Slurm's srun, --distributed needs --coordinator HOST:PORT, --processes N and "
            "--process I, which counts from 0."
        )
    if process >= (needed := _largest_divisor(_shares(settings), processes)):
        log.warning(f"The batch needs only {needed} of {processes} processes, so this one ends.")
        return False
    jax.config.update("jax_enable_preemption_service", False)  # it would take SIGTERM from us
    # Only the first process writes the cache, so a host of another kind, or with a disk of its
    # own, would compile while the first did not. GPUs tune a program together, and would hang.
    jax.config.update("jax_enable_compilation_cache", False)
    jax.distributed.initialize(coordinator, needed, process, slurm.own_gpus(os.environ))
    return True


def _shares(settings: TrainConfig) -> int:
    """The most devices that a batch can be given to."""
    shares, spare = divmod(settings.batch_size, settings.accumulate)
    if spare:
        raise InputError(
            f"train.batch_size={settings.batch_size} has no {settings.accumulate} equal parts. Set "
            "train.accumulate to a number that divides it."
        )
    return shares


def training_devices(settings: TrainConfig) -> list[jax.Device]:
    """As many as divide the batch, and equally many of each process."""
    processes = range(jax.process_count())
    own, spare = divmod(_shares(settings), len(processes))
    if spare:
        raise InputError(
            f"This run's train.batch_size={settings.batch_size} cannot be shared by "
            f"{len(processes)} processes. Give it on the command line, or start fewer."
        )
    each = _largest_divisor(own, min(len(jax.local_devices(n)) for n in processes))
    return [device for process in processes for device in jax.local_devices(process)[:each]]


def _largest_divisor(number: int, limit: int) -> int:
    return next(divisor for divisor in range(limit, 0, -1) if number % divisor == 0)


def is_first() -> bool:
    """Only the first process writes to the run folder."""
    return jax.process_index() == 0


def firsts_arrays(tree: Tree) -> Tree:
    """The first process's tree. The others pass one of the same shapes."""
    return tree if jax.process_count() == 1 else multihost_utils.broadcast_one_to_all(tree)


def firsts_json(content: Any) -> Any:
    return json.loads(_from_all(json.dumps(content).encode())[0])


def highest(value: int) -> int:
    """Among all processes, which wait for each other here."""
    if jax.process_count() == 1:
        return value
    return int(multihost_utils.process_allgather(np.int32(value)).max())


def on_all_devices(
    work: Callable[[jax.Device, Sequence[Item]], list[Tree]], items: Sequence[Item]
) -> list[Tree]:
    """Share `items` among the job's devices, and give every process all results, in order.

    `work` returns a tree of arrays for each item, always of the same structure.
    """
    if len(items) < jax.process_count():
        return _on_own_devices(work, items)
    own = _on_own_devices(work, items[jax.process_index() :: jax.process_count()])
    if jax.process_count() == 1:
        return own
    buffer, (first, shape) = io.BytesIO(), jax.tree.flatten(own[0])
    np.savez(buffer, *jax.tree.leaves(own))
    shares = []
    for content in _from_all(buffer.getvalue()):
        leaves, size = list(np.load(io.BytesIO(content)).values()), len(first)
        starts = range(0, len(leaves), size)
        shares.append([jax.tree.unflatten(shape, leaves[n : n + size]) for n in starts])
    return _in_turn(shares)


def _on_own_devices(
    work: Callable[[jax.Device, Sequence[Item]], list[Tree]], items: Sequence[Item]
) -> list[Tree]:
    first, *others = devices = jax.local_devices()[: len(items)]
    shares = [items[n :: len(devices)] for n in range(len(devices))]
    with ThreadPoolExecutor(len(devices)) as threads:
        rest = threads.map(work, others, shares[1:])
        return _in_turn([work(first, shares[0]), *rest])


def _in_turn(shares: list[list[Tree]]) -> list[Tree]:
    """The inverse of sharing items out round-robin."""
    return [shares[n % len(shares)][n // len(shares)] for n in range(sum(map(len, shares)))]


def _from_all(content: bytes) -> list[bytes]:
    if jax.process_count() == 1:
        return [content]
    lengths = multihost_utils.process_allgather(np.int32(len(content)))
    padded = np.frombuffer(content.ljust(lengths.max(), b"\0"), np.uint8)
    rows = multihost_utils.process_allgather(padded)
    return [row[:length].tobytes() for row, length in zip(rows, lengths, strict=True)]
