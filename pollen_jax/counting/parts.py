"""Writing a part of a count as a count of its own, with what a review and a report read."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from pollen_jax.counting.changes import Count
from pollen_jax.counting.predictions import EMBEDDINGS, LESS_LIKELY, LIKENESS, REPEATS
from pollen_jax.counting.records import FileRecord, ImageRecord, LeftOutRecord
from pollen_jax.errors import InputError
from pollen_jax.files import escaped, read_text, write_csv, write_json


class CountParts:
    """It reads the tables once, however many parts are written."""

    def __init__(self, count: Count) -> None:
        self.count, total = count, 0
        self._headers: dict[str, list[str]] = {}
        # By table and image, each row with its place among the embeddings.
        self._rows: dict[tuple[str, str], list[tuple[int, list[str]]]] = {}
        for table in ("detections.csv", LESS_LIKELY, REPEATS):
            if table == "detections.csv" or (count.folder / table).exists():
                text = io.StringIO(read_text(count.folder / table), newline="")
                self._headers[table], *rows = list(filter(None, csv.reader(text))) or [[]]
                for place, row in enumerate(rows, start=total):
                    self._rows.setdefault((table, row[0]), []).append((place, row))
                total += len(rows)
        self._total = total

    def write(
        self, records: Mapping[str, FileRecord], source: Path, draft: Path, folder: Path
    ) -> None:
        """`records` are the part's, by their names in the whole count. Their files lie in
        `source`, and `draft` will become `folder`."""
        names = {name: record.name for name, record in records.items()}
        places: list[int] = []
        for table, header in self._headers.items():
            rows = sorted(row for name in records for row in self._rows.get((table, name), ()))
            places += [place for place, _ in rows]
            write_csv(draft / table, [header, *([names[row[0]], *row[1:]] for _, row in rows)])
        for name in (EMBEDDINGS, LIKENESS):
            if places and (path := self.count.folder / name).exists():
                np.save(draft / name, self._array(path)[places])
        whole = self.count.predictions
        own = {
            "folder": escaped(folder),
            "key": "",
            "inputs": [escaped(source)],
            "root": escaped(source if source.is_dir() else source.parent),
            "images": [each for each in records.values() if isinstance(each, ImageRecord)],
            "left_out": [
                each.model_copy(update={"same_as": names.get(each.same_as, "")})
                for each in records.values()
                if isinstance(each, LeftOutRecord)
            ],
            "overlaps": [
                each.model_copy(update={"first": names[each.first], "second": names[each.second]})
                for each in whole.overlaps
                if each.first in names and each.second in names
            ],
        }
        write_json(draft / "predictions.json", whole.model_copy(update=own).model_dump(mode="json"))

    def _array(self, path: Path) -> np.ndarray:
        try:
            if len(stored := np.load(path, mmap_mode="r")) != self._total:
                raise ValueError("it belongs to another count")
        except (ValueError, EOFError) as error:
            raise InputError(f"{path} is damaged ({error}). Count again.") from error
        return stored
