"""The folders that other detectors train from, with the split that a run of ours would have."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePosixPath

from pollen_jax.console import tracked
from pollen_jax.data.labels import coco, yolo
from pollen_jax.data.labels.origin import write_origin
from pollen_jax.data.labels.writer import as_plain_file, with_storable_roles
from pollen_jax.data.splits.given import write_slide_table
from pollen_jax.files import write_json
from pollen_jax.structures import SPLITS, LabelledSet

ROBOFLOW_FOLDERS = {"train": "train", "val": "valid", "test": "test"}


def write_for_ultralytics(data: LabelledSet, folder: Path) -> LabelledSet:
    places = {split: f"images/{split}" for split in SPLITS if data.part(split).images}
    data = _with_images(with_storable_roles(data, "yolo"), folder, places)
    for split in places:
        yolo.write_rows(data.part(split), folder / "labels" / split)
    yolo.write_settings(places, data.taxa, folder)
    return data


def write_for_rfdetr(data: LabelledSet, folder: Path) -> LabelledSet:
    """Its classes count from 0, so that a prediction's class is its category's id."""
    data, first_image = _with_images(with_storable_roles(data, "coco"), folder, ROBOFLOW_FOLDERS), 1
    for split, place in ROBOFLOW_FOLDERS.items():
        content = coco.as_coco(data.part(split), 0, first_image)
        for category in content["categories"]:
            category["supercategory"] = "all taxa"  # Some of its releases need one.
        write_json(folder / place / "_annotations.coco.json", content)
        first_image += len(content["images"])
    return data


def _with_images(data: LabelledSet, folder: Path, places: dict[str, str]) -> LabelledSet:
    """Their results name an image by its file's stem alone, so each gets one of its own."""
    images, taken = [], Counter[str]()
    for image in tracked(data.images, len(data.images), "Copying images"):
        path = PurePosixPath(image.name.replace("/", "_"))
        name = path
        while taken[name.stem.casefold()]:
            taken[path.stem.casefold()] += 1
            name = path.with_stem(f"{path.stem}_{taken[path.stem.casefold()]}")
        taken[name.stem.casefold()] += 1
        (place := folder / places[str(image.split)]).mkdir(parents=True, exist_ok=True)
        images.append(as_plain_file(replace(image, name=str(name)), place))
    data = replace(data, images=tuple(images))
    write_origin(data.labels_from, folder)
    write_slide_table(data, folder)
    return data


TRAINERS: dict[str, Callable[[LabelledSet, Path], LabelledSet]] = {
    "ultralytics": write_for_ultralytics,
    "rfdetr": write_for_rfdetr,
}
