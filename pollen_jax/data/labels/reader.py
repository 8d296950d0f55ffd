"""From a folder or a label file, in any format, to one `LabelledSet`."""

import os
import re
import unicodedata
from collections import Counter
from pathlib import Path, PurePosixPath

import numpy as np

from pollen_jax.data.images.stacks import stack_hint
from pollen_jax.data.images.suffixes import is_image
from pollen_jax.data.labels import FORMATS
from pollen_jax.data.labels.csv_labels import why_not_labels
from pollen_jax.data.labels.json_files import json_files_with
from pollen_jax.data.labels.large_slides import in_fields
from pollen_jax.data.labels.origin import read_origin
from pollen_jax.data.labels.source import Entry, Format, Labels, Source
from pollen_jax.data.labels.taxon_folders import TAXON_FOLDERS, taxa_of_fields
from pollen_jax.data.labels.unlearnt import (
    BACKGROUND_CLASS,
    IGNORE_CLASS,
    apply_reserved_classes,
    ignore_marks,
)
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.data.splits.given import splits_in_layout
from pollen_jax.data.tables import TABLE_SUFFIXES
from pollen_jax.errors import InputError, some_of
from pollen_jax.files import MANIFEST
from pollen_jax.listing import input_files
from pollen_jax.ops.boxes import iou
from pollen_jax.structures import SPLITS, Box, Grouping, LabelledImage, LabelledSet, corners

SAME_GRAIN_IOU = 0.5  # for the boxes that two focal planes give one grain


def read_labels(
    path: Path, options: DataOptions, problems: Problems, grouping: Grouping
) -> LabelledSet:
    """The set as its files have it. No image is decoded, and no box is checked yet."""
    path = Path(os.path.abspath(path))  # noqa: PTH100 (a link must stay where the user put it)
    root = path if path.is_dir() else path.parent
    files = input_files(root)
    if path.is_file() and not any(map(is_image, files)):  # as in annotations/train.json
        root = root.parent
        files = input_files(root)
    source = Source(root, files, options, problems, grouping)
    if not source.images:
        raise InputError(f"{path} holds no images. Name the folder with both labels and images.")

    for manifest in root.glob(f"*/{MANIFEST}"):
        is_read = any(manifest.parent in file.parents for file in files)
        if not is_read and any(
            (manifest.parent / f.image_folder).is_dir() for f in FORMATS.values()
        ):
            problems.warn(
                f"{manifest.parent} is a set that pollen-jax wrote, and is taken for a copy and "
                "not "
                f"read. To read it too, remove its {MANIFEST}."
            )

    format_, label_files = _label_files(source, path)
    labels = format_.read(source, label_files)
    splits_in_layout(source, labels.entries, use_table=path.is_dir())
    if path.is_dir() and not problems.errors:
        _report_unlisted(source, labels.entries, format_)
    spellings = _spellings(labels, problems)
    for entry in labels.entries:
        entry.boxes = [box._replace(taxon=spellings[box.taxon]) for box in entry.boxes]
    entries = _one_for_each_field(source, labels.entries)
    ignore_marks(source, entries)
    entries = _labelled(source, entries)
    apply_reserved_classes(source, entries)
    problems.warnings += source.unread if path.is_dir() else []
    if not options.stack_pattern and (hint := stack_hint(source.images)):
        problems.warn(hint)

    names = _short_names([entry.field for entry in entries])
    is_split = len({entry.split for entry in entries}) > 1
    images = [
        LabelledImage(
            name=names[entry.field],
            picture=source.fields[entry.field],
            boxes=tuple(entry.boxes),
            split=entry.split if is_split else None,
            size=entry.size,
            group=_group(entry, source),
            coco_id=entry.coco_id,
        )
        for entry in entries
    ]
    if format_ is not TAXON_FOLDERS:
        images = [field for image in images for field in in_fields(image, problems)]
    declared = [spellings[name] for name in labels.declared]
    declared = [name for name in declared if name not in (IGNORE_CLASS, BACKGROUND_CLASS)]
    used = sorted({box.taxon for image in images for box in image.boxes if box.role != "ignored"})
    return LabelledSet(
        images=tuple(sorted(images, key=lambda image: image.name)),
        taxa=tuple(filter(None, dict.fromkeys([*declared, *used]))),
        coco_categories={
            key: spellings.get(name, clean_name(name))
            for key, name in labels.coco_categories.items()
        },
        labels_from="folders" if format_ is TAXON_FOLDERS else read_origin(source),
        grouping=grouping,
    )


