"""How many fields of a Roboflow export lie in several groups, and how many are joined wrongly."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np
from common import parser, table
from sets import labelled_set

from pollen_jax.data.splits.near_duplicates import near_duplicate_pairs, thumbnail
from pollen_jax.data.splits.relatives import families
from pollen_jax.structures import LabelledImage


def turned(images: Sequence[LabelledImage], most_zoom: float) -> Iterator[LabelledImage]:
    """Two copies of each, flipped at random and tilted by up to 15°, as Roboflow does."""
    rng = np.random.default_rng(0)
    for image in images:
        (width, height), pixels = image.size, image.picture.read()
        for copy in range(2):
            angle, zoom = 180 * copy + rng.uniform(-15, 15), rng.uniform(1, most_zoom)
            matrix = cv2.getRotationMatrix2D((width / 2, height / 2), angle, zoom)
            matrix = matrix @ [[-1, 0, width], [0, 1, 0], [0, 0, 1]] if rng.integers(2) else matrix
            boxes = []
            for box in image.boxes:
                moved = [matrix @ (x, y, 1) for x in box[0:3:2] for y in box[1:4:2]]
                x1, y1, x2, y2 = np.clip([np.min(moved, 0), np.max(moved, 0)], 0, image.size).flat
                if min(x2 - x1, y2 - y1) > 4:
                    boxes.append(box._replace(x1=x1, y1=y1, x2=x2, y2=y2))
            small = thumbnail(cv2.warpAffine(pixels, matrix, image.size))
            yield replace(
                image, digest=f"{image.digest}{copy}", thumbnail=small, boxes=tuple(boxes)
            )


def row(title: str, images: Sequence[LabelledImage], is_renamed: bool) -> tuple[object, ...]:
    fields = [image.name.partition(".rf.")[0] for image in images]
    shown = [replace(i, name=str(n)) for n, i in enumerate(images)] if is_renamed else images
    start, groups = time.monotonic(), defaultdict(set)
    numbers = families(shown, near_duplicate_pairs(shown))
    for field, number in zip(fields, numbers.tolist(), strict=True):
        groups[field].add(number)
    parted = sum(len(own) > 1 for own in groups.values())
    joined = sum(map(len, groups.values())) - len(set(numbers))
    return title, len(images), len(groups), parted, joined, round(time.monotonic() - start)


if __name__ == "__main__":
    maize = labelled_set(parser(__doc__, "maize").parse_args().maize)
    copies, plain = maize.part("train").images, maize.part("val").images + maize.part("test").images
    tilted = list(turned(plain, 1.2))
    cases = (
        ("Roboflow's copies: flipped, turned by 90°, cropped and recoloured", copies, False),
        ("the same, renamed", copies, True),
        ("copies that are tilted by up to 15°, and cropped by up to a fifth", tilted, False),
        ("the same, renamed", tilted, True),
    )
    header = ("maize", "images", "fields", "parted", "joined wrongly", "seconds")
    table(header, (row(*case) for case in cases))
