"""Splits that come with the data: folders, lists of names, and splits.csv."""

from collections.abc import Callable
from pathlib import Path, PurePosixPath

from pollen_jax.data.images.names import SPLIT_WORDS, split_named_in
from pollen_jax.data.labels.source import Entry, Source
from pollen_jax.data.problems import Problems
from pollen_jax.data.splits.relatives import slide_key
from pollen_jax.data.tables import IMAGE_HEADINGS, SLIDE_HEADINGS, read_pairs
from pollen_jax.errors import some_of
from pollen_jax.files import write_csv
from pollen_jax.structures import SPLITS, LabelledSet

SLIDES = "image_slides.csv"
Find = Callable[[str, str], str | None]  # (reference, origin) → image


def splits_in_layout(source: Source, entries: list[Entry], use_table: bool) -> None:
    """Set each entry's split and slide. A table beats its label file, then lists, then folders."""
    tabled = _tabled(source) if use_table and not source.options.splits else {}
    listed, slides = _listed(source), _slides(source)
    for entry in entries:
        entry.group = entry.group or slides.get(entry.field, "")
        folders = PurePosixPath(entry.field).parent.parts
        label_folders = PurePosixPath(source.name(entry.label_file)).parent.parts
        entry.split = (
            tabled.get(entry.field)
            or entry.split
            or listed.get(entry.field)
            or split_named_in(*folders)
            or split_named_in(*label_folders)
        )


def _tabled(source: Source) -> dict[str, str]:
    if not (tables := source.named("splits.csv")):
        return {}
    return read_split_table(
        tables[0],
        lambda reference, origin: source.find(reference, tables[0], origin),
        source.options.encoding,
        source.problems,
    )


def _slides(source: Source) -> dict[str, str]:
    """From the table that carries the slides through formats that have no place for them."""
    slides: dict[str, str] = {}
    columns = {"image": IMAGE_HEADINGS, "slide": SLIDE_HEADINGS}
    for path in source.named(SLIDES):
        unknown = []
        for origin, reference, slide in read_pairs(path, columns, source.options.encoding):
            if not (image := source.find(reference, path, origin)):
                unknown.append(reference)
            elif slide and slide_key(slides.setdefault(image, slide)) != slide_key(slide):
                source.problems.refuse(f"{origin}: {image} is in '{slides[image]}' and '{slide}'.")
        if unknown:
            source.problems.warn(
                f"{source.name(path)} names images that the data lacks: {some_of(unknown)}."
            )
    return slides


def _listed(source: Source) -> dict[str, str]:
    """From VOC's ImageSets/Main/train.txt and YOLO's train.txt."""
    words = {**SPLIT_WORDS, "trainval": "train"}
    lists = source.named(*(f"{word}.txt" for word in words))
    lists = [p for p in lists if p.parent.name not in ("Layout", "Segmentation", "Action")]
    listed: dict[str, str] = {}
    for path in sorted(
        lists, key=lambda p: (p.stem.lower() == "trainval", SPLITS.index(words[p.stem.lower()]))
    ):
        split, name, unknown = words[path.stem.lower()], source.name(path), []
        with source.collecting():
            for row, line in enumerate(source.text(path).splitlines(), start=1):
                if not (field := source.find(line, path, f"{name}, row {row}")):
                    unknown += [line.strip()] if line.strip() else []
                elif listed.setdefault(field, split) != split and path.stem.lower() != "trainval":
                    source.problems.warn(
                        f"{name}, row {row}: {field} is in two splits, {listed[field]} and "
                        f"{split}. It stays in {listed[field]}."
                    )
        if unknown:
            source.problems.warn(f"{name} lists images that are missing: {some_of(unknown)}.")
    return listed


def read_split_table(
    path: Path, find: Find, encoding: str | None, problems: Problems
) -> dict[str, str]:
    columns = {"image": (*IMAGE_HEADINGS, "name"), "split": ("set", "subset")}
    splits: dict[str, str] = {}
    unknown = []
    for origin, reference, word in read_pairs(path, columns, encoding):
        if not (split := SPLIT_WORDS.get(word.lower())):
            problems.refuse(f"{origin}: the split '{word}' is not train, val or test.")
        elif not (image := find(reference, origin)):
            unknown.append(reference)
        elif splits.setdefault(image, split) != split:
            problems.refuse(f"{origin}: {image} is in both {splits[image]} and {split}. Keep one.")
    if unknown:
        report = problems.warn if splits else problems.refuse
        report(f"{path} names images that the data lacks: {some_of(unknown)}.")
    return splits


def write_split_table(data: LabelledSet, path: Path) -> None:
    rows = [(image.name, image.split) for image in data.images if image.split]
    write_csv(path, [("image", "split"), *rows])


def write_slide_table(data: LabelledSet, folder: Path) -> None:
    if rows := [(image.name, image.group) for image in data.images if image.group]:
        write_csv(folder / SLIDES, [("image", "slide"), *rows])
