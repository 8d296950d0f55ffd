"""The working folder's decisions: one line for each batch, which is on disk before it is shown."""

import os
import threading
from pathlib import Path

from pollen_jax.review.decision_files import read_decisions
from pollen_jax.review.decisions import Decision, Decisions


class Journal:
    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.Lock()
        self.decisions: list[Decision] = []
        self.length = 0  # in bytes, without a line that a kill or a full disk has cut short
        if path.exists():
            self.decisions = read_decisions(path)
            self.length = path.read_bytes().rfind(b"\n") + 1
        self._ids = {decision.id for decision in self.decisions}

    def append(self, decisions: list[Decision]) -> None:
        """Skips the decisions that it holds already, so a batch may be sent twice."""
        with self._lock:
            if not (new := [d for d in decisions if d.id not in self._ids]):
                return
            line = f"{Decisions(decisions=new).text()}\n".encode()
            with self.path.open("ab") as file:
                file.truncate(self.length)
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
            self.length += len(line)
            self.decisions += new
            self._ids.update(decision.id for decision in new)
