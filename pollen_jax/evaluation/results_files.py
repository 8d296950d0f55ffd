"""Reading any detector's results, as CSV or COCO."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pollen_jax.console import log
from pollen_jax.data.images.names import ImageIndex
from pollen_jax.data.labels.box_table import box_table, require_known_units, to_corners
from pollen_jax.data.labels.coco import by_id, corners_of
from pollen_jax.data.labels.json_files import records, text_of
from pollen_jax.data.labels.reader import clean_name
from pollen_jax.data.labels.units import IN_PIXELS
from pollen_jax.data.labels.unlearnt import IGNORE_CLASS
from pollen_jax.data.options import DataOptions
from pollen_jax.data.tables import Numbers, number, read_rows
from pollen_jax.detections import Detections
from pollen_jax.errors import InputError, some_of
from pollen_jax.evaluation.scoring import check_names
from pollen_jax.files import read_json
from pollen_jax.structures import INDETERMINATE, Box, LabelledSet


class _ScoredBox(NamedTuple):
    image: str  # as the file writes it
    box: Box
    score: float


def read_results(
    path: Path, data: LabelledSet, part: LabelledSet, options: DataOptions
) -> tuple[list[Detections], list[str]]:
    """The detections in each image of `part`, which is of `data`, and the taxa that they have."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    names = {image.name for image in part.images}
    read = (
        _coco(path, data, names, options) if path.suffix.lower() == ".json" else _csv(path, options)
    )
    # A detector that was trained on our export may have learnt the ignored boxes as a class.
    results = [result for result in read if result.box.taxon != IGNORE_CLASS]
    by_image = _by_image(results, data, path)
    if results and names.isdisjoint(by_image):
        raise InputError(
            f"{path} has detections, but none in the images that are scored. Pass the --split that "
            "it was made for."
        )

    taxa = sorted({result.box.taxon for result in results} - {INDETERMINATE})
    check_names(part, taxa, str(path))
    if strange := [taxon for taxon in taxa if taxon not in data.taxa]:
        log.warning(
            f"The data has no taxon {some_of(strange)}, so mAP leaves out those detections."
        )
    return [by_image.get(image.name, Detections.of()) for image in part.images], taxa


def _by_image(results: list[_ScoredBox], data: LabelledSet, path: Path) -> dict[str, Detections]:
    index = ImageIndex(image.name for image in data.images)
    names: dict[str, str | None] = {}
    rows: dict[str, list[_ScoredBox]] = {}
    for result in results:
        if result.box.x2 < result.box.x1 or result.box.y2 < result.box.y1:
            raise InputError(
                f"{result.box.origin}: the box ends before it begins. If its last two numbers are "
                "its size, call their columns width and height."
            )
        if result.image not in names:
            names[result.image] = index.find(result.image, result.box.origin)
        if name := names[result.image]:
            rows.setdefault(name, []).append(result)
    if unknown := [written for written, name in names.items() if not name]:
        message = f"{path} names images that the data lacks: {some_of(unknown)}."
        if not rows:
            raise InputError(f"{message} Is it for this data?")
        log.warning(f"{message} Their detections are left out.")
    return {
        name: Detections.of(
            [r.box[:4] for r in own], [r.score for r in own], [r.box.taxon for r in own]
        )
        for name, own in rows.items()
    }


def _csv(path: Path, options: DataOptions) -> Iterator[_ScoredBox]:
    if not (rows := read_rows(path, options.encoding, fits=box_table)):
        raise InputError(f"{path} is empty. For no detections, give it a header alone.")
    table = box_table(rows)
    if table and not table.header and any(len(row.cells) == 7 for row in table.rows):
        table = table._replace(columns=table.columns | {"score": 6})
    if not table or not {"taxon", "score"} <= table.columns.keys():
        raise InputError(f"{path} needs a header with the columns image,x1,y1,x2,y2,taxon,score.")
    require_known_units(table)
    if units := set(table.units) - IN_PIXELS:
        raise InputError(f"{path} gives its boxes in {units.pop()}. Give detections in pixels.")
    numbers = Numbers(
        c for row in table.rows for c in (*table.box_cells(row), table.cell(row, "score"))
    )
    for row in table.rows:
        cells, taxon = [*table.box_cells(row), table.cell(row, "score")], table.cell(row, "taxon")
        if any(cell.strip() for cell in (*cells, taxon)):
            *edges, value = numbers(cells, row.origin)
            if not taxon.strip() or not table.cell(row, "image").strip():
                raise InputError(f"{row.origin}: a detection needs its image and its taxon.")
            box = Box(*to_corners(edges, table.layout), clean_name(taxon), origin=row.origin)
            yield _ScoredBox(table.cell(row, "image"), box, value)


def _coco(
    path: Path, data: LabelledSet, scored: Collection[str], options: DataOptions
) -> Iterator[_ScoredBox]:
    """Ids are looked up in the file or else in the data's COCO labels, never counted off."""
    content, name = read_json(path, options.encoding), str(path)
    splits = {image.split for image in data.images if image.name in scored}
    # Each split's file may use the same ids, and then the scored images have them.
    by_precedence = sorted(data.images, key=lambda image: image.name in scored)
    images = {str(i.coco_id): i.name for i in by_precedence if i.coco_id is not None}
    taxa = {
        str(id_): t
        for (split, id_), t in data.coco_categories.items()
        if split is None or split in splits or splits == {None}
    }
    if isinstance(content, list):
        content = {"annotations": content}
    if isinstance(content, dict) and "images" in content:
        images = _names(content, "images", "file_name", name)
    if isinstance(content, dict) and "categories" in content:
        taxa = _names(content, "categories", "name", name)

    for position, item in enumerate(records(content, "annotations", name), start=1):
        origin = f"{name}, result {position}"
        image = item.get("file_name") or images.get(id_ := text_of(item, "image_id", origin), id_)
        if not (
            taxon := item.get("category_name") or taxa.get(text_of(item, "category_id", origin))
        ):
            raise InputError(
                f"{origin}: nothing names the category_id {item['category_id']}. Give --data the "
                "COCO or YOLO labels that the ids belong to, or add a category_name to each "
                "result."
            )
        box = Box(*corners_of(item, origin), clean_name(str(taxon)), origin=origin)
        yield _ScoredBox(str(image), box, number(item.get("score"), f"{origin}, score"))


def _names(content: dict[str, Any], key: str, field: str, origin: str) -> dict[str, str]:
    items = by_id(records(content, key, origin), key, origin)
    return {id_: text_of(item, field, origin) for id_, item in items.items()}
