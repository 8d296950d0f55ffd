"""The share of each folder's images that draws a warning, with the scale given as 1."""

import csv
from collections.abc import Iterator
from pathlib import Path

from common import ours, parser, table, work_folder


def rows() -> Iterator[tuple[object, ...]]:
    for number, folder in enumerate(given.folders):
        out = work_folder(given) / f"warnings-{number}"
        # Without --scale, an unusual image size alone would draw a warning.
        done = ours("predict", given.run, folder, "--out", out, "--scale", 1, "--no-pictures")
        images = list(csv.DictReader((out / "images.csv").read_text("utf-8").splitlines()))
        warned = sum(bool(image["warning"]) for image in images) / len(images)
        yield folder, len(images), warned, len(images) / done.seconds


if __name__ == "__main__":
    options = parser(__doc__, "run")
    options.add_argument("folders", type=Path, nargs="+")
    given = options.parse_args()
    table(("folder", "images", "share with a warning", "images a second"), rows())
