"""Long work, as the server sees it. A job is a folder, and a process that outlives the server.

The two share only files: `steps.json`, the `events.jsonl` that the process appends to, a lock that
it holds while it lives, and a file `cancel`.
"""

import json
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple

import filelock
from pydantic import BaseModel

from pollen_jax.files import new_folder, read_json, require_format, write_json

FORMAT = 1
MOST_WARNINGS = 30
State = Literal["running", "done", "failed", "cancelled", "interrupted"]


class Step(BaseModel):
    """A function of `tasks`, and its arguments. Paths are from the working folder."""

    task: str
    arguments: dict[str, Any] = {}
    stamp: str = ""  # of what it reads, which tells later whether its result is out of date


class Status(NamedTuple):
    state: State
    steps_done: int
    progress: dict[str, Any]  # the last: `text`, and perhaps `done`, `total` and `seconds_left`
    said: list[str]  # the results in words, or the cause of a failure
    warnings: list[str]
    faults: list[tuple[str, str]]  # files, each with what is wrong with it


class Job:
    def __init__(self, path: Path) -> None:
        self.path, self.number = path, int(path.name)
        require_format(content := read_json(path / "steps.json"), FORMAT, path / "steps.json")
        self.title, self.steps = content["title"], [Step(**step) for step in content["steps"]]
        self.cancel_file, self.hidden_file = path / "cancel", path / "hidden"
        self._events = path / "events.jsonl"
        self._process: subprocess.Popen[bytes] | None = None
        self._ended: Status | None = None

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
        """Or go on with it. Closing the app's window or a Ctrl-C there does not reach it."""
        self.cancel_file.unlink(missing_ok=True)
        self._ended = None
        self.tell("start")
        apart: dict[str, Any] = {"start_new_session": True}
        if sys.platform == "win32":
            apart = {
                "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
            }
        command = [sys.executable, "-P", "-m", "pollen_jax.app.job_process", str(self.path)]
        with (self.path / "log.txt").open("ab") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **apart
            )

    def steer(self, verb: str) -> None:
        state = self.status().state
        if verb == "cancel" and state == "running":
            self.cancel_file.touch()
        elif verb == "hide" and state != "running":
            self.hidden_file.touch()
        elif verb == "resume" and state not in ("running", "done"):
            self.start()

    def tell(self, kind: str, **content: Any) -> None:
        # Each begins a new line, since a kill may have cut the last one short.
        with self._events.open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps({"kind": kind, "time": round(time.time(), 1), **content}))

    def status(self) -> Status:
        if self._ended:
            return self._ended
        state: State = "running" if self.is_alive() else "interrupted"
        events = self._read_events()
        done = [event for event in events if event["kind"] == "result"]
        recent = events[max((n for n, e in enumerate(events) if e["kind"] == "start"), default=0) :]
        said = [text for event in done for text in event["said"]]
        if end := next((event for event in recent if event["kind"] == "end"), None):
            state, said = end["state"], said + end["said"]
        status = Status(
            state,
            len(done),
            next((e for e in reversed(recent) if e["kind"] == "progress"), {"text": "Starting"}),
            said,
            list(dict.fromkeys(e["text"] for e in events if e["kind"] == "warning"))[
                :MOST_WARNINGS
            ],
            [fault for event in done for fault in event["faults"]],
        )
        self._ended = status if end else None
        return status

    def _read_events(self) -> list[dict[str, Any]]:
        events = []
        for line in self._events.read_bytes().splitlines() if self._events.exists() else ():
            try:
                events.append(json.loads(line))
            except ValueError:
                continue
        return events


class Jobs:
    def __init__(self, folder: Path) -> None:
        self.folder, self.lock = folder, threading.RLock()
        paths = (
            file.parent for file in folder.glob("*/steps.json") if file.parent.name.isdecimal()
        )
        self.all = sorted(map(Job, paths), key=lambda job: job.number)

    def add(self, title: str, steps: list[Step], furnish: Callable[[Path], None]) -> Job:
        """`furnish` copies what the job needs into its folder, so that later changes stay out."""
        with self.lock:
            numbers = (int(path.name) for path in self.folder.glob("*") if path.name.isdecimal())
            with new_folder(path := self.folder / f"{max(numbers, default=0) + 1:04d}") as draft:
                listed = [step.model_dump() for step in steps]
                write_json(
                    draft / "steps.json", {"format": FORMAT, "title": title, "steps": listed}
                )
                furnish(draft)
            (job := Job(path)).start()
            self.all.append(job)
            return job

    def running(self) -> list[Job]:
        with self.lock:
            return [job for job in self.all if job.status().state == "running"]

    def go_on(self) -> None:
        """With those that died with the machine."""
        for job in self.all:
            is_unwanted = job.cancel_file.exists() or job.hidden_file.exists()
            if job.status().state == "interrupted" and not is_unwanted:
                job.start()

    def last_done(self, task: str, **arguments: str) -> tuple[Job, Step] | None:
        for job in reversed(self.all):
            for step in job.steps[: job.status().steps_done]:
                if step.task == task and arguments.items() <= step.arguments.items():
                    return job, step
        return None
