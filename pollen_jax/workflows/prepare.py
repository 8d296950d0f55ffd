"""The `prepare` command."""

import contextlib
import io
import tempfile
from pathlib import Path

import tensorflow_datasets as tfds

from pollen_jax.data.builders import LabelledImages, Pollen20ldet
from pollen_jax.data.labels.origin import NOTE, write_origin
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.data.splits.given import write_split_table
from pollen_jax.data.taxa import LATIN_NAMES, with_subset
from pollen_jax.data.tfds.records import require_array_record
from pollen_jax.files import output_folder
from pollen_jax.structures import LabelledSet
from pollen_jax.workflows.any_data import open_any

_OUTPUTS = (LabelledImages.name, Pollen20ldet.name, "splits.csv", NOTE)


def prepare(source: Path, out: Path, options: DataOptions) -> LabelledSet:
    """Write `source` as a TFDS data set, in place of any that `out` holds."""
    require_array_record()
    problems = Problems()
    with (
        output_folder(out, _OUTPUTS) as draft,
        open_any(source, options, problems, split=True) as data,
    ):
        problems.settle()
        if set(data.taxa) == set(LATIN_NAMES):
            data = with_subset(data, "pollen20l")
        write_records(data, draft)
        write_split_table(data, draft / "splits.csv")
        write_origin(data.labels_from, draft)
    return data


def write_records(data: LabelledSet, folder: Path) -> Path:
    """Returns the folder that `read_prepared` takes."""
    subset = data.relabelling.subset
    builder = (
        Pollen20ldet(data=data, data_dir=folder, config=subset)
        if subset
        else LabelledImages(data=data, data_dir=folder)
    )
    tfds.disable_progress_bar()
    # TFDS announces downloads on standard output, and makes a folder for them; there are none.
    with contextlib.redirect_stdout(io.StringIO()), tempfile.TemporaryDirectory() as downloads:
        builder.download_and_prepare(download_dir=downloads)
    return Path(builder.data_dir)