def clean_name(name: str) -> str:
    return unicodedata.normalize("NFC", name.replace("\xa0", " ").strip())


def _label_files(source: Source, path: Path) -> tuple[Format, list[Path]]:
    chosen = source.options.format
    if chosen in ("fields", "pictures"):
        if not path.is_dir() or not taxa_of_fields(source):
            raise InputError(f"--format {chosen}: {path} must hold a folder for each taxon.")
        return TAXON_FOLDERS, []
    if path.is_file() and (chosen == "csv" or path.suffix.lower() in TABLE_SUFFIXES):
        return FORMATS["csv"], [path]
    if path.suffix.lower() in (".yaml", ".yml") and path.is_file():
        chosen, path = "yolo", source.root
    found = {}
    for name in [chosen] if chosen else list(FORMATS):
        if files := [f for f in FORMATS[name].label_files(source) if path.is_dir() or f == path]:
            found[name] = files
    if len(found) > 1:
        kinds = ", ".join(f"{name} ({source.name(files[0])})" for name, files in found.items())
        raise InputError(f"{path} holds labels in several formats: {kinds}. Choose with --format.")
    if not found and path.is_file() and path.suffix.lower() == ".txt":  # Excel's "Unicode text"
        return FORMATS["csv"], [path]
    if not found and (exports := json_files_with(source, "original_width", "rectanglelabels")):
        raise InputError(
            f"{source.name(exports[0])} is Label Studio's own JSON, with boxes in percent. Export "
            "the project as COCO, Pascal VOC or YOLO."
        )
    if not found and not chosen and path.is_dir() and taxa_of_fields(source):
        return TAXON_FOLDERS, []
    if not found:
        raise InputError(
            f"{path} holds no labels in {chosen or 'any known'} format. A CSV or a workbook needs "
            "the columns image, x1, y1, x2, y2 and taxon. With no boxes, put the images into a "
            "folder for each taxon. "
            + " ".join([*why_not_labels(source)[:3], *source.problems.warnings])
        )
    name, files = found.popitem()
    return FORMATS[name], files


def _labelled(source: Source, entries: list[Entry]) -> list[Entry]:
    """Without the fields that nobody may have looked at, whose grains would be background."""
    left_out = {entry.field for entry in entries if _says_nothing(entry)}
    if not left_out or source.options.listed_are_empty:
        return entries
    source.problems.warn(
        f"{len(left_out)} images have no box, and nothing says that they are empty, so they are "
        f"left out: {some_of(sorted(left_out))}. To learn one as an empty slide, give it a box of "
        f"the class {BACKGROUND_CLASS}. If all are empty, pass --listed-are-empty."
    )
    return [entry for entry in entries if entry.field not in left_out]


def _says_nothing(entry: Entry) -> bool:
    return entry.may_be_unlabelled and not entry.boxes


def _one_for_each_field(source: Source, entries: list[Entry]) -> list[Entry]:
    merged: dict[str, Entry] = {}
    for entry in sorted(entries, key=_says_nothing):
        first = merged.setdefault(entry.field, entry)
        if first is entry:
            continue
        first.marks += entry.marks
        if _says_nothing(entry):
            continue
        if len(source.fields[entry.field].paths) > 1 or first.label_file == entry.label_file:
            first.boxes = _with_plane(first.boxes, entry.boxes, source.problems)
        elif {box[:6] for box in first.boxes} != {box[:6] for box in entry.boxes}:
            source.problems.refuse(
                f"{entry.field} has different labels in {source.name(first.label_file)} and "
                f"{source.name(entry.label_file)}. Remove one, or name the label file to read."
            )
        splits = [split for split in SPLITS if split in (first.split, entry.split)]
        if len(splits) > 1:
            source.problems.warn(
                f"{entry.field} is in two splits, {' and '.join(splits)}. It stays in {splits[0]}."
            )
        first.split = splits[0] if splits else None
    return list(merged.values())


