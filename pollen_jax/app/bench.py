"""What a running app holds: its folder, its jobs, the journal and the newest count."""

import hashlib
import threading
from pathlib import Path

from pollen_jax.app.folder import WorkingFolder
from pollen_jax.app.jobs import Jobs
from pollen_jax.app.journal import Journal
from pollen_jax.app.reviewing import Reviewing
from pollen_jax.errors import InputError


class Bench:
    def __init__(self, root: Path) -> None:
        self.folder = WorkingFolder.open(root)
        self.jobs, self.journal = Jobs(self.folder.root / "jobs"), Journal(self.folder.journal)
        self._newest: tuple[tuple[Path, int], Reviewing] | None = None
        self._lock = threading.Lock()

    def reviewing(self) -> Reviewing | None:
        """Of the newest count, whether the app or a command has made it."""
        with self._lock:
            if not (path := self.folder.newest_count()):
                return None
            version = path, (path / "predictions.json").stat().st_mtime_ns
            if not self._newest or self._newest[0] != version:
                self._newest = version, Reviewing(path, self.journal)
            return self._newest[1]

    def counted(self) -> Reviewing:
        if not (reviewing := self.reviewing()):
            raise InputError("Nothing has been counted yet. Find or count the grains first.")
        return reviewing

    def report_stamp(self) -> str:
        """Changes with all that a report is made from, but for its count."""
        content = f"{self.journal.length} {self.folder.settings().model_dump_json()}"
        return hashlib.sha256(content.encode()).hexdigest()[:16]

    def is_count_behind(self) -> bool:
        """Whether the samples have changed since the app counted them."""
        if not (path := self.folder.newest_count()):
            return False
        out = self.folder.name_of(path)
        made = self.jobs.last_done("find", out=out) or self.jobs.last_done("predict", out=out)
        return made is not None and made[1].stamp != self.folder.stamp("samples")

    def is_report_current(self) -> bool:
        if not (path := self.folder.newest_count()):
            return False
        made = self.jobs.last_done("report", count=self.folder.name_of(path))
        return made is not None and made[1].stamp == self.report_stamp()
