"""Which release of pollen-jax this is, for the records of runs and scores."""

import functools
import subprocess
from pathlib import Path

PACKAGE = Path(__file__).parent
VERSION = "0.1.0"  # pyproject.toml takes it from here


def software() -> dict[str, str | None]:
    return {"version": VERSION, "commit": _commit()}


@functools.cache
def _commit() -> str | None:
    """A wheel carries the one that it was built from: see launch/build_hook.py."""
    if (built := PACKAGE / "COMMIT").is_file():
        return built.read_text("ascii")
    if not (PACKAGE.parent / ".git").exists():  # Git would find any repository around it.
        return None
    command = ["git", "describe", "--always", "--abbrev=40", "--exclude=*", "--dirty=+modified"]
    try:
        return subprocess.check_output(command, cwd=PACKAGE, text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        return None
