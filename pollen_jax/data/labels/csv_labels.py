"""Labels as a table with one box a row, as POLLEN20L-det has them."""

import contextlib
import re
from pathlib import Path

import numpy as np

from pollen_jax.data import workbooks
from pollen_jax.data.images.names import SPLIT_WORDS, split_named_in
from pollen_jax.data.labels.box_table import BoxTable, box_table, require_known_units, to_corners
from pollen_jax.data.labels.source import Entry, Format, Labels, Source, is_set, shortest
from pollen_jax.data.labels.units import IN_PIXELS, Unit, pixels_per, require_pixels, split_unit
from pollen_jax.data.labels.unlearnt import BACKGROUND_CLASS, IGNORE_CLASS
from pollen_jax.data.splits.relatives import slide_key
from pollen_jax.data.tables import (
    CLASS_HEADINGS,
    TABLE_SUFFIXES,
    TEXT_SUFFIXES,
    Numbers,
    Row,
    heading,
    is_number,
    locate,
    number,
    read_pairs,
    read_rows,
)
from pollen_jax.errors import InputError, did_you_mean
from pollen_jax.files import write_csv
from pollen_jax.structures import Box, LabelledSet, Role, corners

MAX_BACKWARDS_SHARE = 0.1  # more boxes than this were not just dragged from the other corner
_EXPECTED = "Rows must be `image,x1,y1,x2,y2,taxon`, or stand under a header with those names."


def label_files(source: Source) -> list[Path]:
    """Tables of boxes, and files named like one, whose faults must then be heard."""
    # A workbook beside a table of labels is likely to be what that was saved from.
    return _box_tables(source, TEXT_SUFFIXES) or _box_tables(source, workbooks.SUFFIXES)


def _box_tables(source: Source, suffixes: tuple[str, ...]) -> list[Path]:
    found = []
    for path in source.with_suffix(*suffixes):
        promised = path.stem.lower().startswith(("bboxes", "_annotations"))
        try:
            table = None if promised else _table(source, path)
        except InputError as error:
            source.problems.warn(f"Not read as labels: {error}")
            continue
        if promised or (
            table and "score" not in table.columns and _names_images(source, path, table)
        ):
            found.append(path)
    return found


def why_not_labels(source: Source) -> list[str]:
    """For each table that was passed over, what it lacks."""
    causes = []
    for path in source.with_suffix(*TABLE_SUFFIXES):
        with contextlib.suppress(InputError):  # `label_files` has told of those.
            table = _table(source, path)
            cause = (
                "has a column for the confidence, as a model's predictions do. If a person has "
                "checked its boxes, name the file itself"
                if table and "score" in table.columns
                else "has no header with those names, nor rows in that order for these images"
            )
            causes.append(f"{source.name(path)} {cause}.")
    return causes


def _names_images(source: Source, path: Path, table: BoxTable) -> bool:
    """Tells labels from a sheet of measurements that also has four numbers in a row."""
    return bool(table.header) or any(
        source.find(table.cell(row, "image"), path, row.origin) for row in table.rows[:100]
    )


def _table(source: Source, path: Path) -> BoxTable | None:
    return box_table(read_rows(path, source.options.encoding, source.name(path), box_table))


def read(source: Source, paths: list[Path]) -> Labels:
    ids = _class_map(source)
    labels = Labels(declared=list(ids.values()))
    for path in paths:
        with source.collecting():
            labels.entries += _read_file(source, path)
    used = {box.taxon.strip() for entry in labels.entries for box in entry.boxes}
    used -= {IGNORE_CLASS, BACKGROUND_CLASS}
    if used and used <= ids.keys() and used.isdisjoint(ids.values()):
        source.problems.warn("The classes are ids, and take their names from class_map.csv.")
        for entry in labels.entries:
            entry.boxes = [
                box._replace(taxon=ids.get(box.taxon.strip(), box.taxon)) for box in entry.boxes
            ]
    return labels


