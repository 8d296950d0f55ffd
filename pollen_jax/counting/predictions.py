"""The folder that `predict` writes and `report` reads. docs/formats.md describes each file."""

import contextlib
import csv
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ValidationError

from pollen_jax.counting.detection_files import CocoWriter, table_header, table_rows
from pollen_jax.counting.records import FileRecord, ImageRecord, LeftOutRecord, Overlap
from pollen_jax.detections import Detections
from pollen_jax.errors import InputError, some_of
from pollen_jax.evaluation.counts import ConfusionCell, CountErrors
from pollen_jax.evaluation.expected_error import ExpectedError
from pollen_jax.files import read_json, require_format, write_csv, write_json
from pollen_jax.structures import INDETERMINATE, LabelOrigin

FORMAT = 4
EMBEDDINGS, LESS_LIKELY, REPEATS = "embeddings.npy", "less_likely.csv", "repeats.csv"
LIKENESS = "likeness.npy"  # Format 2 has these short embeddings in place of the whole ones.
OUTPUTS = (
    EMBEDDINGS,
    LESS_LIKELY,
    REPEATS,
    LIKENESS,
    "predictions.json",
    "detections.csv",
    "counts.csv",
    "images.csv",
    "coco.json",
    "pictures",
    "qupath",
)


class ImageBoxes(NamedTuple):
    """In the order of the tables that hold them."""

    grains: Detections
    less_likely: Detections
    repeats: Detections


