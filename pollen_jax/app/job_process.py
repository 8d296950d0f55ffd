"""The process of one job: python -m pollen_jax.app.job_process FOLDER_OF_THE_JOB"""

import _thread
import logging
import os
import signal
import sys
import threading
import time
import traceback
from pathlib import Path

from pollen_jax import console, signals
from pollen_jax.app.events import Ended, Progress, Warned
from pollen_jax.app.jobs import Job, Jobs
from pollen_jax.errors import InputError, Stopped, explained, writing

POLL_SECONDS = 0.3
RESERVED_BYTES = 1 << 16  # so that a job that fills the disk can still record why it ended
SECONDS_TO_ESTIMATE = 3  # of work, before the time left is told


class _Reporter(logging.Handler):
    """Records warnings and progress as the job's events."""

    def __init__(self, job: Job) -> None:
        super().__init__(logging.WARNING)
        self.job, self.last_recorded = job, 0.0
        # The piece of work under way, and how much of it was done when its timing began
        self.text, self.done_at_start, self.start_time = "", 0, 0.0

    def emit(self, record: logging.LogRecord) -> None:
        self.job.record(Warned(text=record.getMessage()))

    def progress(self, text: str, done: int, total: int) -> None:
        now = time.monotonic()
        is_new = text != self.text or done < self.done_at_start
        # The first item waits for the compiler, so its time says nothing about the rest.
        if is_new or done == 1:
            self.text, self.done_at_start, self.start_time = text, done, now
        if is_new or done == total or now - self.last_recorded > 1:
            self.last_recorded = now
            seconds, timed = now - self.start_time, done - self.done_at_start
            can_estimate = timed and seconds > SECONDS_TO_ESTIMATE
            left = round(seconds * (total - done) / timed) if can_estimate else None
            self.job.record(Progress(text=text, done=done, total=total, seconds_left=left))


def _stop_when_cancelled(job: Job) -> None:
    """Interrupts as Ctrl-C does, so that training saves first. The server asks for that with a
    file, because Windows cannot send the signal."""
    while not job.cancel_file.exists():
        time.sleep(POLL_SECONDS)
    _thread.interrupt_main()


def _wait_for_earlier_jobs(job: Job) -> None:
    earlier = [other for other in Jobs(job.path.parent).all if other.number < job.number]
    if any(other.status().state == "running" for other in earlier):
        job.record(Progress(text="Waiting for the job before it"))
    while any(other.status().state == "running" for other in earlier):
        time.sleep(POLL_SECONDS)


def _work(job: Job) -> None:
    _wait_for_earlier_jobs(job)

    from pollen_jax import machine

    machine.suit_process()

    from pollen_jax.app.step_runner import StepRunner

    reporter = _Reporter(job)
    console.log.handlers, console.log.propagate = [reporter, logging.StreamHandler()], False
    console.log.setLevel(logging.INFO)  # log.txt has all that a command would print
    console.watchers.append(reporter.progress)
    runner = StepRunner(job.path.parent.parent)
    for step in job.steps[job.status().steps_done :]:
        reporter.progress("Getting ready", 0, 0)
        job.record(runner.run(step))


def main(path: Path) -> None:
    job = Job(path)
    # The server tries the lock for a moment to see whether the job lives.
    with job.lock().acquire(timeout=5):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signals.insist_on_interrupts()
        threading.Thread(target=_stop_when_cancelled, args=[job], daemon=True).start()
        reserve = path / "reserve"
        try:
            with writing(path):
                reserve.write_bytes(os.urandom(RESERVED_BYTES))  # Zeros might be compressed.
            _work(job)
            end = Ended(state="done")
        except (InputError, OSError) as error:
            end = Ended(state="failed", messages=[explained(error)])
        except BaseException as error:
            if isinstance(error, Stopped) and not job.cancel_file.exists():
                return  # The machine is shutting down, and the app's next start goes on with it.
            if isinstance(error, Stopped) or signals.was_interrupted(error):
                end = Ended(state="cancelled")
            else:
                traceback.print_exc()
                cause = f"{error!r}. {path / 'log.txt'} has the details."
                end = Ended(state="failed", messages=[cause])
        finally:
            reserve.unlink(missing_ok=True)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        job.record(end)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
