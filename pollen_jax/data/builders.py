"""The TFDS builders: one for POLLEN20L-det, and one for any labelled set.

tfds build --imports pollen_jax.data.builders pollen20ldet --manual_dir FOLDER
"""

import contextlib
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from pollen_jax.console import tracked
from pollen_jax.data.fingerprint import fingerprint
from pollen_jax.data.opening import open_data
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.data.taxa import LATIN_NAMES, SUBSETS
from pollen_jax.data.tfds.records import FORMAT, UNLEARNT_ROLES
from pollen_jax.errors import InputError
from pollen_jax.structures import SPLITS, Box, LabelledImage, LabelledSet
from pollen_jax.threads import in_threads


class LabelledImages(tfds.core.GeneratorBasedBuilder):
    """Microscope images with a box and a taxon for each grain."""

    VERSION = tfds.core.Version(f"{FORMAT}.0.0")

    def __init__(self, *, data: LabelledSet | None = None, **kwargs: Any) -> None:
        """`data` is a checked set in which every image has a split."""
        self._data = data
        # The only format that can be read without TensorFlow.
        super().__init__(**{**kwargs, "file_format": "array_record"})

    def _taxa(self) -> tuple[str, ...]:
        return self._data.taxa if self._data else ()

    def _info(self) -> tfds.core.DatasetInfo:
        features = tfds.features
        unlearnt = {
            "bbox": features.BBoxFeature(),
            "class": features.Text(),
            "role": features.ClassLabel(names=list(UNLEARNT_ROLES)),
        }
        grains = {
            "bbox": features.BBoxFeature(),
            "label": features.ClassLabel(names=list(self._taxa())),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            description=type(self).__doc__,
            features=features.FeaturesDict(
                {
                    "image": features.Image(shape=(None, None, 3)),
                    "image/filename": features.Text(),
                    "image/digest": features.Text(),
                    "image/width": np.int64,
                    "image/height": np.int64,
                    "objects": features.Sequence(grains),
                    "ignored": features.Sequence(unlearnt),
                }
            ),
            metadata=tfds.core.MetadataDict(),
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Iterator[Any]]:
        data = self._data
        assert data is not None
        self.info.metadata.update(
            format=FORMAT,
            fingerprint=fingerprint(data),
            taxa=list(data.taxa),
            latin_names={
                taxon: LATIN_NAMES[taxon] for taxon in data.taxa if data.relabelling.subset
            },
            relabelling=asdict(data.relabelling),
            labels_from=data.labels_from,
            grouping=asdict(data.grouping),
            slides={image.name: image.group for image in data.images if image.group},
            microns_per_pixel={
                i.name: i.microns_per_pixel for i in data.images if i.microns_per_pixel
            },
        )
        return {s: self._generate_examples(data.part(s)) for s in SPLITS if data.part(s).images}

    def _generate_examples(self, data: LabelledSet) -> Iterator[tuple[str, dict[str, Any]]]:
        labels = {taxon: label for label, taxon in enumerate(data.taxa)}
        records = in_threads(lambda image: (image.name, _record(image, labels)), data.images)
        yield from tracked(records, len(data.images), f"Writing {data.images[0].split}")


class Pollen20ldet(LabelledImages):
    """POLLEN20L-det, by Khanzhina et al.: light-microscope images of the pollen of 20 taxa."""

    MANUAL_DOWNLOAD_INSTRUCTIONS = """
    Download the zip from https://www.kaggle.com/nataliakhanzhina/pollen20ldet, and put it in
    `manual_dir`, packed or unpacked.
    """
    BUILDER_CONFIGS = [  # noqa: RUF012
        tfds.core.BuilderConfig(name=name, description=", ".join(LATIN_NAMES[t] for t in taxa))
        for name, taxa in SUBSETS.items()
    ]

    def _taxa(self) -> tuple[str, ...]:
        return SUBSETS[self.builder_config.name]

    def download_and_prepare(self, *, download_config: Any = None, **kwargs: Any) -> None:
        """Where TFDS would reuse whatever it built before, build anew if the source has changed."""
        config = download_config or tfds.download.DownloadConfig()
        manual = Path(
            config.manual_dir or Path(self.data_dir_root, "downloads", "manual")
        ).expanduser()
        with contextlib.ExitStack() as stack:
            if self._data is None and (config.manual_dir or not self.is_prepared()):
                problems, options = Problems(), DataOptions(subset=self.builder_config.name)
                self._data = stack.enter_context(
                    open_data(_source(manual), options, problems, split=True)
                )
                stack.callback(setattr, self, "_data", None)
                problems.settle()
                if self.is_prepared() and self.info.metadata["fingerprint"] != fingerprint(
                    self._data
                ):
                    config = config.replace(download_mode=tfds.GenerateMode.REUSE_CACHE_IF_EXISTS)
            super().download_and_prepare(download_config=config, **kwargs)


def _source(manual: Path) -> Path:
    """The unpacked data if it is there, or else the one zip."""
    zips = sorted(manual.glob("*.zip"))
    if not zips or any(manual.rglob("bboxes*.csv")):
        return manual
    if len(zips) > 1:
        raise InputError(f"{manual} holds several zips. Give --manual_dir the right one's path.")
    return zips[0]


def _record(image: LabelledImage, labels: dict[str, int]) -> dict[str, Any]:
    width, height = image.size

    def bbox(box: Box) -> Any:
        return tfds.features.BBox(box.y1 / height, box.x1 / width, box.y2 / height, box.x2 / width)

    return {
        "image": image.picture.encoded(),
        "image/filename": image.name,
        "image/digest": image.digest,
        "image/width": width,
        "image/height": height,
        "objects": [{"bbox": bbox(box), "label": labels[box.taxon]} for box in image.grains],
        "ignored": [
            {"bbox": bbox(box), "class": box.taxon, "role": box.role}
            for box in image.boxes
            if box.role != "grain"
        ],
    }
