"""Reading and writing detections. docs/formats.md describes the files that users see."""

import csv
import io
import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np

from pollen_jax.data.labels.geojson import feature_of, write_features
from pollen_jax.detections import Detections
from pollen_jax.errors import InputError
from pollen_jax.files import read_text, replacing
from pollen_jax.structures import INDETERMINATE, NO_GRAIN, Box

_EDGES = ("x1", "y1", "x2", "y2")


def save(found: Detections, path: Path) -> None:
    """With nothing rounded, as an .npz file."""
    arrays: dict[str, Any] = found.to_arrays()
    with replacing(path) as draft:
        np.savez(draft, allow_pickle=False, **arrays)


def load(path: Path) -> Detections:
    with np.load(path) as arrays:
        return Detections.from_arrays(arrays)


def table_header(taxa: Sequence[str]) -> tuple[str, ...]:
    """That of detections.csv."""
    return (
        *("image", *_EDGES, "taxon", "score", "grain_probability", "likeliest", "runner_up"),
        *(f"sigma_{edge}" for edge in _EDGES),
        *(f"p_{taxon}" for taxon in taxa),
        *("strangeness", "group", "objectness"),
    )


def table_rows(image: str, found: Detections, groups: Iterator[int]) -> list[tuple[Any, ...]]:
    """Each indeterminate grain takes the next of `groups`, where 0 stands for none."""
    columns = zip(
        found.boxes.round(2).tolist(),
        found.labels,
        np.column_stack([found.scores, found.grain_probabilities]).round(6).tolist(),
        zip(found.likeliest, found.runners_up, strict=True),
        found.box_sigmas.round(2).tolist(),
        found.probabilities.round(4).tolist(),
        ["" if math.isnan(value) else round(value, 3) for value in found.strangeness.tolist()],
        [(next(groups, 0) or "") if taxon == INDETERMINATE else "" for taxon in found.labels],
        found.objectness.round(4).tolist(),
        strict=True,
    )
    return [
        (image, *box, taxon, *scores, *names, *sigmas, *p, *rest)
        for box, taxon, scores, names, sigmas, p, *rest in columns
    ]


class StoredTable(NamedTuple):
    """What a review needs of detections.csv or less_likely.csv, with a row for each box."""

    images: list[str]
    detections: Detections
    suggestions: list[str]  # the likeliest taxon other than its label, or ""
    groups: list[int]  # 0 for none


def read_table(
    path: Path, expected: Mapping[str, int], taxa: Sequence[str], are_grains: bool = True
) -> StoredTable:
    """`expected` has the number of rows that each image was counted with."""
    try:
        rows = list(csv.DictReader(io.StringIO(read_text(path), newline="")))
    except csv.Error as error:
        raise InputError(f"{path} is damaged ({error}). Run `predict` again.") from error
    if lacking := (Counter(expected) - Counter(row.get("image") or "" for row in rows)).total():
        raise InputError(f"{path} lacks {lacking} grains, so it was cut off. Copy it again.")
    numeric = (*_EDGES, "score", "grain_probability", *(f"p_{taxon}" for taxon in taxa))
    numbers, suggestions, groups = np.empty((len(rows), len(numeric) + 2)), [], []
    for number, row in enumerate(rows):
        try:
            later = row.get("strangeness") or "nan", row.get("objectness", row["grain_probability"])
            numbers[number] = [*(row[key] for key in numeric), *later]
            is_named = row["taxon"] not in (INDETERMINATE, NO_GRAIN)
            suggestion = row["runner_up" if is_named else "likeliest"]
            suggestions.append("" if suggestion == INDETERMINATE else suggestion)  # as from `find`
            groups.append(int(row.get("group") or 0))
            if None in row.values():
                raise ValueError("it is cut off")
            if row["image"] not in expected or bool(row["taxon"]) != are_grains:
                raise ValueError("its image or its taxon is unknown")
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{path}, row {number + 2} is not as `predict` wrote it ({error}). Run `predict` "
                "again, and correct grains on the review page."
            ) from error
    found = Detections.of(
        numbers[:, :4],
        numbers[:, 4],
        [row["taxon"] for row in rows],
        grain_probabilities=numbers[:, 5],
        probabilities=numbers[:, 6:-2],
        strangeness=numbers[:, -2],
        objectness=numbers[:, -1],
        taxa=tuple(taxa),
    )
    return StoredTable([row["image"] for row in rows], found, suggestions, groups)


class CocoWriter:
    """Writes each image's annotations as they come, so that none is held in memory."""

    def __init__(
        self, file: TextIO, images: Iterable[tuple[str, tuple[int, int]]], names: Sequence[str]
    ) -> None:
        """`images` are names with sizes. Their ids, and those of `names`, count from 1."""
        self._file, self._names, self._written = file, names, 0
        head = {
            "info": {},
            "images": [
                {"id": id_, "file_name": name, "width": width, "height": height}
                for id_, (name, (width, height)) in enumerate(images, start=1)
            ],
            "categories": [{"id": id_, "name": name} for id_, name in enumerate(names, start=1)],
            "annotations": [],
        }
        file.write(json.dumps(head).removesuffix("]}"))

    def add(self, image_id: int, found: Detections) -> None:
        rows = zip(found.boxes.tolist(), found.labels, found.scores.tolist(), strict=True)
        for (x1, y1, x2, y2), taxon, score in rows:
            separator, self._written = "," if self._written else "", self._written + 1
            bbox = [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)]
            annotation = {
                "id": self._written,
                "image_id": image_id,
                "category_id": self._names.index(taxon) + 1,
                "bbox": bbox,
                "area": round(bbox[2] * bbox[3], 2),
                "iscrowd": 0,
                "score": round(score, 6),
            }
            self._file.write(f"{separator}\n{json.dumps(annotation)}")

    def finish(self) -> None:
        self._file.write("]}\n")


def write_geojson(found: Detections, path: Path) -> None:
    """For QuPath."""
    rows = zip(found.boxes.round(2).tolist(), found.labels, found.scores.tolist(), strict=True)
    features = [feature_of(Box(x1, y1, x2, y2, t), score=s) for (x1, y1, x2, y2), t, s in rows]
    write_features(features, path)
