"""YOLO: one text file for each image, with class numbers and fractions of the image's size."""

import functools
import re
import urllib.parse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np
import yaml

from pollen_jax.console import log
from pollen_jax.data.images.names import SPLIT_WORDS, as_path
from pollen_jax.data.labels.box_table import to_corners
from pollen_jax.data.labels.source import Entry, Format, Labels, Source, around
from pollen_jax.data.tables import is_number, number
from pollen_jax.errors import InputError, some_of
from pollen_jax.files import read_yaml, write_text
from pollen_jax.structures import SPLITS, Box, Floats, LabelledSet

Names = dict[int, str]  # by the number of a class

MAX_EMPTY_SHARE = 1 / 3  # of a folder. More images without a label file are unfinished work.
_NAME_LISTS = ("classes.txt", "labels.txt", "_darknet.labels")
_NOT_LABELS = {*SPLIT_WORDS, "trainval", "classes", "labels"}


def label_files(source: Source) -> list[Path]:
    """Text files that start with a row of numbers, and all others that have an image's name
    and lie beside those or under labels/."""
    texts = [p for p in source.with_suffix(".txt") if p.stem.lower() not in _NOT_LABELS]
    sure = {path for path in texts if _starts_with_numbers(source.glance(path, 400))}
    folders = {p.parent for p in texts if p in sure or (sure and "labels/" in source.name(p))}
    stems = {Path(name).stem.casefold() for name in source.images}
    stems |= {urllib.parse.quote(Path(name).stem).casefold() for name in source.images}
    if not any(path.stem.casefold() in stems for path in sure) and not _settings(source):
        return []
    return [p for p in texts if p in sure or (p.parent in folders and p.stem.casefold() in stems)]


def _starts_with_numbers(text: str) -> bool:
    return re.match(r"\W*[\d.]+([\s,;]+[-\d.e,]+){4}", text) is not None


def read(source: Source, paths: list[Path]) -> Labels:
    lists = _class_lists(source)
    labels = Labels(declared=[name for names in lists.values() for name in names.values()])
    if len({tuple(names.items()) for names in lists.values()}) == 1:
        # In Ultralytics' results, which are in COCO's format, the classes count from 1.
        labels.coco_categories = {(None, n + 1): t for n, t in next(iter(lists.values())).items()}
    turned: list[str] = []
    by_folder = functools.cache(functools.partial(_names_for, source, lists))
    for path in paths:
        with source.collecting():
            labels.entries.append(_read_file(source, path, by_folder(path.parent), turned))
    if turned:
        source.problems.warn(
            f"{len(turned)} boxes are turned ({some_of(turned, 2)}). Each is read as the upright "
            "box around the ellipse that fills it."
        )

    labels.entries += _without_files(source, labels.entries)

    listed, folder_splits = _listed_splits(source), _folder_splits(source)
    for entry in labels.entries:
        inside = f"/{entry.field}"
        by_place = next((s for tail, s in folder_splits.items() if tail in inside), None)
        entry.split = listed.get(entry.field) or by_place
    return labels


def _without_files(source: Source, entries: list[Entry]) -> list[Entry]:
    """YOLO gives an empty slide no label file, but so it does to one that nobody has labelled.

    They are taken for empty where they are few, in a set that marks none by an empty file.
    """
    labelled = {entry.field for entry in entries}
    has_empty_files = not all(entry.boxes for entry in entries)
    with_file = Counter(Path(field).parent for field in labelled)
    total = Counter(Path(field).parent for field in source.fields)
    found = []
    for field in (field for field in source.fields if field not in labelled):
        if with_file[folder := Path(field).parent] or "images" in folder.parts:
            are_many = total[folder] - with_file[folder] > MAX_EMPTY_SHARE * total[folder]
            is_doubtful = has_empty_files or are_many
            found.append(Entry(field, source.root / field, [], may_be_unlabelled=is_doubtful))
    if empty := [entry.field for entry in found if not entry.may_be_unlabelled]:
        source.problems.warn(
            f"{len(empty)} images have no label file, and count as empty slides: {some_of(empty)}."
        )
    return found


