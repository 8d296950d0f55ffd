"""YOLO: one text file for each image, with class numbers and fractions of the image's size."""

import re
from pathlib import Path

import yaml

from pollen_jax.data.images.names import SPLIT_WORDS, as_path
from pollen_jax.data.labels.box_table import to_corners
from pollen_jax.data.labels.source import Entry, Format, Labels, Source, around
from pollen_jax.data.tables import is_number, number
from pollen_jax.errors import InputError, some_of
from pollen_jax.files import read_yaml, write_text
from pollen_jax.structures import SPLITS, Box, LabelledSet

_NAME_LISTS = ("classes.txt", "labels.txt", "_darknet.labels")
_NOT_LABELS = {*SPLIT_WORDS, "trainval", "classes", "labels"}


def label_files(source: Source) -> list[Path]:
    """Text files that start with a row of numbers, and all others that share their folders and
    an image's name."""
    texts = [p for p in source.with_suffix(".txt") if p.stem.lower() not in _NOT_LABELS]
    sure = {path for path in texts if _starts_with_numbers(source.glance(path, 400))}
    folders = {path.parent for path in sure}
    stems = {Path(name).stem.casefold() for name in source.images}
    if not any(path.stem.casefold() in stems for path in sure) and not _settings(source):
        return []
    return [p for p in texts if p in sure or (p.parent in folders and p.stem.casefold() in stems)]


def _starts_with_numbers(text: str) -> bool:
    return re.match(r"\W*[\d.]+([\s,;]+[-\d.e,]+){4}", text) is not None


def read(source: Source, paths: list[Path]) -> Labels:
    names = _class_names(source)
    labels = Labels(declared=list(names.values()) if names else [])
    for path in paths:
        with source.collecting():
            labels.entries.append(_read_file(source, path, names))

    # YOLO's way to say that a slide is empty is to give it no file.
    labelled = {entry.field for entry in labels.entries}
    folders = {Path(field).parent for field in labelled}
    empty = [
        field
        for field in source.fields
        if field not in labelled
        and (Path(field).parent in folders or "images" in Path(field).parts)
    ]
    if empty:
        source.problems.warn(
            f"{len(empty)} images have no label file, and count as empty slides: {some_of(empty)}."
        )
    labels.entries += [Entry(field, source.root / field, []) for field in empty]

    folder_splits = _folder_splits(source)
    for entry in labels.entries:
        inside = f"/{entry.field}"
        entry.split = next((s for tail, s in folder_splits.items() if tail in inside), None)
    return labels


def _read_file(source: Source, path: Path, names: dict[int, str] | None) -> Entry:
    # labels/train/a.txt belongs to images/train/a.jpg, or to an a.jpg beside it.
    name = source.name(path)
    mirrored = re.sub(r"(?i)(^|/)labels/", r"\1images/", name[: -len(path.suffix)])
    field = source.require([mirrored], path, name)
    width, height = source.fields[field].size()
    boxes = []
    for line_number, line in enumerate(source.text(path).splitlines(), start=1):
        origin = f"{name}, row {line_number}"
        if line := line.partition("#")[0].strip():
            with source.collecting():
                class_, x1, y1, x2, y2 = _row(line, origin)
                if names is not None and class_ not in names:
                    raise InputError(
                        f"{origin}: class {class_} has no name; there are {len(names)}, counted "
                        "from 0. Complete the list of names."
                    )
                taxon = names[class_] if names else str(class_)
                boxes.append(
                    Box(x1 * width, y1 * height, x2 * width, y2 * height, taxon, origin=origin)
                )
    return Entry(field, path, boxes)


def _row(line: str, origin: str) -> tuple[int, float, float, float, float]:
    cells = [cell.strip(",") for cell in re.split(r"[\s;]+", line.strip(";"))]
    class_, *values = (number(c, origin) for c in (cells if len(cells) > 1 else line.split(",")))
    if len(values) < 4 or len(values) % 2 or not class_.is_integer() or class_ < 0:
        raise InputError(f"{origin}: expected `class x y width height`, or a class and an outline.")
    if max(values) > 2:
        raise InputError(f"{origin}: YOLO takes fractions of the image's size, not pixels.")
    if len(values) == 4:
        return int(class_), *to_corners(values, "centre")
    return int(class_), *around(zip(values[::2], values[1::2], strict=True))


def _settings(source: Source) -> list[tuple[Path, dict]]:
    """data.yaml, under any name."""
    paths = [p for p in source.with_suffix(".yaml", ".yml") if "names" in source.glance(p)]
    contents = [(p, read_yaml(p, source.options.encoding, all_text=True)) for p in paths]
    return [
        (p, content) for p, content in contents if isinstance(content, dict) and "names" in content
    ]


def _class_names(source: Source) -> dict[int, str] | None:
    lists: dict[str, dict[int, str]] = {}
    for path, settings in _settings(source):
        names = settings["names"]
        pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
        if isinstance(names, str) or not all(
            is_number(str(i)) and isinstance(n, str) for i, n in pairs
        ):
            raise InputError(
                f"{source.name(path)}: write the names as a list, such as [birch, hazel]."
            )
        if "kpt_shape" in settings:
            raise InputError(f"{source.name(path)} describes key points. Export boxes instead.")
        lists[source.name(path)] = dict(sorted((int(number(i, path.name)), n) for i, n in pairs))
    for path in source.named(*_NAME_LISTS) + source.with_suffix(".names"):
        lines = [line.strip() for line in source.text(path).splitlines()]
        lists[source.name(path)] = dict(enumerate(filter(None, lines)))
    if not lists:
        source.problems.warn(
            "No data.yaml or classes.txt names the classes: they keep their numbers."
        )
        return None
    longest = max(lists.values(), key=len)
    if not all(names.items() <= longest.items() for names in lists.values()):
        raise InputError(
            f"{some_of(list(lists))} name the classes differently. Keep only one list."
        )
    return longest


def _folder_splits(source: Source) -> dict[str, str]:
    """'/folder/' → split, as data.yaml has them. Where two share a folder, training has it."""
    splits: dict[str, str] = {}
    for _, settings in _settings(source):
        for split in SPLITS:
            value = settings.get(split) or []
            for folder in value if isinstance(value, list) else [value]:
                tail = [part for part in as_path(str(folder)).parts if part not in ("..", "/")][-2:]
                splits.setdefault(f"/{'/'.join(tail)}/", split)
    return dict(sorted(splits.items(), key=lambda item: -len(item[0])))


def write(data: LabelledSet, folder: Path) -> None:
    numbers = {taxon: class_ for class_, taxon in enumerate(data.taxa)}
    for image in data.images:
        (width, height), lines = image.size, []
        for x1, y1, x2, y2, taxon, *_ in image.boxes:
            box = (
                (x1 + x2) / 2 / width,
                (y1 + y2) / 2 / height,
                (x2 - x1) / width,
                (y2 - y1) / height,
            )
            lines.append(f"{numbers[taxon]} {' '.join(f'{value:.10f}' for value in box)}\n")
        write_text((folder / "labels" / image.name).with_suffix(".txt"), "".join(lines))
    settings: dict[str, object] = {} if data.is_split else {"train": "images"}
    for split in SPLITS:
        if images := data.part(split).images:
            write_text(folder / f"{split}.txt", "".join(f"./images/{i.name}\n" for i in images))
            settings[split] = f"{split}.txt"
    settings["names"] = list(data.taxa)
    write_text(folder / "data.yaml", yaml.safe_dump(settings, allow_unicode=True, sort_keys=False))


YOLO = Format(label_files, read, write)
