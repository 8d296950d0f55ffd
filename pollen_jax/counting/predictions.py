"""The folder that `predict` writes and `report` reads. docs/formats.md describes each file."""

import contextlib
import csv
import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import BaseModel, ValidationError

from pollen_jax.data.images.frames import ImageFiles
from pollen_jax.data.images.recordings import Window
from pollen_jax.detection.calibration import Calibration
from pollen_jax.errors import InputError
from pollen_jax.files import escaped, read_json, require_format, unescaped, write_csv, write_json
from pollen_jax.structures import INDETERMINATE, Grains, LabelOrigin

if TYPE_CHECKING:  # `report` has no need of Flax and Orbax, which are slow to load.
    from pollen_jax.detection.detector import Detector

FORMAT = 2
LIKENESS = "likeness.npy"
OUTPUTS = (
    LIKENESS,
    "predictions.json",
    "detections.csv",
    "counts.csv",
    "images.csv",
    "coco.json",
    "pictures",
    "qupath",
)
_EDGES = ("x1", "y1", "x2", "y2")


class ImageRecord(BaseModel):
    name: str
    files: list[str]  # one, or one for each focal plane
    field: int | None = None  # which, from 0, in a file that has several
    digest: str = ""  # `sampled_digest` of the files
    size: tuple[int, int] = (0, 0)
    planes: int = 1
    region: Window = (0, 0, 0, 0)  # what was searched
    scale: float = 1.0
    diameter: float | None = None  # in pixels: that which a typical grain was taken to have
    microns_per_pixel: float | None = None
    grains: int = 0
    problem: str = ""  # why it was not counted
    warnings: list[str] = []  # why its count should not be trusted

    @property
    def image_files(self) -> ImageFiles:
        return ImageFiles(tuple(map(unescaped, self.files)), self.field)


class Predictions(BaseModel):
    """predictions.json"""

    format: int = FORMAT
    folder: str  # where it was written
    run: str  # empty from `find`
    step: int
    taxa: tuple[str, ...]
    threshold: float
    taxon_thresholds: dict[str, float]
    validation: dict[str, Any] | None  # `count_errors` on the run's validation data
    validation_applies: bool = True  # False if the thresholds are not the run's own
    expected_error: dict[str, float] | None = None  # `low` and `high`
    labels_from: LabelOrigin = "people"  # the run's
    taught: dict[str, int] = {}  # likewise
    warnings: list[str] = []  # those that touch every image
    images: list[ImageRecord]

    @classmethod
    def describe(
        cls,
        detector: "Detector",
        folder: Path,
        images: list[ImageRecord],
        warnings: list[str],
    ) -> Self:
        applies = detector.calibration == Calibration.model_validate(
            detector.notes.get("calibration") or {}
        )
        return cls(
            folder=escaped(folder.resolve()),
            run=escaped(detector.source),
            step=detector.notes["step"],
            taxa=detector.taxa,
            threshold=detector.calibration.threshold,
            taxon_thresholds=detector.calibration.taxon_thresholds,
            validation=detector.notes.get("val_counts"),
            validation_applies=applies,
            expected_error=detector.notes.get("expected_error") if applies else None,
            labels_from=detector.info.labels_from,
            taught=detector.info.taught,
            warnings=[*detector.doubts, *warnings],
            images=images,
        )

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

    def diameters(self) -> str:
        """In words, the widths that the images' grains were taken to have."""
        used = Counter(round(i.diameter) for i in self.images if i.diameter and not i.problem)
        if len(used) < 2:
            return "".join(f"{diameter} pixels" for diameter in used)
        (usual, count), *_ = used.most_common()
        return f"{min(used)} to {max(used)} pixels, and {usual} in {count} of {used.total()} images"

    def write(self, folder: Path, grains: Iterable[Grains], groups: Sequence[int] = ()) -> None:
        """`grains` are those of each image without a problem. They are written as they come.

        `groups` has a number for each indeterminate grain among them, or 0 if it is in no group.
        """
        write_json(folder / "predictions.json", self.model_dump(mode="json"))
        rows = [
            (i.name, "failed", "", i.problem, "")
            if i.problem
            else (i.name, "counted", i.grains, "", " ".join([*i.warnings, *self.warnings]))
            for i in self.images
        ]
        header = ("image", "status", "grains", "problem", "warning")
        write_csv(folder / "images.csv", [header, *rows])
        next_groups = iter(groups)
        counted = [image for image in self.images if not image.problem]
        names = tuple(dict.fromkeys((*self.taxa, INDETERMINATE)))
        with contextlib.ExitStack() as stack:
            detections_file, counts_file, coco = (
                stack.enter_context((folder / name).open("w", encoding="utf-8", newline=""))
                for name in ("detections.csv", "counts.csv", "coco.json")
            )
            detections, counts = (
                csv.writer(f, lineterminator="\n") for f in (detections_file, counts_file)
            )
            detections.writerow(
                (
                    *(
                        "image",
                        *_EDGES,
                        "taxon",
                        "score",
                        "grain_probability",
                        "likeliest",
                        "runner_up",
                    ),
                    *(f"sigma_{edge}" for edge in _EDGES),
                    *(f"p_{taxon}" for taxon in self.taxa),
                    *("strangeness", "group"),
                )
            )
            counts.writerow(("image", "taxon", "count"))
            head = {
                "images": [
                    {"id": id_, "file_name": i.name, "width": i.size[0], "height": i.size[1]}
                    for id_, i in enumerate(counted, start=1)
                ],
                "categories": [
                    {"id": id_, "name": name} for id_, name in enumerate(names, start=1)
                ],
            }
            coco.write(json.dumps({"info": {}, **head, "annotations": []}).removesuffix("]}"))
            written = 0
            for id_, (image, found) in enumerate(zip(counted, grains, strict=True), start=1):
                detections.writerows(_rows(image.name, found, next_groups))
                tally = Counter(found.labels)
                counts.writerows(
                    (image.name, t, tally[t]) for t in names if t in self.taxa or tally[t]
                )
                for (x1, y1, x2, y2), taxon, score in zip(
                    found.boxes.tolist(), found.labels, found.scores, strict=True
                ):
                    written += 1
                    bbox = [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)]
                    annotation = {
                        "id": written,
                        "image_id": id_,
                        "category_id": names.index(taxon) + 1,
                    }
                    more = {
                        "bbox": bbox,
                        "area": round(bbox[2] * bbox[3], 2),
                        "iscrowd": 0,
                        "score": round(score, 6),
                    }
                    coco.write(f"{',' * (written > 1)}\n{json.dumps(annotation | more)}")
            coco.write("]}\n")


def _rows(image: str, found: Grains, groups: Iterator[int]) -> Iterable[tuple[Any, ...]]:
    columns = zip(
        found.boxes.round(2).tolist(),
        found.labels,
        np.column_stack([found.scores, found.grain_probabilities]).round(6).tolist(),
        zip(found.likeliest, found.runners_up, strict=True),
        found.box_sigmas.round(2).tolist(),
        found.probabilities.round(4).tolist(),
        ["" if math.isnan(value) else round(value, 3) for value in found.strangeness.tolist()],
        [(next(groups, 0) or "") if taxon == INDETERMINATE else "" for taxon in found.labels],
        strict=True,
    )
    return [
        (image, *box, taxon, *scores, *names, *sigmas, *p, *rest)
        for box, taxon, scores, names, sigmas, p, *rest in columns
    ]