def _read_file(source: Source, path: Path) -> list[Entry]:
    table = _table(source, path)
    if table is None:
        raise InputError(f"{source.name(path)} holds no boxes. {_EXPECTED}")
    if (
        not table.header
        and not any(map(is_number, cells := table.box_cells(table.rows[0])))
        and all(cells)
    ):
        raise InputError(f"{table.rows[0].origin}: this header's names are unknown. {_EXPECTED}")
    if table.header and "taxon" not in table.columns:
        raise InputError(f"{table.header.origin}: no column is called taxon, class or label.")
    require_known_units(table)
    layout, unit = source.options.box_layout or table.layout, _unit_of_table(table)
    numbers = Numbers(cell for row in table.rows for cell in table.box_cells(row))
    group_column = _group_column(source, path, table)
    file_split = split_named_in(*Path(source.name(path)).parts)

    entries: dict[tuple[str, str | None, str], Entry] = {}  # by reference, split and plane
    fields: dict[str, str | None] = {}
    groups: dict[str, str] = {}
    for row in table.rows:
        with source.collecting():
            reference, group = table.cell(row, "image"), row.get(group_column).strip()
            if not reference.strip():
                raise InputError(f"{row.origin}: the row names no image. Fill it in on every row.")
            values = _values(table, row, numbers)
            if reference not in fields:
                fields[reference] = None  # a missing image is reported once
                fields[reference] = source.require([reference], path, row.origin)
            if not (field := fields[reference]):
                continue
            files, split = source.fields[field], _split(table, row) or file_split
            key = reference if len(files.paths) > 1 else field, split, table.cell(row, "plane")
            entry = entries.setdefault(key, Entry(field, path, [], split))
            if group and slide_key(groups.setdefault(field, group)) != slide_key(group):
                raise InputError(f"{row.origin}: {field} is in '{groups[field]}' and '{group}'.")
            if values:
                units = [own or _unit_of_row(table, row) or unit for own in table.units]
                scales = [pixels_per(u or "pixels", files, row.origin) for u in units]
                pixels = [value * scales[n][n % 2] for n, value in enumerate(values)]
                entry.boxes.append(box := _box(table, row, to_corners(pixels, layout)))
                if set(units) <= IN_PIXELS:
                    size = _image_size(table, row, box)
                    # Of several sizes, the one that the checks must hear of is a wrong one.
                    if size and (not any(entry.size) or size != files.size()):
                        entry.size = size
    for entry in (found := list(entries.values())):
        entry.group = groups.get(entry.field, "")
    if not source.options.box_layout:
        _check_layout(source, table, found)
    if not (unit or any(table.units) or "unit" in table.columns):
        advice = "Write (%) or (px) after each of the four columns' names in a header."
        require_pixels(source, found, advice)
    return found


def _values(table: BoxTable, row: Row, numbers: Numbers) -> list[float] | None:
    """The box's four numbers. None for a row that only says that its image is empty."""
    cells = table.box_cells(row)
    most = len(table.header.cells) if table.header else len(table.columns) + 4
    if len(row.cells) > most:
        raise InputError(f"{row.origin}: too many cells. Quote any that holds a comma. {_EXPECTED}")
    if not any(cell.strip() for cell in (*cells, table.cell(row, "taxon"))):
        return None
    if number(table.cell(row, "rotation").strip() or 0, row.origin) % 360:
        raise InputError(f"{row.origin}: the box is rotated. Draw it upright.")
    return numbers(cells, row.origin)


def _box(table: BoxTable, row: Row, edges: tuple[float, float, float, float]) -> Box:
    role: Role = "difficult" if is_set(table.cell(row, "difficult")) else "grain"
    role = "crowd" if is_set(table.cell(row, "iscrowd")) else role
    taxon = table.cell(row, "taxon")
    if listed := re.fullmatch(r"""\[(["'])([^"'\\]*)\1\]""", taxon):  # as Label Studio has it
        taxon = listed[2]
    return Box(*edges, taxon, role, row.origin)


def _unit_of_table(table: BoxTable) -> Unit | None:
    """The unit of boxes whose headings state none."""
    if any(table.units) or not table.rows:
        return None
    for row in table.titles:
        for word in re.findall(r"(?i)\b(?:in |units?\W+)([\w%]+)", " ".join(row.cells)):
            if (unit := split_unit(word)[1]) not in IN_PIXELS:
                raise InputError(
                    f"{row.origin} speaks of {unit}. Say what the boxes are in, by (px), (µm) or "
                    "(%) after each of their four columns' names in a header."
                )
    # Label Studio's own columns. A script that turns its percent into pixels may keep them.
    if table.header and heading(table.cell(table.header, "imagewidth")) == "originalwidth":
        cells = [cell for row in table.rows for cell in table.box_cells(row) if is_number(cell)]
        is_percent = 1.01 < max((number(cell, "") for cell in cells), default=0) <= 101
        return "percent" if is_percent and table.box[0] == table.columns.get("x") else None
    return None


def _unit_of_row(table: BoxTable, row: Row) -> Unit | None:
    word = table.cell(row, "unit").strip()
    rest, unit = split_unit(word)
    if rest:
        raise InputError(f"{row.origin}: the unit '{word}' is unknown. Use px, µm, nm, mm or %.")
    return unit


def _image_size(table: BoxTable, row: Row, box: Box) -> tuple[int, int] | None:
    """As the row states it. A plain `width` may also be the box's or the grain's."""
    cells = [table.cell(row, side) for side in ("imagewidth", "imageheight")]
    if not all(map(is_number, cells)):
        return None
    width, height = (number(cell, row.origin) for cell in cells)
    if table.header and heading(table.cell(table.header, "imagewidth")) in ("width", "w"):
        holds_box = box.x1 + box.x2 < 2 * width and box.y1 + box.y2 < 2 * height
        is_larger = width > abs(box.x2 - box.x1) + 1 or height > abs(box.y2 - box.y1) + 1
        if not (holds_box and is_larger and width.is_integer() and height.is_integer()):
            return None
    return round(width), round(height)


