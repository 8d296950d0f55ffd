"""What the benchmarks share: running our commands and the peer's, and printing a table."""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).parent
PEER_PACKAGES = ("torch==2.14.1", "torchvision==0.29.1", "timm", "transformers", "ultralytics")


class Finished(NamedTuple):
    output: str
    seconds: float
    peak_gb: float

    def json(self) -> Any:
        return json.loads(self.output)


def parser(description: str | None, *data_sets: str) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    for name in data_sets:
        made.add_argument(name, type=Path, help=f"the folder of {name}")
    made.add_argument("--work", type=Path, help="keep the runs here, not in a temporary folder")
    return made


_scratch = tempfile.TemporaryDirectory()


def work_folder(arguments: argparse.Namespace) -> Path:
    folder = arguments.work or Path(_scratch.name)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def timed(*command: object, **environment: str) -> Finished:
    """A whole process, start-up included. Its standard error is shown only if it fails."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.monotonic()
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=errors, env=os.environ | environment
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.monotonic() - start, status
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.read()[-3000:]}")
        unit = 1 if sys.platform == "darwin" else 1024
        return Finished(output.read(), seconds, usage.ru_maxrss * unit / 1e9)


def ours(*arguments: object, **environment: str) -> Finished:
    return timed(sys.executable, "-m", "pollen_jax", *arguments, **environment)


def cold_cache() -> dict[str, str]:
    """The environment of a first start, with no compiled program kept."""
    return {"JAX_COMPILATION_CACHE_DIR": tempfile.mkdtemp(dir=_scratch.name)}


def peer_python() -> str:
    """The peers' own environment: $PEER_PYTHON, or one that is made on first use."""
    folder = HERE.parent / ".venv-peer"
    python = Path(os.environ.get("PEER_PYTHON", folder / "bin" / "python"))
    if "PEER_PYTHON" not in os.environ and not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *PEER_PACKAGES], check=True)
        (folder / "ready").touch()
    return str(python)


def peer(*arguments: object) -> Finished:
    return timed(peer_python(), HERE / "peer.py", *arguments)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, each row as soon as it is known."""
    print(f"\n{os.cpu_count()} cores, {platform.machine()}, JAX {version('jax')}\n")
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