class Predictions(BaseModel):
    """predictions.json"""

    format: int = FORMAT
    folder: str  # where it was written
    key: str = ""  # changes with the images, the model and the options
    run: str  # empty from `find`
    step: int
    model_digest: str = ""  # of its weights and settings. Earlier releases kept none.
    taxa: tuple[str, ...]
    threshold: float
    taxon_thresholds: dict[str, float]
    validation: CountErrors | None  # on the run's validation data
    validation_applies: bool = True  # False with other thresholds or settings than validation had
    confusion: list[ConfusionCell] = []  # of that validation. Earlier runs did not record it.
    expected_error: ExpectedError | None = None
    labels_from: LabelOrigin = "people"  # the run's
    taught: dict[str, int] = {}  # likewise
    warnings: list[str] = []  # those that touch every image
    has_embeddings: bool = False
    inputs: list[str] = []  # the files and folders that were named. Earlier releases kept none.
    root: str = ""  # the folder from which the images are named
    images: list[ImageRecord]
    left_out: list[LeftOutRecord] = []
    overlaps: list[Overlap] = []

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / "predictions.json"
        if not path.is_file():
            raise InputError(
                f"{folder} has no predictions.json. Name a folder that `predict` has finished."
            )
        require_format(content := read_json(path), FORMAT, path)
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise InputError(f"{path} is damaged: {error}") from error

    @property
    def records(self) -> list[FileRecord]:
        return [*self.images, *self.left_out]

    def folders(self) -> dict[str, list[str]]:
        """The images of each sample, if each folder is one.

        A folder that holds only copies of the images above it, such as thumbnails, is none.
        """
        folders: dict[str, list[str]] = {}
        fields = {image.name: image.name for image in self.images}
        fields |= {entry.name: entry.same_as for entry in self.left_out if entry.same_as}
        shown = {(PurePosixPath(name).parent, field) for name, field in fields.items()}
        homes = {
            name: next(f for f in reversed(PurePosixPath(name).parents) if (f, field) in shown)
            for name, field in fields.items()
        }
        own = {home for name, home in homes.items() if home == PurePosixPath(name).parent}
        for name, home in homes.items():
            folder = PurePosixPath(name).parent
            folders.setdefault(_sample_of(folder if folder in own else home), []).append(name)
        for name in (entry.name for entry in self.left_out if not entry.same_as):
            folders.get(_sample_of(PurePosixPath(name).parent), []).append(name)
        return folders

    def about_fields(self) -> list[str]:
        """In words, what was done so that each grain counts once."""
        names = [entry.name for entry in self.left_out]
        joined = {name for overlap in self.overlaps for name in (overlap.first, overlap.second)}
        repeats = sum(image.repeats for image in self.images)
        return [
            *[f"Left out as repeats, or as no slides: {some_of(names, 3)}."] * bool(names),
            *[f"{len(joined)} images overlap, and {repeats} repeated grains count once."]
            * bool(joined),
        ]

    def diameters(self) -> str:
        """In words, the widths that the images' grains were taken to have."""
        used = Counter(round(i.diameter) for i in self.images if i.diameter and not i.problem)
        if len(used) < 2:
            return "".join(f"{diameter} pixels" for diameter in used)
        (usual, count), *_ = used.most_common()
        return f"{min(used)} to {max(used)} pixels, and {usual} in {count} of {used.total()} images"

    def write_for_review(self, folder: Path, boxes: Iterable[ImageBoxes], width: int) -> None:
        """`boxes` are those of each image without a problem, with embeddings of this `width`."""
        counted = [image for image in self.images if not image.problem]
        totals = np.reshape([(i.grains, i.less_likely, i.repeats) for i in counted], (-1, 3)).sum(0)
        header = {"descr": "<f2", "fortran_order": False, "shape": (int(totals.sum()), width)}
        with contextlib.ExitStack() as stack:
            rows = stack.enter_context(
                (folder / EMBEDDINGS).open("wb")
            )  # A map dies on a full disk.
            np.lib.format.write_array_header_1_0(rows, header)
            starts = (rows.tell() + 2 * width * (totals.cumsum() - totals)).astype(int).tolist()
            tables = [_table(stack, folder / name) for name in (LESS_LIKELY, REPEATS)]
            for table in tables:
                table.writerow(table_header(self.taxa))
            for image, found in zip(counted, boxes, strict=True):
                for table, part in zip(tables, found[1:], strict=True):
                    table.writerows(table_rows(image.name, part, iter(())))
                for kind, part in enumerate(found):
                    rows.seek(starts[kind])
                    starts[kind] += rows.write(part.embeddings.astype("<f2").tobytes())

    def write(
        self,
        folder: Path,
        grains: Iterable[Detections],
        groups: Sequence[int] = (),
        within: Mapping[str, str] = {},
    ) -> None:
        """`grains` are those of each image without a problem. They are written as they come.

        `groups` has a number for each indeterminate grain among them, or 0 if it is in no group.
        `within` is `Coverage.within`, with all the images taken as one sample.
        """
        write_json(folder / "predictions.json", self.model_dump(mode="json"))
        rows = [("image", "status", "grains", "problem", "warning", "reason")]
        for i in self.images:
            if i.problem:
                rows.append((i.name, "failed", "", i.problem, "", ""))
            elif i.name in within:
                rows.append((i.name, "left out", "", "", "", lies_within(within[i.name])))
            else:
                warnings = " ".join([*i.warnings, *self.warnings])
                rows.append((i.name, "counted", str(i.grains), "", warnings, counted_elsewhere(i)))
        rows += [(entry.name, "left out", "", "", "", entry.reason) for entry in self.left_out]
        write_csv(folder / "images.csv", rows)

        next_groups = iter(groups)
        counted = [image for image in self.images if not image.problem]
        names = tuple(dict.fromkeys((*self.taxa, INDETERMINATE)))
        with contextlib.ExitStack() as stack:
            detections, counts = (
                _table(stack, folder / n) for n in ("detections.csv", "counts.csv")
            )
            coco_file = stack.enter_context((folder / "coco.json").open("w", encoding="utf-8"))
            detections.writerow(table_header(self.taxa))
            counts.writerow(("image", "taxon", "count"))
            coco = CocoWriter(coco_file, ((image.name, image.size) for image in counted), names)
            for id_, (image, found) in enumerate(zip(counted, grains, strict=True), start=1):
                detections.writerows(table_rows(image.name, found, next_groups))
                tally = Counter(found.labels)
                counts.writerows(
                    (image.name, t, tally[t])
                    for t in names
                    if (t in self.taxa or tally[t]) and image.name not in within
                )
                coco.add(id_, found)
            coco.finish()


def _sample_of(folder: PurePosixPath) -> str:
    return str(folder) if folder.parts else "all images"


def lies_within(other: str) -> str:
    return f"It lies within {other}."


def counted_elsewhere(image: ImageRecord) -> str:
    return f"Images that overlap it count {image.repeats} more of its grains." * bool(image.repeats)


def _table(stack: contextlib.ExitStack, path: Path) -> Any:
    file = stack.enter_context(path.open("w", encoding="utf-8", newline=""))
    return csv.writer(file, lineterminator="\n")
