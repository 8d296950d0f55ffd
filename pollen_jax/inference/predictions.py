"""The folder that `predict` writes and `report` reads. docs/formats.md describes each file."""

import contextlib
import csv
import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ValidationError

from pollen_jax.data.images.slides import Window
from pollen_jax.errors import InputError
from pollen_jax.files import read_json, require_format, write_csv, write_json
from pollen_jax.inference.detector import Detector
from pollen_jax.structures import INDETERMINATE, Grains

FORMAT = 1
OUTPUTS = (
    "predictions.json",
    "detections.csv",
    "counts.csv",
    "images.csv",
    "coco.json",
    "pictures",
)
_EDGES = ("x1", "y1", "x2", "y2")


class ImageRecord(BaseModel):
    name: str
    files: list[str]  # one, or one for each focal plane
    size: tuple[int, int] = (0, 0)
    region: Window = (0, 0, 0, 0)  # what was searched
    scale: float = 1.0
    microns_per_pixel: float | None = None
    grains: int = 0
    problem: str = ""  # why it was not counted


class Predictions(BaseModel):
    """predictions.json"""

    format: int = FORMAT
    folder: str  # where it was written
    run: str
    step: int
    taxa: tuple[str, ...]
    threshold: float
    taxon_thresholds: dict[str, float]
    validation: dict[str, Any] | None  # `count_errors` on the run's validation data
    validation_applies: bool = True  # False if the thresholds are not the run's own
    images: list[ImageRecord]

    @classmethod
    def describe(
        cls, detector: Detector, run: Path, folder: Path, images: list[ImageRecord]
    ) -> Self:
        return cls(
            folder=str(folder.resolve()),
            run=str(run.resolve()),
            step=detector.notes["step"],
            taxa=detector.taxa,
            threshold=detector.calibration.threshold,
            taxon_thresholds=detector.calibration.taxon_thresholds,
            validation=detector.notes.get("val_counts"),
            validation_applies=detector.calibration.model_dump(mode="json")
            == detector.notes.get("calibration"),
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

    def write(self, folder: Path, grains: Iterable[Grains]) -> None:
        """`grains` are those of each image without a problem. They are written as they come."""
        write_json(folder / "predictions.json", self.model_dump(mode="json"))
        rows = [
            (i.name, "failed" if i.problem else "counted", "" if i.problem else i.grains, i.problem)
            for i in self.images
        ]
        write_csv(folder / "images.csv", [("image", "status", "grains", "problem"), *rows])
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
                detections.writerows(_rows(image.name, found))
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


def _rows(image: str, found: Grains) -> Iterable[tuple[Any, ...]]:
    columns = zip(
        found.boxes.round(2).tolist(),
        found.labels,
        np.column_stack([found.scores, found.grain_probabilities]).round(6).tolist(),
        zip(found.likeliest, found.runners_up, strict=True),
        found.box_sigmas.round(2).tolist(),
        found.probabilities.round(4).tolist(),
        strict=True,
    )
    return [
        (image, *box, taxon, *scores, *names, *sigmas, *p)
        for box, taxon, scores, names, sigmas, p in columns
    ]
