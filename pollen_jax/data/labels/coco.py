"""COCO JSON: one file, or one for each split."""

import re
from pathlib import Path
from typing import Any

from pollen_jax.data.images.names import split_named_in
from pollen_jax.data.labels.box_table import to_corners
from pollen_jax.data.labels.json_files import json_files_with, records, text_of
from pollen_jax.data.labels.source import Entry, Format, Labels, Source, around, is_set, shortest
from pollen_jax.data.labels.units import require_pixels
from pollen_jax.data.tables import heading, number
from pollen_jax.errors import InputError
from pollen_jax.files import read_json, write_json
from pollen_jax.structures import Box, LabelledSet, Role

# How the files of earlier releases begin. They listed only labelled images, and marked none empty.
_OUR_UNMARKED = re.compile(r'\{\r?\n "info": \{\},\r?\n "images": \[')


def label_files(source: Source) -> list[Path]:
    return json_files_with(source, "images", "file_name")


def read(source: Source, paths: list[Path]) -> Labels:
    labels = Labels()
    for path in paths:
        with source.collecting():
            _read_file(source, path, labels)
    with source.collecting():
        require_pixels(source, labels.entries, "COCO takes pixels: export the labels again.")
    return labels


def _read_file(source: Source, path: Path, labels: Labels) -> None:
    name, content = source.name(path), read_json(path, source.options.encoding)
    split = split_named_in(*Path(name).parts)
    categories = by_id(records(content, "categories", name), "category", name)
    classes = {id_: text_of(category, "name", name) for id_, category in categories.items()}
    images = by_id(records(content, "images", name), "image", name)

    boxes: dict[str, list[Box]] = {id_: [] for id_ in images}
    for position, annotation in enumerate(records(content, "annotations", name), start=1):
        origin = f"{name}, annotation {annotation.get('id', position)}"
        with source.collecting():
            image, category = (text_of(annotation, k, origin) for k in ("image_id", "category_id"))
            if image not in images or category not in classes:
                unknown = f"image_id {image}" if image not in images else f"category_id {category}"
                raise InputError(f"{origin}: the file lists no {unknown}. Export it again.")
            corners = corners_of(annotation, origin)
            boxes[image].append(Box(*corners, classes[category], _role(annotation), origin))

    lists_only_labelled = _OUR_UNMARKED.match(source.glance(path, 40))
    for id_, image_record in images.items():
        origin = f"{name}, image {id_}"
        with source.collecting():
            field = source.require([text_of(image_record, "file_name", origin)], path, origin)
            width, height = (
                round(number(image_record.get(k) or 0, origin)) for k in ("width", "height")
            )
            group = _slide_of(image_record, source)
            entry = Entry(field, path, boxes[id_], split, (width, height), group, id_)
            entry.may_be_unlabelled = not (lists_only_labelled or is_set(image_record.get("empty")))
            labels.entries.append(entry)

    # Roboflow lists the project itself as a parent category, which no box has.
    parents = {str(category.get("supercategory")) for category in categories.values()}
    used = {box.taxon for image_boxes in boxes.values() for box in image_boxes}
    labels.declared += [c for c in classes.values() if c in used or c not in parents]
    labels.coco_categories |= {(split, id_): taxon for id_, taxon in classes.items()}


def _slide_of(image: dict[str, Any], source: Source) -> str:
    given = {heading(key): value for key, value in image.items() if value is not None}
    return next((str(given[key]).strip() for key in source.slide_headings if key in given), "")


def by_id(items: list[dict[str, Any]], kind: str, origin: str) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for item in items:
        if found.setdefault(id_ := text_of(item, "id", origin), item) != item:
            raise InputError(f"{origin}: the {kind} id {id_} is used twice. Export the file again.")
    return found


def corners_of(annotation: dict[str, Any], origin: str) -> tuple[float, float, float, float]:
    bbox, outlines = annotation.get("bbox"), annotation.get("segmentation")
    if isinstance(bbox, list) and len(bbox) == 4:
        attributes = annotation.get("attributes")
        is_mask = isinstance(outlines, dict)  # Its box is upright, however the shape was turned.
        turn = attributes.get("rotation", 0) if isinstance(attributes, dict) and not is_mask else 0
        if number(turn, origin) % 180:
            raise InputError(f"{origin}: the box is rotated. Draw it upright, or as an outline.")
        return to_corners([number(value, origin) for value in bbox], "size")
    if not bbox and isinstance(outlines, list) and all(isinstance(o, list) for o in outlines):
        values = [number(value, origin) for outline in outlines for value in outline]
        if values and len(values) % 2 == 0:
            return around(zip(values[::2], values[1::2], strict=True))
    raise InputError(f"{origin}: 'bbox' must be [left, top, width, height].")


def _role(annotation: dict[str, Any]) -> Role:
    # CVAT sets iscrowd on every mask and ellipse, only because it stores them as run lengths.
    attributes = given if isinstance(given := annotation.get("attributes"), dict) else {}
    is_cvats = isinstance(annotation.get("segmentation"), dict) and "occluded" in attributes
    if is_set(attributes.get("is_crowd") if is_cvats else annotation.get("iscrowd")):
        return "crowd"
    return "difficult" if is_set(annotation.get("ignore")) else "grain"


def write(data: LabelledSet, folder: Path) -> None:
    write_json(folder / "annotations.json", as_coco(data))


def as_coco(data: LabelledSet, first_category: int = 1, first_image: int = 1) -> dict[str, Any]:
    category_ids = {taxon: id_ for id_, taxon in enumerate(data.taxa, first_category)}
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for id_, image in enumerate(data.images, first_image):
        width, height = image.size
        record = {"id": id_, "file_name": image.name, "width": width, "height": height}
        images.append(record | ({} if image.boxes else {"empty": True}))
        for x1, y1, x2, y2, taxon, role, _ in image.boxes:
            annotation = {
                "id": len(annotations) + 1,
                "image_id": id_,
                "category_id": category_ids[taxon],
                "bbox": [shortest(value) for value in (x1, y1, x2 - x1, y2 - y1)],
                "area": shortest((x2 - x1) * (y2 - y1)),
                "iscrowd": int(role in ("crowd", "ignored")),
            }
            annotations.append(annotation | ({"ignore": 1} if role == "difficult" else {}))
    categories = [{"id": id_, "name": taxon} for taxon, id_ in category_ids.items()]
    info = {"description": "Written by pollen-jax"}
    return {"info": info, "images": images, "annotations": annotations, "categories": categories}


COCO = Format(label_files, read, write, ("grain", "difficult", "crowd"))
