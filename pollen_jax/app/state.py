"""What a running app holds: the laboratory, its jobs, and what is slow to open again."""

import contextlib
import threading
from pathlib import Path
from typing import NamedTuple

import cachetools

from pollen_jax.app.jobs import Jobs
from pollen_jax.app.served_review import ServedReview
from pollen_jax.app.steps import CountStep
from pollen_jax.errors import InputError
from pollen_jax.laboratory.counts import counts_of
from pollen_jax.laboratory.opening import open_laboratory
from pollen_jax.laboratory.reviews import SampleReview
from pollen_jax.laboratory.revisions import Revision
from pollen_jax.laboratory.samples import Sample
from pollen_jax.laboratory.status import Status, status_of

OPEN_REVIEWS, KEPT_TABLES = 3, 4
SWEEP_PAUSE, SWEEP_INTERVAL = 0.01, 600  # seconds after each sample, and after all


class MadeTable(NamedTuple):
    files: dict[str, bytes]
    warnings: list[str]


class AppState:
    def __init__(self, root: Path) -> None:
        self.lab = open_laboratory(root, may_create=True)
        self.jobs = Jobs(self.lab.root / "jobs")
        # The ids of samples that have a report, and may have changed since. A list cannot look at
        # every file of thousands of samples, so `sweep` does that in the background.
        self.reopened: set[str] = set()
        self.tables = cachetools.LRUCache[str, MadeTable](KEPT_TABLES)
        self.drawing = threading.Lock()  # Matplotlib's style is global.
        self._reviews = cachetools.LRUCache[object, ServedReview](OPEN_REVIEWS)
        self._lock = threading.Lock()

    def status(self, sample: Sample, reports: dict[str, list[Revision]] | None = None) -> Status:
        status = status_of(self.lab, sample, reports or self.lab.register.by_sample())
        if status.report and status.state != "issued":
            self.reopened.add(sample.id)
        else:
            self.reopened.discard(sample.id)
        return status

    def sweep(self, stopped: threading.Event) -> None:
        while not stopped.is_set():
            with contextlib.suppress(InputError, OSError):  # The screens say what is wrong.
                for id_ in [sample.id for sample in self.lab.samples.all()]:
                    if stopped.wait(SWEEP_PAUSE):
                        return
                    with contextlib.suppress(InputError):  # It has been removed meanwhile.
                        self.status(self.lab.samples.get(id_))
            stopped.wait(SWEEP_INTERVAL)

    def review(self, id_: str, is_second: bool = False) -> ServedReview:
        """Of the sample's last count."""
        lab, sample = self.lab, self.lab.samples.get(id_)
        last = [(c, (c / "predictions.json").stat().st_mtime_ns) for c in counts_of(sample)[-1:]]
        images = sorted(sample.files().items())
        key = repr([id_, is_second, last, images, sample.record.kind, lab.settings().renamed])
        with self._lock:
            if key not in self._reviews:
                journal = lab.second_checks if is_second else lab.journal
                self._reviews[key] = ServedReview(SampleReview(lab, sample, journal))
            return self._reviews[key]

    def being_counted(self) -> set[str]:
        """The ids of the samples that a running job has yet to count."""
        left = (s for job in self.jobs.running() for s in job.steps[job.status().steps_done :])
        return {step.sample for step in left if isinstance(step, CountStep)}

    def require_idle(self, sample: Sample) -> None:
        if any(sample.id in job.spec.sample_ids() for job in self.jobs.running()):
            raise InputError(f"A job is reading {sample.name}. Wait for the job, or cancel it.")
