"""What every format's reader is given, and what it gives back."""

import contextlib
import dataclasses
import urllib.parse
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pollen_jax.data.images.names import ImageIndex, as_path
from pollen_jax.data.images.stacks import field_name, fields_of_view
from pollen_jax.data.images.suffixes import images_among, is_image
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.data.tables import SLIDE_HEADINGS, heading
from pollen_jax.errors import InputError, some_of
from pollen_jax.files import decoded, escaped, read_text
from pollen_jax.structures import Box, Grouping, LabelledSet, Role


@dataclass
class Entry:
    """What one label file says about one field of view, or about one of its focal planes."""

    field: str  # a key of `Source.fields`
    label_file: Path
    boxes: list[Box]
    split: str | None = None
    size: tuple[int, int] = (0, 0)
    group: str = ""
    coco_id: int | str | None = None
    # Outlines without a class, and points. Their size decides whether they are grains or regions.
    marks: list[Box] = dataclasses.field(default_factory=list)
    may_be_unlabelled: bool = False  # Without boxes, it does not show that the field is empty.


@dataclass
class Labels:
    entries: list[Entry] = field(default_factory=list)
    declared: list[str] = field(default_factory=list)  # classes that the files list, in order
    coco_categories: dict[tuple[str | None, int | str], str] = field(default_factory=dict)


@dataclass
class Source:
    """A folder of labels and images. Readers see nothing outside it."""

    root: Path
    files: list[Path]
    options: DataOptions
    problems: Problems
    grouping: Grouping = field(default_factory=Grouping)  # the options', or else an earlier run's

    def __post_init__(self) -> None:
        images, others = images_among(self.files)
        names = some_of([file.name for file in others])
        warning = f"{len(others)} files are not read, though they may be images: {names}."
        self.unread = [warning] if others else []
        self.images = {self.name(path): path for path in images}
        self.fields = fields_of_view(self.images, self.options.stack_pattern)
        self.image_folders = {PurePosixPath(name).parent for name in self.images}
        self._index = ImageIndex(self.fields)

    def name(self, path: Path) -> str:
        return escaped(path.relative_to(self.root).as_posix())

    @property
    def slide_headings(self) -> tuple[str, ...]:
        """Those of the column or field that tells an image's slide, the likeliest first."""
        column = self.grouping.column
        return (heading(column),) if column else () if self.grouping.pattern else SLIDE_HEADINGS

    def text(self, path: Path) -> str:
        return read_text(path, self.options.encoding)

    def glance(self, path: Path, most_bytes: int = -1) -> str:
        """Text for telling a file's format. Bad bytes are left for its reader to report."""
        with path.open("rb") as file:
            return decoded(file.read(most_bytes), self.options.encoding, errors="replace")

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in suffixes]

    def named(self, *names: str) -> list[Path]:
        return [path for path in self.files if path.name.lower() in names]

    def find(self, reference: str, label_file: Path, origin: str) -> str | None:
        reference = reference.strip()
        pattern = self.options.stack_pattern
        field = field_name(reference.replace("\\", "/"), pattern) if reference else ""
        # Label Studio writes names as they stand in an address.
        spellings = dict.fromkeys((field, urllib.parse.unquote(field)))
        found = (self._index.find(each, origin, near=self.name(label_file)) for each in spellings)
        return next(filter(None, found), None)

    def require(self, references: Sequence[str], label_file: Path, origin: str) -> str:
        """The field of view that the first usable reference means."""
        for reference in references:
            if found := self.find(reference, label_file, origin):
                return found
        if first := self.find(f"{references[-1].strip()}#1", label_file, origin):
            raise InputError(
                f"{origin}: that image holds several fields of view. Name one, as in '{first}'."
            )
        raise InputError(
            f"{origin}: the image '{references[-1].strip()}' is missing. Put it with the other "
            "images, or remove its labels."
        )

    def require_for_sidecar(self, label_file: Path, recorded: str) -> str:
        """The image of a label file that has only one.

        The file's own name counts first: tools pair them by it, and the name recorded inside goes
        stale when both are renamed. The recorded one still tells a.png from a.jpg.
        """
        stem, inside = label_file.stem, as_path(recorded)
        references = [stem + inside.suffix, stem, recorded] if is_image(inside) else [stem]
        return self.require(references, label_file, self.name(label_file))

    @contextlib.contextmanager
    def collecting(self) -> Iterator[None]:
        """Note an error and go on with the next row or file, so that all are reported at once."""
        try:
            yield
        except InputError as error:
            self.problems.refuse(str(error))


class Format(NamedTuple):
    label_files: Callable[[Source], list[Path]]
    read: Callable[[Source, list[Path]], Labels]
    write: Callable[[LabelledSet, Path], None] | None = None  # the labels alone
    roles: tuple[Role, ...] = ("grain",)  # those that it can store
    image_folder: str = "images"


def around(points: Iterable[tuple[float, float]]) -> tuple[float, float, float, float]:
    """The box around an outline."""
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def mark_at(points: Iterable[tuple[float, float]], origin: str) -> Box:
    """The middle of a point or a line."""
    x1, y1, x2, y2 = around(points)
    x, y = (x1 + x2) / 2, (y1 + y2) / 2
    return Box(x, y, x, y, "", origin=origin)


def is_set(flag: object) -> bool:
    return str(flag).strip().lower() in ("1", "1.0", "true", "yes")


def shortest(value: float) -> int | float:
    """Whole pixels without a decimal point, since many tools read them as integers."""
    value = round(value, 6)
    return int(value) if value == int(value) else value
