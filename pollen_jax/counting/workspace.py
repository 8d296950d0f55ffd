"""The folder of a count's unfinished work, and the claims by which processes share that work."""

import contextlib
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import BaseFileLock

from pollen_jax.files import try_lock, write_text


class Workspace:
    """The process that will write the results opens it, and removes it. Any other may help."""

    def __init__(self, out: Path, key: str) -> None:
        """`key` changes with the count's images, model and options."""
        self.out, self.folder, self.key = out, out / ".unfinished", key
        self._marker = self.folder / "count"
        self._claims: dict[str, BaseFileLock] = {}

    def boxes_file(self, key: str) -> Path:
        """Of an image, or of one of its blocks."""
        return self.folder / f"{key}.npz"

    def picture_file(self, key: str) -> Path:
        return self.folder / f"{key}.jpg"

    def open(self) -> None:
        if self.open_for != self.key:
            write_text(self._marker, self.key)

    @property
    def open_for(self) -> str | None:
        """The key of the count that has begun here, and not ended."""
        try:
            return self._marker.read_text("utf-8", errors="replace")
        except OSError:  # It is missing, or just being replaced.
            return None

    def close(self) -> None:
        with contextlib.suppress(OSError):  # On Windows, a helper may have it open.
            self._marker.unlink()

    def remove(self) -> None:
        self.close()  # first, or a helper would do again what has gone
        shutil.rmtree(self.folder, ignore_errors=True)

    def claim(self, name: str, is_done: Callable[[], bool]) -> bool:
        """Whether this piece of work is now ours to do. A dead process loses its claims."""
        if is_done() or not (lock := try_lock(self.folder / f"{name}.claim")):
            return False
        if is_done() or self.open_for != self.key:  # Either may have changed before the lock.
            lock.release()
            return False
        self._claims[name] = lock
        return True

    def release(self, name: str) -> None:
        self._claims.pop(name).release()

    def release_all(self) -> None:
        for name in list(self._claims):
            self.release(name)
