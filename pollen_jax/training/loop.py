"""Steps, with logging, validation and checkpoints between them."""

import contextlib
import math
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from pollen_jax.console import log, tell_progress
from pollen_jax.data.pipeline.batches import Batches
from pollen_jax.data.pipeline.workers import prefetched, usual_workers
from pollen_jax.detection.finder import build_model
from pollen_jax.errors import InputError, Stopped
from pollen_jax.machine import fastest_precision
from pollen_jax.models.layers import Weights
from pollen_jax.runs.checkpoints import Checkpoint
from pollen_jax.runs.curves import draw_curves
from pollen_jax.runs.folder import Run
from pollen_jax.signals import noting_signals
from pollen_jax.structures import Batch, LabelledSet
from pollen_jax.training import cluster
from pollen_jax.training.monitoring import Pace, monitor
from pollen_jax.training.optimizer import make_optimizer
from pollen_jax.training.preview import draw_batch
from pollen_jax.training.progress import taken_up
from pollen_jax.training.saving import Writer, to_arrays
from pollen_jax.training.step import make_step, replicated
from pollen_jax.training.validation import Validator, is_out_of_patience

MAX_SKIPPED = 20  # steps in a row with a non-finite gradient
STEPS_AHEAD = 4  # that the host may be of the device


class Loop:
    """Continues from the run's latest checkpoint, or starts it."""

    def __init__(self, run: Run, data: LabelledSet, vit: Weights | None) -> None:
        self.run, self.train, self.val = run, data.part("train"), data.part("val")
        config, self.settings = run.config, run.config.train
        precision = (
            fastest_precision() if self.settings.precision == "auto" else self.settings.precision
        )
        model = build_model(config, len(data.taxa), precision)
        epoch = math.ceil(len(self.train.images) / self.settings.batch_size)
        self.validate_every = self.settings.validate_every or epoch
        self.losses = ("box_loss", "class_loss", *["namer_loss"] * config.has_namer)
        optimizer = make_optimizer(config, epoch)

        state, progress = taken_up(run, optimizer)
        self.step, self.unlogged, self.best, self.val_scores = progress
        # This process's last validation, which a checkpoint of the same step keeps.
        self.validated: dict[str, Any] = {}
        self.validator, self.writer, self.pace = Validator(run, data, vit), Writer(), Pace()
        self.state = replicated(state, jax.devices())
        self.update = make_step(model, optimizer, config, len(data.taxa), jax.devices())
        self.described = f"{jax.device_count()} × {jax.devices()[0].device_kind}, {precision}"

    @property
    def is_done(self) -> bool:
        return self.step >= self.settings.steps or is_out_of_patience(
            self.val_scores, self.settings
        )

    def finish(self) -> None:
        if self.is_done:
            log.info(f"{self.run.path} has finished already, at step {self.step}.")
            with self.writer:
                self._describe()
            return
        verb = f"Resuming from step {self.step}" if self.step else "Training"
        log.info(f"{verb} on {len(self.train.images)} images, with {self.described}.")
        tell_progress("Preparing the networks", 0, 0)
        stopped_by = self._take_steps()
        cluster.highest(0)  # No process leaves before the first has saved.
        if stopped_by:
            raise Stopped(stopped_by, f"Saved step {self.step}. The same command resumes.")
        if self.step < self.settings.steps:
            log.info(f"Stopped early: {self.settings.patience} validations brought no gain.")

    def _take_steps(self) -> int:
        """Returns the signal that has stopped it before the end, or 0."""
        batches = Batches(self.train, self.run.config, jax.process_index(), jax.process_count())
        workers = usual_workers() if self.settings.workers is None else self.settings.workers
        with contextlib.ExitStack() as stack:
            caught = stack.enter_context(noting_signals())
            stack.enter_context(self.writer)
            if cluster.is_first():
                self.run.forget_metrics_after(self.step)
                draw_batch(batches, self.run)
            show = stack.enter_context(monitor(self.run, self.step)) if cluster.is_first() else None
            for batch in self.pace.timed(
                stack.enter_context(prefetched(batches, self.step, workers))
            ):
                self._take_step(batch)
                is_logged = self._is_due(self.settings.log_every) or self._validates
                line = self._log() if is_logged else None
                if show:
                    show(self.step, line)
                # Several processes must stop at one step, and only meet at a logged one.
                meet = is_logged or jax.process_count() == 1
                signal = cluster.highest(max(caught, default=0)) if meet else 0
                if signal or self.is_done or self._is_due(self.settings.checkpoint_every):
                    self._save_latest()
                if signal or self.is_done:
                    break
        return 0 if self.is_done else signal

    def _take_step(self, batch: Batch) -> None:
        devices = jax.local_device_count()
        shards = jax.tree.map(lambda array: array.reshape(devices, -1, *array.shape[1:]), batch)
        self.state, metrics = self.update(self.state, shards)
        self.step += 1
        self.unlogged.append(metrics)
        # Waiting for an earlier step leaves the device busy, and bounds the queue.
        jax.block_until_ready(self.unlogged[-STEPS_AHEAD - 1 : -STEPS_AHEAD])
        self.writer.check()

    def _is_due(self, every: int) -> bool:
        return self.step % every == 0 or self.step == self.settings.steps

    @property
    def _validates(self) -> bool:
        return self._is_due(self.validate_every) and any(image.grains for image in self.val.images)

    def _fetched(self) -> list[dict[str, float]]:
        """The unlogged metrics. Stops a run that has diverged, before it can be saved."""
        steps = [
            {k: float(v) for k, v in metrics.items()} for metrics in jax.device_get(self.unlogged)
        ]
        worst = max(steps, key=lambda metrics: metrics["skipped_in_a_row"], default=None)
        if worst and worst["skipped_in_a_row"] >= min(
            MAX_SKIPPED, max(2, self.settings.steps // 2)
        ):
            losses = [
                f"the {k.replace('_', ' ')}" for k in self.losses if not math.isfinite(worst[k])
            ]
            self.run.info.diverged = True
            if cluster.is_first():
                self.writer.later(self.run.write)
            raise InputError(
                f"Training has diverged by step {self.step}: "
                f"{' and '.join(losses) or 'the gradient'} "
                f"was not finite (NaN or infinity) for {worst['skipped_in_a_row']:.0f} steps in a "
                "row. "
                "Start a new run with a lower optimizer.rate or optimizer.sigma_rate."
            )
        return steps

    def _log(self) -> dict[str, Any]:
        steps, self.unlogged = self._fetched(), []
        taken = [metrics for metrics in steps if not metrics["skipped_in_a_row"]]
        line: dict[str, Any] = {"step": self.step}
        for key in ("loss", *self.losses, "positives", "gradient_norm", "learning_rate"):
            # A checkpoint of format 1 lacks the last two.
            values = [metrics[key] for metrics in taken if key in metrics]
            line[key] = float(np.mean(values)) if values else None
        line["skipped"] = len(steps) - len(taken)
        line |= {f"log_var_{task}": s for task, s in self._log_var().items()}
        line |= self.pace.measured(self.settings.batch_size)
        if self._validates:
            line["val_map50"] = self._validate()
        self.pace.restart()
        if cluster.is_first():
            self.run.log(line)
        return line

    def _log_var(self) -> dict[str, float]:
        learnt = (
            jax.device_get(self.state.opt_state.log_var) if self.run.config.loss.bayesian else {}
        )
        return {task: float(s) for task, s in learnt.items()}

    def _validate(self) -> float:
        tell_progress("Testing on the images that were kept back", 0, 0)
        weights = jax.device_get(self.state.weights)
        notes = self.validator(weights)
        notes["log_var"] = self._log_var()
        self.val_scores.append(notes["val_map50"])
        self.validated = {"step": self.step, **notes}
        # Steps that are done again after a kill may find a later best in place already.
        if (notes["val_map50"], self.step) > (
            self.best.get("val_map50", -1),
            self.best.get("step", 0),
        ):
            self.best = self.validated
            if cluster.is_first():
                best = Checkpoint(self.step, {"weights": weights | self.validator.known}, notes)
                self.writer.later(self.run.checkpoints("best").save, best)
        return notes["val_map50"]

    def _save_latest(self) -> None:
        notes = {"unlogged": self._fetched(), "log_var": self._log_var()}
        if cluster.is_first():
            arrays = to_arrays(self.state)
            if self.validated.get("step") == self.step:
                notes |= self.validated
                arrays["weights"] |= self.validator.known
            latest = Checkpoint(self.step, arrays, notes)
            self.writer.later(self.run.checkpoints("latest").save, latest)
        self._describe()

    def _describe(self) -> None:
        self.run.info.best, self.run.info.finished = self.best, self.is_done
        if cluster.is_first():
            as_now = replace(self.run, info=self.run.info.model_copy())
            self.writer.later(_write_description, as_now, self.run.metrics())


def _write_description(run: Run, metrics: list[dict[str, Any]]) -> None:
    run.write()
    draw_curves(metrics, run.path / "curves.png")
