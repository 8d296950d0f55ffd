"""Showing how training goes: a progress bar or plain lines, TensorBoard, and the profiler."""

import contextlib
import datetime
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
from rich import progress

from pollen_jax.console import log, stderr, tell_progress
from pollen_jax.errors import needs_extra
from pollen_jax.runs.folder import Run
from pollen_jax.structures import Batch

PACE = ("images_per_second", "data_wait")  # the metrics that differ between two runs of one seed
PROFILED_STEPS = (3, 8)  # counted from the start of this process, so past compilation


class Pace:
    """How fast the steps go between two lines of metrics, and how long they wait for batches."""

    def restart(self) -> None:
        self._began, self._steps, self._waited = time.perf_counter(), 0, 0.0

    def timed(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """The first batch is left out, since its step has to be compiled."""
        self.restart()
        yield next(batches)
        self.restart()
        while True:
            asked = time.perf_counter()
            if (batch := next(batches, None)) is None:
                return
            self._steps, self._waited = self._steps + 1, self._waited + time.perf_counter() - asked
            yield batch

    def measured(self, batch_size: int) -> dict[str, float | None]:
        seconds = time.perf_counter() - self._began
        pace = self._steps * batch_size / seconds, self._waited / seconds
        return {k: round(v, 3) if self._steps else None for k, v in zip(PACE, pace, strict=True)}


@contextlib.contextmanager
def monitor(run: Run, start: int) -> Iterator[Callable[[int, dict[str, Any] | None], None]]:
    """Yield a function to call after each step, with the metrics line if the step has one."""
    settings = run.config.train
    bar = progress.Progress(
        progress.BarColumn(20),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=stderr,
        disable=not stderr.is_terminal,
    )
    task = bar.add_task("compiling", total=settings.steps, completed=start)
    began, board = time.monotonic(), None
    shown: dict[str, Any] = {}  # the last validation stays on the bar

    def show(step: int, line: dict[str, Any] | None) -> None:
        nonlocal began
        bar.update(task, completed=step)
        tell_progress("Training", step, settings.steps)
        if step == start + 1:
            began = time.monotonic()
            bar.update(task, description="")
        if settings.profile and step - start == PROFILED_STEPS[0]:
            profiling.enter_context(jax.profiler.trace(run.path / "profile"))
        if step - start == PROFILED_STEPS[1]:
            profiling.close()
        if line is None:
            return
        shown.update(line)
        bar.update(task, description=_described(shown))
        if bar.disable:
            left = (time.monotonic() - began) * (settings.steps - step) / max(1, step - start - 1)
            remaining = datetime.timedelta(seconds=round(left))
            log.info(f"step {step}/{settings.steps}  {_described(line)}  {remaining} left")
        for key, value in line.items():
            if key != "step" and value is not None and board:
                board.add_scalar(key, value, step)

    with contextlib.ExitStack() as stack, contextlib.ExitStack() as profiling:
        if settings.tensorboard:
            with needs_extra("tensorboard"):
                from tensorboardX import SummaryWriter
            board = stack.enter_context(
                SummaryWriter(str(run.path / "tensorboard"), purge_step=start + 1)
            )
        if not bar.disable:
            stack.enter_context(bar)
        yield show


def _described(line: dict[str, Any]) -> str:
    parts = ["loss not finite" if line["loss"] is None else f"loss {line['loss']:.3f}"]
    if "log_var_box" in line:
        box, class_ = (math.exp(line[f"log_var_{task}"] / 2) for task in ("box", "class"))
        parts.append(f"σ box {box:.3f} class {class_:.3f}")
    if speed := line.get("images_per_second"):
        wait = f", waiting {line['data_wait']:.0%} for data" if line["data_wait"] > 0.1 else ""
        parts.append(f"{speed:.1f} images/s{wait}")
    if line.get("val_map50") is not None:
        parts.append(f"val mAP50 {line['val_map50']:.3f}")
    return "  ".join(parts)
