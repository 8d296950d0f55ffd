"""Writing a labelled set in any format, with a copy of its images."""

import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path, PurePosixPath

from pollen_jax.console import log, tracked
from pollen_jax.data.images.frames import ImageFiles
from pollen_jax.data.images.tiffs import write_tiff
from pollen_jax.data.labels import FORMATS
from pollen_jax.data.labels.origin import write_origin
from pollen_jax.data.labels.unlearnt import IGNORE_CLASS
from pollen_jax.data.splits.given import write_slide_table, write_split_table
from pollen_jax.errors import InputError, some_of
from pollen_jax.structures import Box, LabelledImage, LabelledSet


def write_set(data: LabelledSet, to: str, folder: Path) -> LabelledSet:
    format_ = FORMATS[to]
    assert format_.write is not None
    if to in ("voc", "yolo", "geojson"):
        stems = Counter(PurePosixPath(image.name).with_suffix("") for image in data.images)
        if shared := [str(stem) for stem, count in stems.items() if count > 1]:
            raise InputError(
                f"Several images are called {some_of(shared)} but for their endings, and {to} "
                "would give them one label file. Rename them, or convert to csv or coco."
            )
    images = tracked(data.images, len(data.images), "Copying images")
    data = replace(data, images=tuple(_copied(i, folder / format_.image_folder) for i in images))
    data = with_storable_roles(data, to)
    format_.write(data, folder)
    write_origin(data.labels_from, folder)
    write_slide_table(data, folder)
    if data.is_split:
        write_split_table(data, folder / "splits.csv")
    return data


def _copied(image: LabelledImage, folder: Path) -> LabelledImage:
    """A file is copied as it is, unlike a stack of files or a record."""
    name = PurePosixPath(image.name)
    if name.is_absolute() or ".." in name.parts:
        raise InputError(f"The image name '{name}' points outside the data set.")
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(image.picture, ImageFiles) and _is_whole_file(image.picture):
        shutil.copyfile(image.picture.paths[0], folder / name)
        return image
    return as_plain_file(image, folder)


def as_plain_file(image: LabelledImage, folder: Path) -> LabelledImage:
    """In which any program sees the pixels that we do."""
    name = PurePosixPath(image.name)
    if microns := image.microns_per_pixel:  # Of the plain formats, only TIFF states them.
        name = (
            name if name.suffix.lower() in (".tif", ".tiff") else name.with_name(f"{name.name}.tif")
        )
        write_tiff(image.picture.read(), microns, folder / name)
        return replace(image, name=str(name))
    content = image.picture.encoded()
    if content.startswith(b"\x89PNG") and name.suffix.lower() != ".png":
        name = name.with_name(f"{name.name}.png")
    (folder / name).write_bytes(content)
    return replace(image, name=str(name))


def _is_whole_file(files: ImageFiles) -> bool:
    return files == ImageFiles(files.paths[:1]) and files.paths[0].suffix != ".mrxs"


def with_storable_roles(data: LabelledSet, to: str) -> LabelledSet:
    roles = FORMATS[to].roles

    def stored(box: Box) -> Box:
        """Any format can store an ignored box, by its class."""
        return box if box.role in roles else box._replace(taxon=IGNORE_CLASS, role="ignored")

    changes = Counter(b.role for i in data.images for b in i.boxes if b.role not in roles)
    for role, count in changes.items():
        log.warning(
            f"{to} cannot mark a box as {role}: {count} such boxes get a class that pollen-jax "
            "ignores. Other programs may take that for a taxon."
        )
    images = tuple(replace(i, boxes=tuple(map(stored, i.boxes))) for i in data.images)
    taxa = dict.fromkeys([*data.taxa, *(box.taxon for image in images for box in image.boxes)])
    return replace(data, images=images, taxa=tuple(taxa))
