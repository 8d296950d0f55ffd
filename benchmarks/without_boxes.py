"""Train `quick` on a labelled set with its boxes taken away, and score it against them.

`fields` sorts whole images into a folder for each taxon, so each must hold only one. `pictures`
cuts each grain out into its taxon's folder.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from common import ours, parser, table, work_folder
from PIL import Image
from sets import labelled_set, write_pictures

from pollen_jax.data.images.frames import ImageFiles
from pollen_jax.data.labels.writer import write_set
from pollen_jax.structures import LabelledImage, LabelledSet, corners

RIM = 0.06  # of a grain's width, over which it fades into its new background


def write_fields(part: LabelledSet, folder: Path) -> None:
    for number, image in enumerate(part.images):
        path = folder / image.grains[0].taxon / f"{number}{Path(image.name).suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(image.picture.encoded())


def grain_mask(image: LabelledImage, growth: float) -> np.ndarray:
    """[H, W] 1 within the ellipses that fill its boxes."""
    mask = np.zeros(image.size[::-1], np.uint8)
    for x1, y1, x2, y2 in corners(image.boxes).tolist():
        size = ((x2 - x1) * growth, (y2 - y1) * growth)
        cv2.ellipse(mask, (((x1 + x2) / 2, (y1 + y2) / 2), size, 0), 1, cv2.FILLED)
    return mask


def moved(image: LabelledImage, host: LabelledImage, diameter: float) -> np.ndarray:
    """The grains of `image`, as they are and where they are, on the emptied field of `host`."""
    pixels, field = image.picture.read(), cv2.resize(host.picture.read(), image.size)
    holes = cv2.resize(grain_mask(host, 1.3), image.size)
    small = [cv2.resize(array, None, fx=1 / 8, fy=1 / 8) for array in (field, holes)]
    filling = cv2.resize(cv2.inpaint(*small, 3, cv2.INPAINT_TELEA), image.size)
    field = np.where(holes[..., None], filling, field)
    own = grain_mask(image, 1 + 2 * RIM).astype(np.float32)
    own = cv2.GaussianBlur(own, (0, 0), RIM * diameter / 3)[..., None]
    return (own * pixels + (1 - own) * field).round().astype(np.uint8)


def write_moved(part: LabelledSet, folder: Path, to_own_taxon: bool) -> None:
    """Moving leaves marks of its own. Grains that are moved within their taxon show their cost."""
    rng, images = np.random.default_rng(0), []
    for number, image in enumerate(part.images):
        taxon, fields = image.grains[0].taxon, data.part("train").images
        hosts = [i for i in fields if (i.grains[0].taxon == taxon) == to_own_taxon]
        path = work / f"{folder.name}-{number}.png"
        pixels = moved(image, hosts[rng.integers(len(hosts))], part.median_grain_size())
        Image.fromarray(pixels).save(path, compress_level=1)
        images.append(replace(image, name=path.name, picture=ImageFiles((path,))))
    write_set(replace(part, images=tuple(images)), "coco", folder)


def rows() -> Iterator[tuple[object, ...]]:
    scored = {"the labelled images": given.data}
    if given.kind == "pictures":
        for split in dict.fromkeys(("train", "val", given.split)):
            write_pictures(data.part(split).images, work / "folders" / split)
        scored["pictures of their grains"] = work / "folders"
    else:
        write_fields(data.part("train"), work / "folders")
        # Alone, or the fields on which the run validated would be scored with them.
        scored["the labelled images"] = work / "labelled"
        write_set(data.part(given.split), "coco", work / "labelled")
        for name, is_own in (("own", True), ("another", False)):
            if not (work / name).exists():
                write_moved(data.part(given.split), work / name, is_own)
            scored[f"their grains on a background of {name} taxon"] = work / name
    run = work / "run"
    trained = ours("train", "quick", "--data", work / "folders", "--out", run, *given.overrides)
    for name, source in scored.items():
        scores = ours("evaluate", run, "--data", source, "--split", given.split, "--json").json()
        measures = scores["map50"], scores["counts"]["error"], scores.get("accuracy", "")
        yield name, *measures, trained.seconds / 60


if __name__ == "__main__":
    options = parser(__doc__, "data")
    options.add_argument("kind", choices=["fields", "pictures"])
    options.add_argument("overrides", nargs="*")
    options.add_argument("--split", default="test")
    given = options.parse_args()
    work, data = work_folder(given), labelled_set(given.data)
    table(("scored on", "mAP50", "count error", "accuracy", "minutes to train"), rows())
