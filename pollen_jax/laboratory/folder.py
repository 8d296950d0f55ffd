"""The working folder. docs/app.md describes what lies where."""

import contextlib
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

import filelock
import pathvalidate

from pollen_jax.errors import InputError
from pollen_jax.files import escaped, lies_in, read_text
from pollen_jax.laboratory.journal import Journal
from pollen_jax.laboratory.names import natural
from pollen_jax.laboratory.revisions import Register
from pollen_jax.laboratory.samples import Samples
from pollen_jax.laboratory.settings import ListedTaxon, Settings
from pollen_jax.runs.folder import Run

SETTINGS, DECISIONS, SECOND_CHECKS = "app.json", "decisions.jsonl", "second_checks.jsonl"
EXAMPLE_FOLDERS = ("reference", "labelled")


class Lock:
    """Among the app's threads, its jobs and any command. A thread may take it twice."""

    def __init__(self, path: Path) -> None:
        self._threads = threading.RLock()
        self._processes = filelock.FileLock(path, thread_local=False)

    def __enter__(self) -> None:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._threads)
            self._processes.acquire(poll_interval=0.005)
            stack.pop_all()

    def __exit__(self, *_: object) -> None:
        self._processes.release()
        self._threads.release()


class Laboratory:
    """`opening.open_laboratory` makes one from any release's folder."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.lock = Lock(self.root / ".changes.lock")
        self.samples = Samples(self.root / "samples", self.lock, lambda: self.settings().kind)
        self.journal = Journal(self.root / DECISIONS)
        self.second_checks = Journal(self.root / SECOND_CHECKS)
        self.register = Register(self.root / "issued", self.root / "issued.jsonl")
        self._settings = "", Settings()  # the file's text, and what it says

    def settings(self) -> Settings:
        """It is shared, so change it only through `changing`."""
        if (text := read_text(self.root / SETTINGS)) != self._settings[0]:
            self._settings = text, Settings.read(self.root / SETTINGS)
        return self._settings[1]

    @contextlib.contextmanager
    def changing(self) -> Iterator[Settings]:
        """What the block does to the settings is saved."""
        with self.lock:
            yield (settings := self.settings().model_copy(deep=True))
            Settings.model_validate(settings.model_dump()).write(self.root / SETTINGS)

    def list_taxa(self, names: Iterable[str]) -> None:
        """Adds those that the list lacks."""
        if new := self.settings().unlisted(names):
            with self.changing() as settings:
                settings.taxa = dict.fromkeys(sorted(new), ListedTaxon()) | settings.taxa

    def inside(self, name: str, *within: str) -> Path:
        """The path that a request names. It must lie in one of these folders, and no link on the
        way to it may lead out."""
        top, *parts = name.split("/")
        if top not in within or any(part[:1] in ("", ".") or "\\" in part for part in parts):
            raise PermissionError(f"'{name}' is not a place in the working folder.")
        for part in parts:
            if not pathvalidate.is_valid_filename(part, platform="auto"):
                raise InputError(f"This computer takes no file or folder called '{part}'.")
        if not lies_in((path := self.root.joinpath(top, *parts)).parent, self.root):
            raise PermissionError(f"'{name}' lies behind a link that leaves the working folder.")
        return path

    def name_of(self, path: Path) -> str:
        """As requests and jobs give a path: relative to the working folder."""
        return escaped(path.relative_to(self.root).as_posix())

    def entries(self, folder: str) -> list[Path]:
        return sorted((self.root / folder).glob("[!.]*"), key=lambda path: natural(path.name))

    def run_names(self) -> list[str]:
        """The newest first."""
        files = self.root.glob("runs/[!.]*/run.json")
        newest_first = sorted(files, key=lambda f: (f.stat().st_mtime_ns, f), reverse=True)
        return [file.parent.name for file in newest_first]

    def run(self, name: str) -> Run | None:
        """None unless it is finished, and can be read."""
        try:
            run = Run.open(self.inside(f"runs/{name}", "runs"))
        except (InputError, PermissionError):
            return None
        return run if run.info.finished else None
