"""The `inspect` command."""

import itertools
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypedDict

import cv2
import numpy as np

from pollen_jax.console import log, tracked
from pollen_jax.data.fields.survey import Survey, survey
from pollen_jax.data.images.frames import ImageFiles
from pollen_jax.data.images.slides import open_slide
from pollen_jax.data.images.suffixes import is_image
from pollen_jax.data.labels.taxon_folders import LABEL_SUFFIXES
from pollen_jax.data.opening import split_and_check
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.drawing import contact_sheet, cut_out, save_jpeg
from pollen_jax.errors import InputError
from pollen_jax.files import output_folder, safe_file_name
from pollen_jax.listing import input_files
from pollen_jax.ops.boxes import area
from pollen_jax.structures import SPLITS, LabelledImage, LabelledSet, LabelOrigin, corners
from pollen_jax.threads import in_threads
from pollen_jax.training.pseudolabels import set_aside
from pollen_jax.workflows.any_data import open_any

GRAINS_A_SHEET = 200


class SetSummary(TypedDict):
    """What `inspect --json` prints."""

    images: int
    boxes: int
    classes: dict[str, int]
    labels_from: LabelOrigin
    unlearnt_boxes: int
    image_sizes: dict[str, int]  # images, by "WIDTHxHEIGHT"
    microns_per_pixel: dict[str, int]  # images, by what their files state
    grain_sizes: dict[str, dict[str, float]]  # by taxon: min, median and max
    splits: dict[str, int]
    problems: list[str]
    usable: bool


@dataclass(frozen=True)
class Inspection:
    data: LabelledSet  # as labelled: before anything is left out to keep the splits apart
    split: LabelledSet  # as `prepare` would split it
    problems: Problems

    def summary(self) -> SetSummary:
        images = self.data.images
        classes = dict.fromkeys(self.data.taxa, 0)
        for box in (box for image in images for box in image.boxes if box.role != "ignored"):
            classes[box.taxon] = classes.get(box.taxon, 0) + 1
        sizes = {
            taxon: np.quantile(s, (0, 0.5, 1)).round(1)
            for taxon, s in self.data.grain_sizes().items()
        }
        return {
            "images": len(images),
            "boxes": sum(classes.values()),
            "classes": classes,
            "labels_from": self.data.labels_from,
            "unlearnt_boxes": sum(len(image.boxes) - len(image.grains) for image in images),
            "image_sizes": dict(
                Counter(f"{i.size[0]}x{i.size[1]}" for i in images if i.digest).most_common()
            ),
            "microns_per_pixel": dict(
                Counter(f"{m:g}" for i in images if (m := i.microns_per_pixel)).most_common()
            ),
            "grain_sizes": {
                t: dict(zip(("min", "median", "max"), s.tolist(), strict=True))
                for t, s in sizes.items()
            },
            "splits": {split: len(self.split.part(split).images) for split in SPLITS},
            "problems": self.problems.errors + self.problems.warnings,
            "usable": not self.problems.errors,
        }


def inspect(source: Path, options: DataOptions, sheets: Path | None = None) -> Inspection:
    """Describe a set and collect its problems. With `sheets`, draw each taxon's grains there."""
    problems = Problems()
    try:
        with open_any(source, replace(options, subset=None), problems) as data:
            split = split_and_check(data, options, problems)
            data = split if options.subset else data
            if sheets:
                _draw_sheets(data, sheets)
    except InputError as error:
        problems.refuse(str(error))
        data = split = LabelledSet((), ())
    return Inspection(data, split, problems)


def unlabelled_images(source: Path, options: DataOptions) -> list[Path]:
    """Those of a folder that has no label file, and so may hold slides to count."""
    files = input_files(source) if source.is_dir() and not options.format else []
    suffixes = (*LABEL_SUFFIXES, ".geojson", ".ndpa")
    labels = (f for f in files if f.suffix.lower() in suffixes and f.name != "run.json")
    return [] if any(labels) else list(filter(is_image, files))


def inspect_images(
    folder: Path, pattern: str | None = None
) -> tuple[Survey, list[tuple[Path, str]]]:
    """For images without labels: their fields, and each file that cannot be read, with why."""
    fields = (found := survey([folder], pattern)).fields

    def fault(files: ImageFiles) -> str:
        try:
            for warning in open_slide(files).warnings:
                log.warning(f"{files.paths[0].name}: {warning}")
        except InputError as error:
            return str(error)
        return ""

    faults = tracked(in_threads(fault, list(fields.values())), len(fields), "Reading images")
    pairs = zip(fields.values(), faults, strict=True)
    return found, [(files.paths[0], text) for files, text in pairs if text]


def _draw_sheets(data: LabelledSet, folder: Path) -> None:
    """By size, since the smallest and largest grains are the likeliest mistakes."""

    def tiles_of(image: LabelledImage) -> list[tuple[str, float, np.ndarray, str]]:
        pixels = image.picture.read()
        # Encoded, or a large set's tiles would take gigabytes.
        tiles = (cv2.imencode(".jpg", cut_out(pixels, box[:4]))[1] for box in image.grains)
        areas = area(corners(image.grains)).tolist()
        return [
            (b.taxon, a, t, image.name) for b, a, t in zip(image.grains, areas, tiles, strict=True)
        ]

    images = [image for image in data.images if image.digest and image.grains]
    grains = sorted((g for own in in_threads(tiles_of, images) for g in own), key=lambda g: g[:2])
    with output_folder(folder, ["sheets", *set_aside.OUTPUTS]) as draft:
        set_aside.write_set_aside(data, draft)
        (draft / "sheets").mkdir()
        for number, (taxon, group) in enumerate(itertools.groupby(grains, lambda g: g[0]), start=1):
            own = list(group)
            for page, start in enumerate(range(0, len(own), GRAINS_A_SHEET), start=1):
                part = own[start : start + GRAINS_A_SHEET]
                tiles = [
                    (np.asarray(cv2.imdecode(t, cv2.IMREAD_COLOR)), name) for *_, t, name in part
                ]
                title = f"{taxon}: {start + 1} to {start + len(part)} of {len(own)}, smallest first"
                name = f"{number:02d}-{safe_file_name(taxon)}{f'-{page:03d}' * (page > 1)}.jpg"
                save_jpeg(contact_sheet(tiles, title), draft / "sheets" / name)
