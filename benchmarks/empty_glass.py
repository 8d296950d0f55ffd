"""The contrast of real grains, and the time of `find` on a whole slide that is mostly empty."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import tifffile
from common import ours, parser, table, work_folder
from sets import labelled_set

from pollen_jax.counting.predictions import Predictions
from pollen_jax.data.images.contrast import contrast
from pollen_jax.data.images.slides import WholeImage, shrunk
from pollen_jax.detection.general_finder import WORKING_DIAMETER
from pollen_jax.structures import LabelledSet, Pixels

SIDE = 416  # of grains23's slides
WHOLE, COVERED = 97, 31  # tiles a side, so a tenth of the area is covered


def faintest(folder: Path) -> tuple[str, int, float]:
    data, values = labelled_set(folder), []
    scale = WORKING_DIAMETER / data.median_grain_size()
    for image in data.images:
        slide = WholeImage(image.picture.read())
        windows = (tuple(map(int, box[:4])) for box in image.grains)
        values += [contrast(shrunk(slide, window, scale)) for window in windows]
    return folder.name, len(values), min(values)


def tiles(fields: Sequence[Pixels], count: int) -> Iterator[Pixels]:
    """Fields in a square in the middle, and around it glass with a camera's noise."""
    rng, start = np.random.default_rng(0), (count - COVERED) // 2
    glass = rng.normal(225, 2, (16, SIDE, SIDE, 3)).round().astype(np.uint8)
    for row, column in np.ndindex(count, count):
        y, x = row - start, column - start
        is_covered = 0 <= x < COVERED and 0 <= y < COVERED
        yield fields[(y * COVERED + x) % len(fields)] if is_covered else glass[rng.integers(16)]


def timings(data: LabelledSet, work: Path) -> Iterator[tuple[object, ...]]:
    fields = [image.picture.read() for image in data.images]
    for count in (COVERED, WHOLE):
        side, path, out = count * SIDE, work / f"{count}.tif", work / f"found-{count}"
        layout = {"shape": (side, side, 3), "dtype": "uint8", "tile": (SIDE, SIDE)}
        tifffile.imwrite(path, tiles(fields, count), compression="jpeg", **layout)
        done = ours("find", path, "--out", out, "--diameter", round(data.median_grain_size()))
        grains = Predictions.read(out).images[0].grains
        yield side, f"{(COVERED / count) ** 2:.0%}", grains, round(done.seconds), done.peak_gb


if __name__ == "__main__":
    options = parser(__doc__, "grains23")
    options.add_argument("sets", nargs="*", type=Path, help="further labelled sets")
    given = options.parse_args()
    table(("set", "grains", "least contrast"), map(faintest, [given.grains23, *given.sets]))
    test = labelled_set(given.grains23).part("test")
    header = ("pixels a side", "covered", "grains found", "seconds", "peak GB")
    table(header, timings(test, work_folder(given)))
