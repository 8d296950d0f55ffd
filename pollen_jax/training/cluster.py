"""What the processes of one job have to agree on. With a single process, all of it is trivial."""

import contextlib
import io
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from pollen_jax.errors import InputError


def join(coordinator: str | None, processes: int | None, process: int | None) -> None:
    """Call before JAX is first used. Under Slurm, JAX finds all three arguments itself."""
    given = [value is not None for value in (coordinator, processes, process)]
    if not all(given) and (any(given) or "SLURM_PROCID" not in os.environ):
        raise InputError(
            "Outside a Slurm job, --distributed needs --coordinator HOST:PORT, --processes N and "
            "--process I, which counts from 0."
        )
    jax.config.update("jax_enable_preemption_service", False)  # it would take SIGTERM from us
    jax.distributed.initialize(coordinator, processes, process)


def is_first() -> bool:
    """Only the first process writes to the run folder."""
    return jax.process_index() == 0


def own_share(items: Sequence[Any]) -> Sequence[Any]:
    return items[jax.process_index() :: jax.process_count()]


def gathered(own: Sequence[Any]) -> list[Any]:
    """The inverse of `own_share`, for trees of arrays of which each process has at least one."""
    if jax.process_count() == 1:
        return list(own)
    buffer = io.BytesIO()
    np.savez(buffer, *jax.tree.leaves(list(own)))
    lengths = multihost_utils.process_allgather(np.int32(buffer.tell()))
    padded = np.frombuffer(buffer.getvalue().ljust(lengths.max(), b"\0"), np.uint8)
    shape: Any = jax.tree.structure(own[0])
    items = []
    for process, content in enumerate(multihost_utils.process_allgather(padded)):
        leaves = list(np.load(io.BytesIO(content[: lengths[process]].tobytes())).values())
        for turn, start in enumerate(range(0, len(leaves), shape.num_leaves)):
            items.append((turn, process, shape.unflatten(leaves[start : start + shape.num_leaves])))
    return [item for *_, item in sorted(items, key=lambda entry: entry[:2])]


def highest(value: int) -> int:
    """Among all processes, which wait for each other here."""
    if jax.process_count() == 1:
        return value
    return int(multihost_utils.process_allgather(np.int32(value)).max())


@contextlib.contextmanager
def noting_signals() -> Iterator[list[int]]:
    """Collect SIGTERM and Ctrl-C, so that the loop can save first. A second Ctrl-C acts at once."""
    caught: list[int] = []

    def note(number: int, _: Any) -> None:
        if number == signal.SIGINT and number in caught:
            raise KeyboardInterrupt
        caught.append(number)

    on_main = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, note) for n in (signal.SIGINT, signal.SIGTERM) if on_main}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
