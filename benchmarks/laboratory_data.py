"""grains23 as laboratories would have it: with near-duplicates, in other formats, and as frames."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import ours, parser, table, work_folder
from PIL import Image, ImageChops, ImageFilter

from pollen_jax.config import load_config
from pollen_jax.data.opening import open_data
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.data.splits.near_duplicates import near_duplicate_pairs
from pollen_jax.files import write_csv
from pollen_jax.structures import SPLITS, LabelledSet

FRAME = (2592, 1944)  # five megapixels
GRAIN_PIXELS = 40


def read(path: Path, split: bool = False) -> LabelledSet:
    with open_data(path, DataOptions(), Problems(), split=split) as data:
        return data


def near_duplicates(data: LabelledSet, folder: Path) -> Iterator[tuple[str, object]]:
    rng, rows, names = np.random.default_rng(0), [], []
    (folder / "images").mkdir(parents=True)
    for image in data.part("test").images:
        original, shift = Image.open(io.BytesIO(image.picture.encoded())), rng.integers(-6, 7, 2)
        copy = ImageChops.offset(original, *shift.tolist()).filter(
            ImageFilter.GaussianBlur(rng.uniform(1, 4))
        )
        names.append([f"{rng.integers(1 << 40):x}.jpg" for _ in range(2)])
        for name, picture, moved in zip(
            names[-1], (original, copy), (0 * shift, shift), strict=True
        ):
            picture.save(folder / "images" / name, quality=int(rng.integers(60, 95)))
            boxes = [(*np.add(box[:4], np.tile(moved, 2)), box.taxon) for box in image.boxes]
            rows += [(name, *box) for box in boxes or [("",) * 5]]
    write_csv(folder / "bboxes.csv", rows)
    splits = {image.name: image.split for image in read(folder, split=True).images}
    yield f"pairs parted, of {len(names)}", sum(splits[a] != splits[b] for a, b in names)
    yield "test share", list(splits.values()).count("test") / len(splits)
    yield (
        f"unlike slides taken for near-duplicates, among {len(data.images)}",
        len(near_duplicate_pairs(data.images)),
    )


def formats(source: Path, folder: Path) -> Iterator[tuple[str, object]]:
    def prepared(path: Path) -> list[object]:
        ours("prepare", path, "--out", folder / "prepared")
        return [
            (i.name, i.split, [box[:6] for box in i.boxes])
            for i in read(folder / "prepared").images
        ]

    expected = prepared(source)
    for name in ("coco", "voc", "yolo"):
        ours("convert", source, "--to", name, "--out", folder / name)
        yield f"as {name}: the same prepared boxes and splits", prepared(folder / name) == expected


def frames(data: LabelledSet, folder: Path) -> Iterator[tuple[str, object]]:
    """A dozen slides at a time, shrunk and scattered over an otherwise empty frame."""
    rng = np.random.default_rng(0)
    scale = GRAIN_PIXELS / np.median(np.concatenate(list(data.grain_sizes().values())))
    side = round(416 * scale)
    places = [
        (x, y) for x in range(0, FRAME[0] - side, side) for y in range(0, FRAME[1] - side, side)
    ]
    (folder / "images").mkdir(parents=True)
    for split in SPLITS:
        images, rows = data.part(split).images, []
        for start in range(0, len(images), 12):
            name, frame = f"{split}{start}.jpg", Image.new("RGB", FRAME, (205, 205, 200))
            for image, place in zip(
                images[start : start + 12], rng.permutation(places), strict=False
            ):
                frame.paste(
                    Image.fromarray(image.picture.read()).resize((side, side)), tuple(place)
                )
                moved = [
                    (np.multiply(box[:4], side / 416) + np.tile(place, 2), box.taxon)
                    for box in image.boxes
                ]
                rows += [(name, *edges.round(1), taxon) for edges, taxon in moved]
            frame.save(folder / "images" / name, quality=92)
        write_csv(folder / f"bboxes_{split}.csv", rows)
    run = folder.with_name("frames-run")
    ours("train", "quick", "--data", folder, "--out", run, f"train.steps={given.steps}")
    test = ours("evaluate", run, "--data", folder, "--json").json()
    yield f"5-megapixel frames, {given.steps} steps: test mAP50", test["map50"]


if __name__ == "__main__":
    options = parser(__doc__, "grains23")
    options.add_argument("--steps", type=int, default=load_config("quick").train.steps)
    given = options.parse_args()
    work, whole = work_folder(given), read(given.grains23)
    checks = (
        near_duplicates(whole, work / "copies"),
        formats(given.grains23, work),
        frames(whole, work / "frames"),
    )
    table(("check", "result"), (row for check in checks for row in check))