def _read_file(source: Source, path: Path, names: Names | None, turned: list[str]) -> Entry:
    """The rows that hold an oriented box are added to `turned`."""
    # labels/train/a.txt belongs to images/train/a.jpg, or to an a.jpg beside it.
    name = source.name(path)
    mirrored = re.sub(r"(?i)(^|/)labels/", r"\1images/", name[: -len(path.suffix)])
    field = source.require([mirrored], path, name)
    if _is_namesake(field, mirrored, source):
        raise InputError(
            f"{name}: its image is missing from {PurePosixPath(mirrored).parent}, and {field} "
            "only has the same name. Put the image back, or remove its labels."
        )
    size = np.array(source.fields[field].size())
    boxes = []
    for line_number, line in enumerate(source.text(path).splitlines(), start=1):
        origin = f"{name}, row {line_number}"
        if line := line.partition("#")[0].strip():
            with source.collecting():
                class_, points = _row(line, origin)
                if names is not None and class_ not in names:
                    raise InputError(
                        f"{origin}: class {class_} has no name; there are {len(names)}, counted "
                        "from 0. Complete the list of names."
                    )
                taxon = names[class_] if names else str(class_)
                if inner := _around_inner_ellipse(points * size):
                    turned.append(origin)
                boxes.append(
                    Box(*(inner or around((points * size).tolist())), taxon, origin=origin)
                )
    # CVAT, which fills these folders, writes an empty file for every frame that has no box.
    is_cvats = re.search(r"(^|/)obj_\w+_data/", name) is not None
    return Entry(field, path, boxes, may_be_unlabelled=is_cvats)


def _is_namesake(field: str, mirrored: str, source: Source) -> bool:
    """Whether the label's own folder of images exists, and the image was found in another."""
    folder = PurePosixPath(mirrored).parent
    return PurePosixPath(field).parent != folder and folder in source.image_folders


def _around_inner_ellipse(points: Floats) -> tuple[float, float, float, float] | None:
    """For the corners [N, 2] of a rectangle that is turned. The box around those would be up to
    twice as large as its grain's."""
    if len(points) != 4:
        return None
    (a, b, c, d), longest = points, np.linalg.norm(points[2] - points[0])
    has_one_middle = np.linalg.norm(a + c - b - d) < 0.02 * longest
    is_rectangle = has_one_middle and abs(np.linalg.norm(d - b) - longest) < 0.02 * longest
    if not is_rectangle or np.abs(b - a).min() < 1e-3 * longest:
        return None
    middle, half = (a + c) / 2, np.hypot(b - a, d - a) / 2
    return around([tuple(middle - half), tuple(middle + half)])


def _row(line: str, origin: str) -> tuple[int, Floats]:
    """Its class, and the points [N, 2] of its box or outline."""
    cells = [cell.strip(",") for cell in re.split(r"[\s;]+", line.strip(";"))]
    class_, *values = (number(c, origin) for c in (cells if len(cells) > 1 else line.split(",")))
    if len(values) > 4 and len(values) % 2:
        raise InputError(
            f"{origin}: it has one number too many, such as the confidence that a model writes "
            "with its predictions. If a person has checked these boxes, remove that column."
        )
    if len(values) < 4 or len(values) % 2 or not class_.is_integer() or class_ < 0:
        raise InputError(f"{origin}: expected `class x y width height`, or a class and an outline.")
    if max(values) > 2:
        raise InputError(f"{origin}: YOLO takes fractions of the image, not pixels or percent.")
    points = to_corners(values, "centre") if len(values) == 4 else values
    return int(class_), np.reshape(points, (-1, 2))


def _settings(source: Source) -> list[tuple[Path, dict]]:
    """data.yaml, under any name."""
    paths = [p for p in source.with_suffix(".yaml", ".yml") if "names" in source.glance(p)]
    contents = [(p, read_yaml(p, source.options.encoding, all_text=True)) for p in paths]
    return [
        (p, content) for p, content in contents if isinstance(content, dict) and "names" in content
    ]


