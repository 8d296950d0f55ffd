"""The thumbnails that a run keeps of its images, by which it knows their near-duplicates."""

import base64
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from pydantic import BaseModel, ValidationError

from pollen_jax.errors import InputError
from pollen_jax.files import read_text, write_text
from pollen_jax.structures import Box, LabelledImage, Pixels

THUMBNAILS = "thumbnails.jsonl"


class Thumbnail(BaseModel):
    """It is also the `Picture` of the image that it stands in for."""

    pixels: str  # the image's digest
    size: tuple[int, int]
    boxes: list[tuple[float, float, float, float, str]]
    jpeg: str  # in base64
    microns_per_pixel: None = None

    @classmethod
    def of(cls, image: LabelledImage) -> Self:
        assert image.thumbnail is not None
        jpeg = cv2.imencode(".jpg", image.thumbnail, (cv2.IMWRITE_JPEG_QUALITY, 92))[1].tobytes()
        boxes = [box[:5] for box in image.boxes]
        return cls(
            pixels=image.digest, size=image.size, boxes=boxes, jpeg=base64.b64encode(jpeg).decode()
        )

    def encoded(self) -> bytes:
        return base64.b64decode(self.jpeg)

    def read(self) -> Pixels:
        return np.asarray(cv2.imdecode(np.frombuffer(self.encoded(), np.uint8), cv2.IMREAD_COLOR))

    def as_image(self, name: str, group: str) -> LabelledImage:
        boxes = tuple(Box(*box) for box in self.boxes)
        return LabelledImage(
            name, self, boxes, None, self.size, self.pixels, self.read()[..., 0], group
        )


def read_thumbnails(run: Path) -> dict[str, Thumbnail]:
    """By digest. A run before format 5 has none."""
    lines = read_text(file).split("\n")[:-1] if (file := run / THUMBNAILS).exists() else []
    try:
        return {each.pixels: each for each in map(Thumbnail.model_validate_json, lines)}
    except ValidationError as error:
        raise InputError(f"{file} is damaged. Copy the run again.") from error


def write_thumbnails(thumbnails: Iterable[Thumbnail], run: Path) -> None:
    lines = (each.model_dump_json(exclude_none=True) + "\n" for each in thumbnails)
    write_text(run / THUMBNAILS, "".join(lines))
