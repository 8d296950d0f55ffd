"""Time and memory of `prepare`, for a set and for one ten times as large."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import ours, parser, table, work_folder
from PIL import Image

from pollen_jax.data.images.drawn import draw_slide
from pollen_jax.files import write_csv

HALF = 208  # images are 416 pixels a side, as POLLEN20L-det's are


def write_set(folder: Path, count: int) -> None:
    """Each image is four small drawn slides, since drawing is slower than preparing."""
    rng, rows = np.random.default_rng(0), []
    quarters = [draw_slide(rng, 1, (HALF, HALF)) for _ in range(1500)]
    (folder / "images").mkdir(parents=True)
    for number in range(count):
        image = Image.new("RGB", (2 * HALF, 2 * HALF))
        for x, y in ((0, 0), (HALF, 0), (0, HALF), (HALF, HALF)):
            pixels, boxes = quarters[rng.integers(len(quarters))]
            image.paste(Image.fromarray(pixels), (x, y))
            rows += [(f"{number}.jpg", *np.add(box[:4], (x, y, x, y)), box.taxon) for box in boxes]
        image.save(folder / "images" / f"{number}.jpg", quality=90)
    write_csv(folder / "bboxes.csv", rows)


def rows(work: Path) -> Iterator[tuple[object, ...]]:
    for count in (2_400, 24_000):
        source, prepared = work / f"source-{count}", work / f"prepared-{count}"
        write_set(source, count)
        made = ours("prepare", source, "--out", prepared)
        yield count, round(made.seconds, 1), made.peak_gb


if __name__ == "__main__":
    table(("images", "seconds", "peak GB"), rows(work_folder(parser(__doc__).parse_args())))
