"""The `convert` command."""

from pathlib import Path

from pollen_jax.data.labels.origin import NOTE
from pollen_jax.data.labels.writer import write_set
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.files import output_folder
from pollen_jax.structures import LabelledSet
from pollen_jax.workflows.any_data import open_any

_OUTPUTS = (
    *("images", "JPEGImages", "labels", "Annotations", "ImageSets", "annotations.json"),
    *("bboxes.csv", "class_map.csv", "splits.csv", "data.yaml", "train.txt", "val.txt", "test.txt"),
    NOTE,
)


def convert(source: Path, to: str, out: Path, options: DataOptions) -> LabelledSet:
    """Write the checked labels in another format, with a copy of the images."""
    problems = Problems()
    split = options.asks_for_new_split
    with (
        output_folder(out, _OUTPUTS, source) as draft,
        open_any(source, options, problems, split=split) as data,
    ):
        problems.settle()
        return write_set(data, to, draft)
