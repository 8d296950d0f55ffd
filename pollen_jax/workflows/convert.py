"""The `convert` command."""

from pathlib import Path

from pollen_jax.data.labels.origin import NOTE
from pollen_jax.data.labels.trainers import ROBOFLOW_FOLDERS, TRAINERS
from pollen_jax.data.labels.writer import write_set
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.data.splits.given import SLIDES
from pollen_jax.files import output_folder
from pollen_jax.structures import LabelledSet
from pollen_jax.workflows.any_data import open_any

_OUTPUTS = (
    *("images", "JPEGImages", "labels", "Annotations", "ImageSets", "annotations.json"),
    *("bboxes.csv", "class_map.csv", "splits.csv", "data.yaml", "train.txt", "val.txt", "test.txt"),
    *(NOTE, SLIDES),
)


def convert(source: Path, to: str, out: Path, options: DataOptions) -> LabelledSet:
    """Write the checked labels in another format, with a copy of the images."""
    problems = Problems()
    split = options.asks_for_new_split or to in TRAINERS
    outputs = (*_OUTPUTS, *(ROBOFLOW_FOLDERS.values() if to == "rfdetr" else ()))
    with (
        output_folder(out, outputs, source) as draft,
        open_any(source, options, problems, split=split) as data,
    ):
        problems.settle()
        return TRAINERS[to](data, draft) if to in TRAINERS else write_set(data, to, draft)
