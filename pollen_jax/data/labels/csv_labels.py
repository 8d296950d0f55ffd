"""Labels as a table with one box a row, as POLLEN20L-det has them."""

from pathlib import Path

from pollen_jax.data import workbooks
from pollen_jax.data.images.names import SPLIT_WORDS, split_named_in
from pollen_jax.data.labels.box_table import BoxTable, box_table, to_corners
from pollen_jax.data.labels.source import Entry, Format, Labels, Source, is_set, shortest
from pollen_jax.data.tables import (
    CLASS_HEADINGS,
    TEXT_SUFFIXES,
    Numbers,
    Row,
    heading,
    is_number,
    locate,
    read_pairs,
    read_rows,
)
from pollen_jax.errors import InputError, did_you_mean
from pollen_jax.files import write_csv
from pollen_jax.structures import Box, LabelledSet, Role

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


def _names_images(source: Source, path: Path, table: BoxTable) -> bool:
    """Tells labels from a sheet of measurements that also has four numbers in a row."""
    return bool(table.header) or any(
        source.find(row.cells[0], path, row.origin) for row in table.rows[:100]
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
    if used and used <= ids.keys() and used.isdisjoint(ids.values()):
        source.problems.warn("The classes are ids, and take their names from class_map.csv.")
        for entry in labels.entries:
            entry.boxes = [box._replace(taxon=ids[box.taxon.strip()]) for box in entry.boxes]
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
    layout = source.options.box_layout or table.layout
    numbers = Numbers(cell for row in table.rows for cell in table.box_cells(row))
    group_column = _group_column(source, path, table)
    file_split = split_named_in(*Path(source.name(path)).parts)

    entries: dict[tuple[str, str | None], Entry] = {}
    fields: dict[str, str | None] = {}
    boxes = []
    for row in table.rows:
        with source.collecting():
            reference, group = table.cell(row, "image"), row.get(group_column).strip()
            if not reference.strip():
                raise InputError(f"{row.origin}: the row names no image. Fill it in on every row.")
            if box := _box(table, row, numbers, layout):
                boxes.append(box)
            if reference not in fields:
                fields[reference] = None  # a missing image is reported once
                fields[reference] = source.require([reference], path, row.origin)
            if field := fields[reference]:
                split = _split(table, row) or file_split
                entry = entries.setdefault((field, split), Entry(field, path, [], split))
                entry.boxes += [box] if box else []
                if group and entry.group not in ("", group):
                    raise InputError(f"{row.origin}: {field} is in '{entry.group}' and '{group}'.")
                entry.group = entry.group or group
    if not source.options.box_layout:
        _check_layout(source, table, boxes)
    return list(entries.values())


def _box(table: BoxTable, row: Row, numbers: Numbers, layout: str) -> Box | None:
    """None for a row that only says that its image is empty."""
    cells, taxon = table.box_cells(row), table.cell(row, "taxon")
    if len(row.cells) > (len(table.header.cells) if table.header else 6):
        raise InputError(f"{row.origin}: too many cells. Quote any that holds a comma. {_EXPECTED}")
    if not any(cell.strip() for cell in (*cells, taxon)):
        return None
    role: Role = "difficult" if is_set(table.cell(row, "difficult")) else "grain"
    role = "crowd" if is_set(table.cell(row, "iscrowd")) else role
    return Box(*to_corners(numbers(cells, row.origin), layout), taxon, role, row.origin)


def _split(table: BoxTable, row: Row) -> str | None:
    word = table.cell(row, "split").strip().lower()
    # "set" and "subset" may well mean something else; "split" does not.
    is_explicit = table.header and heading(table.cell(table.header, "split")) == "split"
    if word and word not in SPLIT_WORDS and is_explicit:
        raise InputError(f"{row.origin}: the split '{word}' is not train, val or test.")
    return SPLIT_WORDS.get(word)


def _group_column(source: Source, path: Path, table: BoxTable) -> int | None:
    if not (name := source.options.group_by):
        return None
    if not table.header:
        raise InputError(f"{source.name(path)} has no header, which --group-by needs.")
    if not (found := locate(table.header, {heading(name): ()})):
        hint = did_you_mean(name, table.header.cells)
        raise InputError(f"{table.header.origin}: no column '{name}' to group by. {hint}")
    return found[heading(name)]


def _check_layout(source: Source, table: BoxTable, boxes: list[Box]) -> None:
    backwards = [box for box in boxes if box.x2 < box.x1 or box.y2 < box.y1]
    if len(backwards) > MAX_BACKWARDS_SHARE * len(boxes) and not table.header:
        raise InputError(
            f"{backwards[0].origin}: {len(backwards)} of {len(boxes)} boxes end before they begin. "
            "If the last two numbers are width and height, pass --box-layout size (or centre, if "
            "the first two are the middle); if they are corners, pass --box-layout corners."
        )
    if table.header and table.box[0] == table.columns.get("x"):
        source.problems.warn(
            f"{table.header.origin}: x and y are read as the top left corner. "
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