def _split(table: BoxTable, row: Row) -> str | None:
    word = table.cell(row, "split").strip().lower()
    # "set" and "subset" may well mean something else; "split" does not.
    is_explicit = table.header and heading(table.cell(table.header, "split")) == "split"
    if word and word not in SPLIT_WORDS and is_explicit:
        raise InputError(f"{row.origin}: the split '{word}' is not train, val or test.")
    return SPLIT_WORDS.get(word)


def _group_column(source: Source, path: Path, table: BoxTable) -> int | None:
    if not source.slide_headings:
        return None
    (first, *others), asked = source.slide_headings, source.options.group_by
    found = locate(table.header, {first: tuple(others)}) if table.header else {}
    if asked and not table.header:
        raise InputError(f"{source.name(path)} has no header, which --group-by needs.")
    if asked and table.header and not found:
        hint = did_you_mean(asked, table.header.cells)
        raise InputError(f"{table.header.origin}: no column '{asked}' to group by. {hint}")
    return found.get(first)


def _check_layout(source: Source, table: BoxTable, entries: list[Entry]) -> None:
    """Refuse numbers that fit another layout as well as the assumed one, or better."""
    boxes = [box for entry in entries for box in entry.boxes]
    if not boxes:
        return
    origin = boxes[0].origin
    if table.header and table.box[0] == table.columns.get("x"):
        _check_corner(source, entries, table.header.origin)
    if table.header:
        return
    backwards = [box for box in boxes if box.x2 < box.x1 or box.y2 < box.y1]
    if table.box[0] == 1 and all(
        is_number(b.taxon) and b.y2 > b.y1 and number(b.taxon, origin) > b.x2 > b.x1 for b in boxes
    ):
        raise InputError(
            f"{origin}: of its five numbers, the first or the last may be the class. Add a header, "
            "such as image,taxon,x1,y1,x2,y2."
        )
    if len(backwards) > MAX_BACKWARDS_SHARE * len(boxes):
        raise InputError(
            f"{backwards[0].origin}: {len(backwards)} of {len(boxes)} boxes end before they begin. "
            "If the last two numbers are width and height, pass --box-layout size (or centre, if "
            "the first two are the middle); if they are corners, pass --box-layout corners."
        )
    if table.layout == "size" and all(b.x2 > 2 * b.x1 and b.y2 > 2 * b.y1 for b in boxes):
        raise InputError(
            f"{origin}: a box's last two numbers may be its size or its second corner. "
            "Pass --box-layout size or --box-layout corners."
        )


def _check_corner(source: Source, entries: list[Entry], origin: str) -> None:
    """Plain x and y are the top left corner to most tools, and the middle to some."""
    as_corner = as_middle = 0  # boxes that would reach outside their images
    for entry in entries:
        size = np.array(source.fields[entry.field].size())
        start, end = np.hsplit(corners(entry.boxes), 2)
        half = (end - start) / 2
        as_corner += ((start < -1) | (end > size + 1)).any(axis=1).sum()
        as_middle += ((start - half < -1) | (end - half > size + 1)).any(axis=1).sum()
    if as_corner > 2 * as_middle + 1:
        raise InputError(
            f"{origin}: {as_corner} boxes reach outside their images if x and y are the top left "
            f"corner, and {as_middle} if they are the middle. Pass --box-layout centre or size."
        )
    source.problems.warn(
        f"{origin}: x and y are read as the top left corner. "
        "If they are the middle, pass --box-layout centre."
    )


def _class_map(source: Source) -> dict[str, str]:
    """id → name, in the order of the ids."""
    names: dict[str, str] = {}
    for path in source.named("class_map.csv")[:1]:
        columns = {"name": (*CLASS_HEADINGS, "taxon"), "id": ("classid", "index")}
        with source.collecting():
            for origin, name, id_ in read_pairs(path, columns, source.options.encoding):
                if not is_number(id_) or names.setdefault(id_, name) != name:
                    raise InputError(f"{origin}: expected `name,id`, with each id used once.")
    return dict(sorted(names.items(), key=lambda item: float(item[0].replace(",", "."))))


def write(data: LabelledSet, folder: Path) -> None:
    rows: list[tuple] = []
    for image in data.images:
        boxes = [(*map(shortest, box[:4]), box.taxon) for box in image.boxes]
        rows += [(image.name, *box) for box in boxes or [("",) * 5]]
    write_csv(folder / "bboxes.csv", rows)
    if data.taxa:
        write_csv(folder / "class_map.csv", [(taxon, id_) for id_, taxon in enumerate(data.taxa)])


CSV = Format(label_files, read, write)