def _with_plane(boxes: list[Box], plane: list[Box], problems: Problems) -> list[Box]:
    """Add another focal plane's boxes, but for those of grains that have one already.

    Each box pairs with one at most, so two grains that overlap on one plane stay two.
    """
    boxes, edges, is_free = list(boxes), corners(boxes), np.ones(len(boxes), bool)
    for box in plane:
        overlaps = iou(edges, np.array(box[:4])) * is_free
        if not (near := np.flatnonzero(overlaps > SAME_GRAIN_IOU).tolist()):
            boxes.append(box)
            continue
        index = max(near, key=lambda n: (boxes[n].taxon == box.taxon, overlaps[n]))
        first, is_free[index] = boxes[index], False
        told = f"{box.origin} is the grain of {first.origin} on another plane"
        if box.taxon == first.taxon:
            problems.warn(f"{told}, and counts once.")
        else:
            boxes[index] = first._replace(role="ignored")
            problems.warn(
                f"{told}, but is '{box.taxon}' and not '{first.taxon}'. The grain is ignored until "
                "one is corrected."
            )
    return boxes


def _report_unlisted(source: Source, entries: list[Entry], format_: Format) -> None:
    left_out = sorted(source.fields.keys() - {entry.field for entry in entries})
    if left_out and format_ is TAXON_FOLDERS:
        source.problems.warn(
            f"{len(left_out)} images are in no taxon's folder, and are left out: "
            f"{some_of(left_out)}."
        )
    elif left_out:
        source.problems.warn(
            f"{len(left_out)} images have no labels and are left out: {some_of(left_out)}. To use "
            "one as an empty slide, give it a label file with no box, or the CSV row `name,,,,,`."
        )


def _spellings(labels: Labels, problems: Problems) -> dict[str, str]:
    """Each class as written → its name. Of several spellings, the commonest stands for all."""
    uses = Counter(box.taxon for entry in labels.entries for box in entry.boxes)
    alike: dict[str, list[str]] = {}
    for written in sorted({*labels.declared, *uses}, key=lambda name: (-uses[name], name)):
        key = re.sub(r"(?<=[^\s_])[\s_]+(?=[^\s_])", " ", clean_name(written).casefold())
        alike.setdefault(key, []).append(written)
    for group in (group for group in alike.values() if len(group) > 1):
        shown = " and ".join(f"'{name}' ({uses[name]} boxes)" for name in group)
        problems.warn(
            f"The classes {shown} differ only by case or spaces. They are read as one, "
            f"'{clean_name(group[0])}'. If they are different taxa, rename one."
        )
    return {written: clean_name(group[0]) for group in alike.values() for written in group}


def _short_names(fields: list[str]) -> dict[str, str]:
    """File names alone or, if two are the same, paths from the folder that all share."""
    names = {field: PurePosixPath(field).name for field in fields}
    if max(Counter(name.casefold() for name in names.values()).values(), default=1) == 1:
        return names
    shared = os.path.commonpath([PurePosixPath(field).parent for field in fields])
    return {field: PurePosixPath(field).relative_to(shared).as_posix() for field in fields}


def _group(entry: Entry, source: Source) -> str:
    options, problems = source.options, source.problems
    # A converted set has other paths than those that a run's pattern was written for.
    if (pattern := source.grouping.pattern) and (options.group_pattern or not entry.group):
        # Without an anchor the pattern may name a folder; with one it usually means the file.
        for name in (PurePosixPath(entry.field).name, entry.field):
            if match := re.search(pattern, name):
                return "/".join(map(str, match.groups())) or match[0]
    if options.group_pattern:
        problems.refuse(f"{entry.field} does not match --group-pattern '{options.group_pattern}'.")
    elif options.group_by and not entry.group:
        problems.refuse(f"{entry.field} has no '{options.group_by}' to group by. Fill it in.")
    return entry.group
