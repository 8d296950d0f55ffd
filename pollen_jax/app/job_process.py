"""The process of one job: python -m pollen_jax.app.job_process FOLDER_OF_THE_JOB"""

import _thread
import logging
import signal
import sys
import threading
import time
import traceback
from pathlib import Path

from pollen_jax import console, signals
from pollen_jax.app.jobs import Job, Jobs
from pollen_jax.errors import InputError, Stopped

POLL_SECONDS = 0.3
SECONDS_TO_ESTIMATE = 3  # of work, before the time left is told


class _Teller(logging.Handler):
    """Passes warnings and progress on to the server."""

    def __init__(self, job: Job) -> None:
        super().__init__(logging.WARNING)
        self.job, self.told = job, 0.0
        self.text, self.first, self.began = "", 0, 0.0

    def emit(self, record: logging.LogRecord) -> None:
        self.job.tell("warning", text=record.getMessage())

    def progress(self, text: str, done: int, total: int) -> None:
        now = time.monotonic()
        is_new = text != self.text or done < self.first
        # The first piece of work waits for the compiler, so it says nothing about the rest.
        if is_new or done == 1:
            self.text, self.first, self.began = text, done, now
        if is_new or done == total or now - self.told > 1:
            spent, made, self.told = now - self.began, done - self.first, now
            left = (
                round(spent * (total - done) / made)
                if made and spent > SECONDS_TO_ESTIMATE
                else None
            )
            self.job.tell("progress", text=text, done=done, total=total, seconds_left=left)


def _stop_when_cancelled(job: Job) -> None:
    """As Ctrl-C does, so that training saves first. It takes no signal, which Windows lacks."""
    while not job.cancel_file.exists():
        time.sleep(POLL_SECONDS)
    _thread.interrupt_main()


def _work(job: Job) -> None:
    earlier = [other for other in Jobs(job.path.parent).all if other.number < job.number]
    if any(other.status().state == "running" for other in earlier):
        job.tell("progress", text="Waiting for the job before it")
    while any(other.status().state == "running" for other in earlier):
        time.sleep(POLL_SECONDS)

    from pollen_jax import machine

    machine.suit_process()

    from pollen_jax.app.tasks import Tasks

    teller = _Teller(job)
    console.log.handlers, console.log.propagate = [teller, logging.StreamHandler()], False
    console.log.setLevel(logging.INFO)  # log.txt has all that a command would print
    console.watchers.append(teller.progress)
    tasks = Tasks(job.path.parent.parent, job.path)
    for step in job.steps[job.status().steps_done :]:
        teller.progress("Getting ready", 0, 0)
        job.tell("result", **getattr(tasks, step.task)(**step.arguments)._asdict())


def main(path: Path) -> None:
    job = Job(path)
    # The server tries the lock for a moment to see whether the job lives.
    with job.lock().acquire(timeout=5):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signals.insist_on_interrupts()
        threading.Thread(target=_stop_when_cancelled, args=[job], daemon=True).start()
        try:
            _work(job)
            state, said = "done", []
        except (InputError, OSError) as error:
            state, said = "failed", [str(error)]
        except BaseException as error:
            if isinstance(error, Stopped) and not job.cancel_file.exists():
                return  # The machine is shutting down, and the app's next start goes on with it.
            if isinstance(error, Stopped) or signals.was_interrupted(error):
                state, said = "cancelled", []
            else:
                traceback.print_exc()
                state, said = "failed", [f"{error!r}. {path / 'log.txt'} has the details."]
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        job.tell("end", state=state, said=said)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
