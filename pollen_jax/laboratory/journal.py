"""A file of decisions that only grows. Each line is a batch, on disk before it is shown as made."""

import json
import os
import re
import threading
from collections.abc import Iterable
from pathlib import Path

from pollen_jax.errors import writing
from pollen_jax.review.decision_files import parsed_batches
from pollen_jax.review.decisions import FORMAT, Decision

_SAMPLE = re.compile(rb'\{"format":\d+,"sample":"(\w+)"')
_IMAGE_DIGEST = re.compile(rb'"digest": ?"(\w+)"')


class Journal:
    """A line names the sample that it is about. One that names none, as those of the second
    release, holds for any sample that has its images.

    Years of decisions take long to parse, so it keeps only where each sample's lines lie.
    """

    def __init__(self, path: Path, end: int | None = None) -> None:
        """With `end`, it is read as it was when it had that many bytes."""
        self.path, self._end, self._lock = path, end, threading.Lock()
        self._length = 0  # without a line that a kill or a full disk has cut short
        self._lines: dict[str, list[tuple[int, int]]] = {}  # by sample or by image digest

    @property
    def length(self) -> int:
        with self._lock:
            self._index()
            return self._length

    def last_change(self, sample: str) -> int:
        """Where that sample's last line ends, or 0."""
        with self._lock:
            self._index()
            return self._lines.get(sample, [(0, 0)])[-1][1]

    def read(self, sample: str, digests: Iterable[str], start: int) -> tuple[list[Decision], int]:
        """From the byte `start` on, and where to start next time."""
        with self._lock:
            self._index()
            own = {span for key in (sample, *digests) for span in self._lines.get(key, ())}
            spans, length = sorted(span for span in own if span[0] >= start), self._length
        if not spans:
            return [], length
        with self.path.open("rb") as file:
            lines = [(file.seek(low), file.read(high - low))[1] for low, high in spans]
        return parsed_batches((line.decode(errors="replace") for line in lines), self.path), length

    def append(self, sample: str, decisions: list[Decision]) -> None:
        """The caller holds the laboratory's lock."""
        batch = {"format": FORMAT, "sample": sample, "decisions": [d.as_json() for d in decisions]}
        with self._lock, writing(self.path), self.path.open("ab") as file:
            self._index()
            file.truncate(self._length)
            file.write(f"{json.dumps(batch, separators=(',', ':'))}\n".encode())
            file.flush()
            os.fsync(file.fileno())

    def _index(self) -> None:
        """Takes in what any process has appended."""
        size = self.path.stat().st_size if self.path.exists() else 0
        if size < self._length:
            self._length, self._lines = 0, {}
        if size == self._length or self._length == self._end:
            return
        with self.path.open("rb") as file:
            file.seek(self._length)
            for line in file:
                if not line.endswith(b"\n") or self._length == self._end:
                    break
                span = self._length, self._length + len(line)
                named = _SAMPLE.match(line)
                for key in named.groups() if named else set(_IMAGE_DIGEST.findall(line)):
                    self._lines.setdefault(key.decode(), []).append(span)
                self._length = span[1]
