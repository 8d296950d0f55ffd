"""Steps, with logging, validation and checkpoints between them."""

import contextlib
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from pollen_jax.console import log, tell_progress
from pollen_jax.data.pipeline.batches import Batches
from pollen_jax.data.pipeline.workers import prefetched, usual_workers
from pollen_jax.errors import Diverged, Stopped
from pollen_jax.machine import fastest_precision
from pollen_jax.models.layers import Weights
from pollen_jax.runs.checkpoints import Checkpoint
from pollen_jax.runs.curves import draw_curves
from pollen_jax.runs.folder import Run
from pollen_jax.runs.records import Setup, Validation
from pollen_jax.signals import noting_signals
from pollen_jax.structures import Batch, LabelledImage, LabelledSet
from pollen_jax.training import cluster
from pollen_jax.training.monitoring import Pace, monitor
from pollen_jax.training.optimizer import Schedule
from pollen_jax.training.preview import draw_batch
from pollen_jax.training.progress import restored_or_initial
from pollen_jax.training.saving import Writer, to_arrays
from pollen_jax.training.step import make_step, replicated, sharded
from pollen_jax.training.validation import Validator, is_out_of_patience
from pollen_jax.training.validation_loss import ValidationLoss
from pollen_jax.version import software

MAX_SKIPPED = 20  # steps in a row with a non-finite gradient
STEPS_AHEAD = 4  # how far the host may run ahead of the device
LOSSES = ("box_loss", "class_loss", "namer_loss")
AVERAGED = ("loss", *LOSSES, "positives", "gradient_norm", "learning_rate")  # in a logged line


class Loop:
    """Continues from the run's latest checkpoint, or starts it."""

    def __init__(
        self, run: Run, data: LabelledSet, pictures: tuple[LabelledImage, ...], vit: Weights | None
    ) -> None:
        """`pictures` of single grains train the namer alone."""
        self.run, self.train, self.pictures = run, data.part("train"), pictures
        config, self.settings = run.config, run.config.train
        precision = (
            fastest_precision() if self.settings.precision == "auto" else self.settings.precision
        )
        self.devices = cluster.training_devices(self.settings)
        epoch = math.ceil(len(self.train.images) / self.settings.batch_size)
        self.validate_every = self.settings.validate_every or epoch
        self.schedule = Schedule.of(config, epoch)

        state, progress = restored_or_initial(run)
        self.step, self.best, self.val_scores = progress.step, progress.best, progress.val_scores
        self.unlogged: list[Mapping[str, Any]] = list(progress.unlogged)  # still on the device
        # This process's last validation, which a checkpoint of the same step keeps.
        self.validation: Validation | None = None
        self.validator, self.writer, self.pace = Validator(run, data, vit), Writer(), Pace()
        self.val = self.validator.held.data
        self.state = replicated(state, self.devices)
        self.update = make_step(config, data.taxa, precision, self.devices)
        self.val_loss = ValidationLoss(self.val, self.train, config, precision, self.devices)
        self.described = f"{len(self.devices)} × {self.devices[0].device_kind}, {precision}"
        if not self.is_done:
            run.info.record(Setup(**software(), precision=precision), is_new=not self.step)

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
        if len(self.devices) < jax.device_count():
            log.info(
                f"A batch of {self.settings.batch_size} can use only {len(self.devices)} of the "
                f"{jax.device_count()} devices. The update is the same, and validation uses all."
            )
        tell_progress("Preparing the networks", 0, 0)
        stopped_by = self._take_steps()
        cluster.highest(0)  # No process leaves before the first has saved.
        if stopped_by:
            raise Stopped(stopped_by, f"Saved step {self.step}. The same command resumes.")
        if self.step < self.settings.steps:
            log.info(f"Stopped early: {self.settings.patience} validations brought no gain.")

    def _take_steps(self) -> int:
        """Returns the signal that has stopped it before the end, or 0."""
        process = jax.process_index(), jax.process_count()
        batches = Batches(self.train, self.run.config, *process, pictures=self.pictures)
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
                if self.settings.keep_every and self._is_due(self.settings.keep_every):
                    self._keep()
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
        self.state, metrics = self.update(self.state, sharded(batch, self.devices), self.schedule)
        self.step += 1
        self.unlogged.append(metrics)
        # Waiting for an earlier step leaves the device busy, and bounds the queue.
        jax.block_until_ready(self.unlogged[-STEPS_AHEAD - 1 : -STEPS_AHEAD])
        self.writer.check()

    def _is_due(self, every: int) -> bool:
        return self.step % every == 0 or self.step == self.settings.steps

    @property
    def _validates(self) -> bool:
        return self._is_due(self.validate_every) and self._can_validate

    @property
    def _can_validate(self) -> bool:
        return any(image.grains for image in self.val.images)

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
                f"the {key.replace('_', ' ')}"
                for key in LOSSES
                if not math.isfinite(worst.get(key, 0))
            ]
            self.run.info.diverged = True
            if cluster.is_first():
                self.writer.later(self.run.write)
            raise Diverged(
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
        for key in (key for key in AVERAGED if key in steps[-1]):
            mean = float(np.mean([metrics[key] for metrics in taken])) if taken else math.nan
            line[key] = mean if math.isfinite(mean) else None
        line["skipped"] = len(steps) - len(taken)
        line |= {f"log_var_{task}": s for task, s in self._log_var().items()}
        line |= self.pace.measured(self.settings.batch_size)
        if self._validates:
            line |= self._validate()
        self.pace.restart()
        if cluster.is_first():
            self.run.log(line)
        return line

    def _log_var(self) -> dict[str, float]:
        learnt = (
            jax.device_get(self.state.opt_state.log_var) if self.run.config.loss.bayesian else {}
        )
        return {task: float(s) for task, s in learnt.items()}

    def _validated(self) -> Checkpoint:
        """The weights to detect with, calibrated if there are images to do it on."""
        weights, log_var = jax.device_get(self.state.weights), self._log_var()
        if self._can_validate and not (self.validation and self.validation.step == self.step):
            tell_progress("Testing on the images that were kept back", 0, 0)
            self.validation = self.validator(weights, self.step, log_var)
        arrays = {"weights": weights | self.validator.statistics}
        return Checkpoint(self.step, arrays, self.validation, log_var)

    def _validate(self) -> dict[str, float | None]:
        """Returns what is logged of it."""
        checkpoint = self._validated()
        new = checkpoint.validation
        assert new
        self.val_scores.append(new.val_map50)
        # Steps that are done again after a kill may find a later best in place already.
        if not self.best or (new.val_map50, new.step) > (self.best.val_map50, self.best.step):
            self.best = new
            if cluster.is_first():
                self.writer.later(self.run.checkpoints("best").save, checkpoint)
        by_taxon = {f"val_ap50/{taxon}": ap for taxon, ap in new.val_ap50.items()}
        return {"val_loss": self.val_loss(self.state), "val_map50": new.val_map50, **by_taxon}

    def _keep(self) -> None:
        """It has no say in which is the best or in when to stop, so keeping changes no result."""
        self._fetched()
        checkpoint = self._validated()
        if cluster.is_first():
            self.writer.later(self.run.checkpoints("kept").save, checkpoint)

    def _save_latest(self) -> None:
        unlogged, log_var = self._fetched(), self._log_var()
        if cluster.is_first():
            latest = Checkpoint(self.step, to_arrays(self.state), None, log_var, unlogged)
            if self.validation and self.validation.step == self.step:
                latest.arrays["weights"] |= self.validator.statistics
                latest = latest._replace(validation=self.validation)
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
