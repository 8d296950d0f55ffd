"""Long work, as the server sees it. A job is a folder, and a process that outlives the server.

The two share only files: `steps.json`, the `events.jsonl` that the process appends to, a lock that
it holds while it lives, and a file `cancel`.
"""

import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import filelock

from pollen_jax.app.events import (
    Ended,
    EndState,
    Event,
    Fault,
    Progress,
    Started,
    StepResult,
    Warned,
    append_event,
    read_events,
)
from pollen_jax.app.steps import JobSpec
from pollen_jax.errors import InputError
from pollen_jax.files import new_folder

MOST_WARNINGS = 30
RECENT_JOBS = 30  # Older ones are only logs, and are not read.
JobState = EndState | Literal["running", "interrupted"]
StepType = TypeVar("StepType")


class Status(NamedTuple):
    state: JobState
    steps_done: int
    progress: Progress  # the latest
    messages: list[str]  # the results in words, and then the cause of any failure
    warnings: list[str]
    faults: list[Fault]


class Job:
    def __init__(self, path: Path) -> None:
        self.path, self.number = path, int(path.name)
        self.spec = JobSpec.read(path / "steps.json")
        self.title, self.steps = self.spec.title, self.spec.steps
        self.cancel_file, self.hidden_file = path / "cancel", path / "hidden"
        self._events = path / "events.jsonl"
        self._process: subprocess.Popen[bytes] | None = None
        self._final_status: Status | None = None

    def lock(self) -> filelock.BaseFileLock:
        return filelock.FileLock(self.path / "lock")

    def is_alive(self) -> bool:
        if self._process and self._process.poll() is None:  # It may not have its lock yet.
            return True
        try:
            with self.lock().acquire(blocking=False):
                return False
        except filelock.Timeout:
            return True

    def start(self) -> None:
        """Starts or resumes it, in a process that outlives the app and a Ctrl-C there."""
        self.cancel_file.unlink(missing_ok=True)
        self._final_status = None
        self.record(Started())
        detached: dict[str, Any] = {"start_new_session": True}
        if sys.platform == "win32":
            detached = {
                "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
            }
        command = [sys.executable, "-P", "-m", "pollen_jax.app.job_process", str(self.path)]
        with (self.path / "log.txt").open("ab") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **detached
            )

    def control(self, verb: str) -> None:
        """Cancels, hides or resumes it. A verb that does not suit its state does nothing."""
        state = self.status().state
        if verb == "cancel" and state == "running":
            self.cancel_file.touch()
        elif verb == "hide" and state != "running":
            self.hidden_file.touch()
        elif verb == "resume" and state not in ("running", "done"):
            self.start()

    def record(self, event: Event) -> None:
        append_event(self._events, event)

    def status(self) -> Status:
        if self._final_status:
            return self._final_status
        # Asked before the events are read, so that a job that ends just now is not "interrupted".
        state: JobState = "running" if self.is_alive() else "interrupted"
        progress, end = Progress(text="Starting"), None
        results, warnings = [], []
        for event in read_events(self._events):
            match event:
                case Started():  # The results and warnings of earlier attempts still hold.
                    progress, end = Progress(text="Starting"), None
                case Progress():
                    progress = event
                case Warned():
                    warnings.append(event.text)
                case StepResult():
                    results.append(event)
                case Ended():
                    end = event
        messages = [text for result in results for text in result.messages]
        status = Status(
            state=end.state if end else state,
            steps_done=len(results),
            progress=progress,
            messages=messages + end.messages if end else messages,
            warnings=list(dict.fromkeys(warnings))[:MOST_WARNINGS],
            faults=[fault for result in results for fault in result.faults],
        )
        self._final_status = status if end else None
        return status


class Jobs:
    def __init__(self, folder: Path) -> None:
        self.folder, self.lock = folder, threading.RLock()
        self.all = [Job(path) for path in self._folders()[-RECENT_JOBS:]]

    def _folders(self) -> list[Path]:
        numbered = (path for path in self.folder.glob("*") if path.name.isdecimal())
        return sorted(numbered, key=lambda path: int(path.name))

    def add(self, spec: JobSpec) -> Job:
        """Starts it."""
        with self.lock:
            if self.all[RECENT_JOBS - 1 :] and self.all[-RECENT_JOBS].status().state == "running":
                raise InputError(f"{RECENT_JOBS} jobs are waiting already. Let some of them end.")
            number = 1 + max((int(path.name) for path in self._folders()), default=0)
            with new_folder(path := self.folder / f"{number:04d}") as draft:
                spec.write(draft / "steps.json")
            (job := Job(path)).start()
            self.all = [*self.all, job][-RECENT_JOBS:]
            return job

    def running(self) -> list[Job]:
        with self.lock:
            return [job for job in self.all if job.status().state == "running"]

    def resume_interrupted(self) -> None:
        """Those whose process was killed, as when the machine shut down."""
        for job in self.all:
            is_unwanted = job.cancel_file.exists() or job.hidden_file.exists()
            if job.status().state == "interrupted" and not is_unwanted:
                job.start()

    def finished_steps(self, step_type: type[StepType]) -> Iterator[tuple[Job, StepType]]:
        """Those of this type, each with its job, the newest job first."""
        for job in reversed(self.all):
            for step in job.steps[: job.status().steps_done]:
                if isinstance(step, step_type):
                    yield job, step
