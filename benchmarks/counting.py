"""Counts of grains23's test slides: apart, joined, as stacks, as a whole slide, in ONNX."""

import csv
import itertools
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import tifffile
from common import Finished, ours, parser, table, work_folder
from PIL import Image

SIDE = 416


def counted(name: str, *arguments: object) -> tuple[dict[str, Counter[str]], Finished]:
    finished = ours(
        "predict", given.run, *arguments, "--out", work / name, "--scale", 1, "--no-pictures"
    )
    counts: dict[str, Counter[str]] = {}
    for row in csv.DictReader((work / name / "counts.csv").read_text().splitlines()):
        counts.setdefault(row["image"], Counter())[row["taxon"]] = int(row["count"])
    return counts, finished


def error(counts: dict[str, Counter[str]]) -> float:
    totals = sum(counts.values(), Counter())
    return sum(abs(totals[taxon] - count) for taxon, count in truth.items()) / truth.total()


def rows(paths: list[Path]) -> Iterator[tuple[str, object]]:
    slides = [np.asarray(Image.open(path)) for path in paths]
    apart, _ = counted("apart", *paths)
    yield f"count error, {len(paths)} slides", error(apart)
    Image.fromarray(np.vstack([np.hstack(slides[n : n + 15]) for n in range(0, 150, 15)])).save(
        work / "joined.png"
    )
    yield "count error, joined into one image", error(counted("joined", work / "joined.png")[0])

    (work / "stacks").mkdir()
    for path, pixels in zip(paths[:40], slides, strict=False):
        planes = [cv2.GaussianBlur(pixels, (0, 0), blur) for blur in (4, 2, 0.01, 2, 4)]
        tifffile.imwrite(work / "stacks" / f"{path.name}.tif", np.stack(planes), photometric="rgb")
    stacks, _ = counted("stacked", work / "stacks")
    off = [
        abs(own.total() - apart[name.removesuffix(".tif")].total()) for name, own in stacks.items()
    ]
    yield "40 stacks of five planes: most grains off the sharp plane's count", max(off)

    for side in (6325, 20_000):
        tiles = itertools.islice(itertools.cycle(slides), (-(-side // SIDE)) ** 2)
        layout = {
            "shape": (side, side, 3),
            "dtype": "uint8",
            "tile": (SIDE, SIDE),
            "compression": "jpeg",
        }
        tifffile.imwrite(path := work / f"slide-{side}.tif", tiles, **layout)
        _, finished = counted(f"slide-{side}", path)
        yield (
            f"a tiled TIFF of {side:,} pixels a side",
            f"{finished.seconds:.0f} s, {finished.peak_gb:.2f} GB",
        )
    exported = ours("export", given.run, "--out", work / "model.onnx", "--check", *paths[:20])
    yield "ONNX Runtime on 20 slides", exported.output.partition(". ")[2].strip()


if __name__ == "__main__":
    given = parser(__doc__, "run", "grains23").parse_args()
    work = work_folder(given)
    labels = list(csv.reader((given.grains23 / "bboxes_test.csv").read_text().splitlines()))
    truth = Counter(row[5] for row in labels if row[5])
    table(("check", "result"), rows(sorted({given.grains23 / "images" / row[0] for row in labels})))
