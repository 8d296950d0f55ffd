"""What every command does with its DATA: unpack, read, check, relabel and split."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from pollen_jax.data.archives import unpack
from pollen_jax.data.checks import check_taxa, checked, with_thumbnails
from pollen_jax.data.images.names import ImageIndex
from pollen_jax.data.images.suffixes import is_image
from pollen_jax.data.labels.reader import read_labels
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.data.splits.assignment import assign_splits
from pollen_jax.data.splits.given import read_split_table
from pollen_jax.data.taxa import read_taxon_table, with_subset, with_table
from pollen_jax.errors import InputError
from pollen_jax.listing import input_files
from pollen_jax.structures import Grouping, LabelledSet

Data = Path | LabelledSet
_BY_SLIDE = Grouping()
# Gives boxes to a folder for each taxon. That takes a network, which this layer cannot load.
Proposer = Callable[[LabelledSet, DataOptions, Problems], LabelledSet]
# Gives the splits that images had in earlier runs, by their names.
Recall = Callable[[LabelledSet], dict[str, str]]


@contextlib.contextmanager
def open_data(
    source: Data,
    options: DataOptions,
    problems: Problems,
    *,
    split: bool = False,
    propose: Proposer | None = None,
    recall: Recall | None = None,
    grouping: Grouping = _BY_SLIDE,
) -> Iterator[LabelledSet]:
    """The checked set, whose pictures stay readable until the block ends.

    With `split`, every image gets one. The caller decides what to do about `problems`.
    `grouping` is an earlier run's, which applies wherever it can.
    """
    with contextlib.ExitStack() as stack:
        if isinstance(source, LabelledSet):
            if options.grouping or options.stack_pattern:
                raise InputError("This set is loaded already. Group and stack in `load_data`.")
            name, data = "The data", checked(source, problems)
        else:
            name = str(source)
            data = _read(_unpacked(source, stack), options, problems, options.grouping or grouping)
        if data.labels_from == "folders" and not problems.errors:
            if not propose:
                raise InputError(f"{name} holds no label file.")
            data = propose(data, options, problems)

        if options.taxa:
            if data.relabelling.table:
                raise InputError(
                    f"{name} was prepared with a taxon table. Prepare the source anew."
                )
            table = read_taxon_table(options.taxa, data.taxa, options.encoding, problems)
            data = with_table(data, table)
        if options.splits:
            find = ImageIndex(image.name for image in data.images).find
            given = read_split_table(options.splits, find, options.encoding, problems)
            data = replace(
                data, images=tuple(replace(i, split=given.get(i.name)) for i in data.images)
            )
        if split:
            yield split_and_check(data, options, problems, recall)
        else:
            yield with_subset(data, options.subset) if options.subset else data


def split_and_check(
    data: LabelledSet, options: DataOptions, problems: Problems, recall: Recall | None = None
) -> LabelledSet:
    """Make a set ready to train on."""
    if not data.images:
        return data
    # The whole set is split before a subset is taken, so that all subsets share one split.
    data = assign_splits(data, options, problems, recall(data) if recall else {})
    if options.subset:
        data = with_subset(data, options.subset)
    if not problems.errors:
        check_taxa(data, problems)
    return data


def _unpacked(path: Path, stack: contextlib.ExitStack) -> Path:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder.")
    if path.suffix.lower() != ".zip" or not path.is_file():
        return path
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory())) / path.name
    folder.mkdir()
    unpack(path, folder)
    return folder


def _read(path: Path, options: DataOptions, problems: Problems, grouping: Grouping) -> LabelledSet:
    files = input_files(path) if path.is_dir() else []
    prepared = [file.parent for file in files if file.name == "dataset_info.json"]
    if not prepared or any(map(is_image, files)):
        data = checked(read_labels(path, options, problems, grouping), problems)
        if not data.images and not problems.errors:
            problems.refuse(f"The labels in {path} name no image.")
        return data

    from pollen_jax.data.tfds.records import (
        read_prepared,
    )  # TFDS is slow to load, and not everywhere

    if options.grouping or options.stack_pattern:
        raise InputError(f"{path} is prepared already. Group and stack when preparing the source.")
    prepared = [folder for folder in prepared if folder.parent.name == options.subset] or prepared
    if len(prepared) > 1:
        raise InputError(
            f"{path} holds several prepared sets. Name one: {', '.join(map(str, prepared))}."
        )
    data = read_prepared(prepared[0])
    return checked(data, problems) if options.asks_for_new_split else with_thumbnails(data)
