"""Images that have no label file, and are named by the folder that they lie in."""

from pathlib import Path, PurePosixPath

from pollen_jax.data.images.names import split_named_in
from pollen_jax.data.labels.source import Entry, Format, Labels, Source
from pollen_jax.errors import some_of
from pollen_jax.structures import Box

# What labelling tools call their folders. With these, the label files have been left behind.
NO_TAXA = frozenset(("images", "image", "img", "imgs", "jpegimages", "labels", "annotations"))
LABEL_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".json", ".xml", ".txt")


def taxa_of_fields(source: Source) -> dict[str, str]:
    """For each field of view that lies in a taxon's folder, that folder's name."""
    paths = {
        field: [
            part
            for part in PurePosixPath(field).parent.parts
            if not split_named_in(part) and part.casefold() not in NO_TAXA
        ]
        for field in source.fields
    }
    paths = {field: parts for field, parts in paths.items() if parts}
    # A zip, or its unpacked copy, wraps the taxa in a folder of its own.
    while len({parts[0] for parts in paths.values()}) == 1 and min(map(len, paths.values())) > 1:
        paths = {field: parts[1:] for field, parts in paths.items()}
    return {field: parts[0] for field, parts in paths.items()}


def _read(source: Source, _: list[Path]) -> Labels:
    """Each image gets one box around all of it, until `data.opening` has its grains proposed."""
    labels = Labels()
    for field, taxon in taxa_of_fields(source).items():
        with source.collecting():
            files = source.fields[field]
            box = Box(0, 0, *files.size(), taxon, origin=field)
            labels.entries.append(Entry(field, files.paths[0], [box]))
    unread = [source.name(path) for path in source.with_suffix(*LABEL_SUFFIXES)]
    if unread := [name for name in unread if name != "splits.csv"]:
        source.problems.warn(f"No labels are read from {some_of(unread, 3)}.")
    return labels


TAXON_FOLDERS = Format(label_files=lambda source: [], read=_read)
