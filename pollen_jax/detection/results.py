"""What a detector gives a person in Python: detections that can draw and tabulate themselves."""

import io
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from pollen_jax.data.images.frames import ImageFiles
from pollen_jax.data.images.slides import Slide, WholeImage, open_slide, shrunk
from pollen_jax.detections import Detections
from pollen_jax.drawing import MAX_PICTURE_SIDE, with_boxes, with_counts
from pollen_jax.errors import needs_extra
from pollen_jax.structures import LabelledImage, Pixels

Source = Path | LabelledImage | Pixels
_EDGES = ("x1", "y1", "x2", "y2")


def slide_of(source: Source) -> Slide:
    if isinstance(source, Path):
        return open_slide(ImageFiles((source,)))
    if isinstance(source, LabelledImage):
        return WholeImage(source.picture.read(), source.microns_per_pixel)
    return WholeImage(source)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result(Detections):
    """The counted grains of one image."""

    source: Source  # A file is read again to draw it, so that many results take little memory.
    name: str

    def plot(self) -> Image.Image:
        """The image with its boxes, above its counts."""
        slide = slide_of(self.source)
        pixels = shrunk(slide, (0, 0, *slide.size), min(1, MAX_PICTURE_SIDE / max(slide.size)))
        shown = replace(self, boxes=self.boxes * pixels.shape[1] / slide.size[0])
        return with_counts(with_boxes(pixels, shown, self.taxa), self.counts(), self.taxa)

    def columns(self) -> dict[str, np.ndarray]:
        """A row for each grain, under the names of detections.csv, and then a plugin's extras."""
        return {
            "image": np.full(len(self), self.name, object),
            **dict(zip(_EDGES, self.boxes.T, strict=True)),
            "taxon": self.labels,
            "score": self.scores,
            "grain_probability": self.grain_probabilities,
            "likeliest": self.likeliest,
            "runner_up": self.runners_up,
            **{f"sigma_{e}": own for e, own in zip(_EDGES, self.box_sigmas.T, strict=True)},
            **{f"p_{t}": own for t, own in zip(self.taxa, self.probabilities.T, strict=True)},
            "strangeness": self.strangeness,
            **self.extras,
        }

    def to_pandas(self) -> Any:
        with needs_extra("pandas"):
            import pandas
        return pandas.DataFrame(self.columns())

    def __repr__(self) -> str:
        doubts = f", warnings={self.warnings}" if self.warnings else ""
        return f"Result({self.name!r}, counts={self.counts()}{doubts})"

    def _repr_jpeg_(self) -> bytes:
        """For a notebook."""
        self.plot().save(content := io.BytesIO(), "JPEG", quality=90)
        return content.getvalue()