def _class_lists(source: Source) -> dict[Path, Names]:
    lists: dict[Path, Names] = {}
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
        lists[path] = dict(sorted((int(number(i, path.name)), n) for i, n in pairs))
    for path in source.named(*_NAME_LISTS) + source.with_suffix(".names"):
        lines = [line.strip() for line in source.text(path).splitlines()]
        lists[path] = dict(enumerate(filter(None, lines)))
    if not lists:
        source.problems.warn(
            "No data.yaml or classes.txt names the classes: they keep their numbers."
        )
    return lists


def _names_for(source: Source, lists: dict[Path, Names], folder: Path) -> Names | None:
    """Those of the nearest folder above that has a list: LabelImg writes one into each."""
    places = {path.parent for path in lists}
    nearest = next((place for place in (folder, *folder.parents) if place in places), None)
    own = {path: names for path, names in lists.items() if nearest in (None, path.parent)}
    # With one data.yaml over several lists, it is unclear which of them the labels followed.
    own |= {
        p: names
        for p, names in lists.items()
        if p.suffix in (".yaml", ".yml") and p.parent in folder.parents
    }
    longest = max(own.values(), key=len, default=None)
    if longest and not all(names.items() <= longest.items() for names in own.values()):
        raise InputError(
            f"{some_of(list(map(source.name, own)))} name the classes differently. Keep only one."
        )
    return longest


def _split_places(source: Source) -> Iterator[tuple[Path, str, PurePosixPath]]:
    """Each data.yaml, with a split and a folder or a list of images that it names for it."""
    for path, settings in _settings(source):
        for split in SPLITS:
            value = settings.get(split) or []
            for place in value if isinstance(value, list) else [value]:
                yield path, split, as_path(str(place))


def _listed_splits(source: Source) -> dict[str, str]:
    """Field → split, from the lists that data.yaml names. An image in two stays in the first."""
    splits: dict[str, str] = {}
    for path, split, place in _split_places(source):
        if (
            place.suffix == ".txt" and place.stem.lower() != split
        ):  # Those are read with any format.
            files = [
                file for file in source.named(place.name.lower()) if path.parent in file.parents
            ]
            if not files:
                source.problems.warn(
                    f"{source.name(path)} names the list {place}, which is missing."
                )
            for file in files[:1]:
                lines = source.text(file).splitlines()
                for field in filter(None, (source.find(n, file, source.name(file)) for n in lines)):
                    splits.setdefault(field, split)
    return splits


def _folder_splits(source: Source) -> dict[str, str]:
    """'/folder/' → split, as data.yaml has them. Where two share a folder, training has it."""
    splits: dict[str, str] = {}
    for _, split, folder in _split_places(source):
        tail = [part for part in folder.parts if part not in ("..", "/")][-2:]
        splits.setdefault(f"/{'/'.join(tail)}/", split)
    return dict(sorted(splits.items(), key=lambda item: -len(item[0])))


def write_rows(data: LabelledSet, folder: Path) -> None:
    """A text file for each image, under its name."""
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
        write_text((folder / image.name).with_suffix(".txt"), "".join(lines))


def write_settings(places: dict[str, str], taxa: tuple[str, ...], folder: Path) -> None:
    """data.yaml, with where each split's images are."""
    settings = {**places, "names": list(taxa)}
    write_text(folder / "data.yaml", yaml.safe_dump(settings, allow_unicode=True, sort_keys=False))


def write(data: LabelledSet, folder: Path) -> None:
    write_rows(data, folder / "labels")
    settings = {} if data.is_split else {"train": "images"}
    for split in SPLITS:
        if images := data.part(split).images:
            write_text(folder / f"{split}.txt", "".join(f"./images/{i.name}\n" for i in images))
            settings[split] = f"{split}.txt"
    if "val" not in settings:  # Ultralytics refuses a set without one.
        settings["val"] = settings.get("train", "images")
        log.warning(
            "The set has no validation split, so data.yaml gives its training images as one. To "
            "train on it, convert it with --to ultralytics, which splits it."
        )
    write_settings(settings, data.taxa, folder)


YOLO = Format(label_files, read, write)
