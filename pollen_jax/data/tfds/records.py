"""Reading a prepared data set back."""

import importlib.util
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core import example_parser

from pollen_jax.data.checks import DECIMALS
from pollen_jax.data.images.frames import decode
from pollen_jax.errors import InputError
from pollen_jax.files import read_json, require_format
from pollen_jax.structures import (
    SPLITS,
    Box,
    Grouping,
    LabelledImage,
    LabelledSet,
    Pixels,
    Relabelling,
    Role,
)

FORMAT = 1
UNLEARNT_ROLES: tuple[Role, ...] = ("difficult", "crowd", "ignored")


def require_array_record() -> None:
    if not importlib.util.find_spec("array_record"):
        raise InputError(
            "Prepared sets need ArrayRecord, which is built only for Linux and Apple silicon. "
            "Give the labelled folder itself instead: every command takes it."
        )


class Records:
    """One split's records with their images still encoded, so that labels are cheap to read."""

    def __init__(self, builder: Any, split: str) -> None:
        raw = tfds.decode.DeserializeMethod.RAW_BYTES
        self._source = builder.as_data_source(split, deserialize_method=raw)
        self._parser = example_parser.ExampleParserNp(builder.info.features.get_serialized_info())

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self._parser.parse_example(self._source[index])


@dataclass(frozen=True)
class RecordPicture:
    records: Records
    index: int
    microns_per_pixel: float | None

    def read(self) -> Pixels:
        return decode(self.encoded())

    def encoded(self) -> bytes:
        return self.records[self.index]["image"]


def read_prepared(folder: Path) -> LabelledSet:
    """`folder` holds dataset_info.json."""
    metadata = read_json(folder / "metadata.json") if (folder / "metadata.json").exists() else {}
    require_format(metadata, FORMAT, folder)
    require_array_record()
    try:
        builder = tfds.builder_from_directory(folder)
        taxa, microns = tuple(metadata["taxa"]), metadata.get("microns_per_pixel", {})
        slides, grouping = metadata.get("slides", {}), Grouping(**metadata.get("grouping", {}))
        images = [
            replace(image, group=slides.get(image.name, ""))
            for split in SPLITS
            if split in builder.info.splits
            for image in _images(Records(builder, split), split, taxa, microns)
        ]
        images.sort(key=lambda image: image.name)
        relabelling, origin = Relabelling(**metadata["relabelling"]), metadata.get("labels_from")
        return LabelledSet(
            tuple(images), taxa, relabelling, labels_from=origin or "people", grouping=grouping
        )
    except Exception as error:  # TFDS, ArrayRecord and protobuf each raise their own
        raise InputError(f"{folder} is damaged ({error}). Run `prepare` again.") from error


def _images(
    records: Records, split: str, taxa: tuple[str, ...], microns: dict[str, float]
) -> Iterator[LabelledImage]:
    """`microns` a pixel are by name, for the images whose files stated them."""
    for index in range(len(records)):
        record = records[index]
        name = record["image/filename"].decode()
        width, height = int(record["image/width"]), int(record["image/height"])
        grains, others = record["objects"], record["ignored"]
        kinds: list[tuple[str, Role]] = [(taxa[label], "grain") for label in grains["label"]]
        kinds += [
            (class_.decode(), UNLEARNT_ROLES[role])
            for class_, role in zip(others["class"], others["role"], strict=True)
        ]
        fractions = np.concatenate([np.reshape(part["bbox"], (-1, 4)) for part in (grains, others)])
        edges = (fractions[:, [1, 0, 3, 2]] * (width, height, width, height)).round(DECIMALS)
        boxes = tuple(
            Box(x1, y1, x2, y2, taxon, role, origin=f"record {name}")
            for (x1, y1, x2, y2), (taxon, role) in zip(edges.tolist(), kinds, strict=True)
        )
        digest, stated = record["image/digest"].decode(), microns.get(name)
        yield LabelledImage(
            name,
            RecordPicture(records, index, stated),
            boxes,
            split,
            (width, height),
            digest,
            microns_per_pixel=stated,
        )
