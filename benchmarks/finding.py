"""`find` against people's boxes at IoU 0.5, with no option."""

import csv
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import ours, parser, table, work_folder
from sets import each_field_once, labelled_set

from pollen_jax.detections import Detections
from pollen_jax.evaluation.counts import Confusion, confusion, count_errors
from pollen_jax.ops.boxes import centres
from pollen_jax.structures import LabelledImage


def listed(*tables: Path) -> dict[str, list[list[float]]]:
    """Each image's boxes, with their scores."""
    rows = defaultdict(list)
    for path in tables:
        for row in csv.DictReader(path.read_text("utf-8").splitlines()):
            rows[row["image"]].append([float(row[k]) for k in ("x1", "y1", "x2", "y2", "score")])
    return rows


def outcomes(images: Sequence[LabelledImage], rim: float, *tables: Path) -> Confusion:
    """Of the grains and boxes whose middles lie at least `rim` pixels inside their images."""
    rows, counts = listed(*tables), Confusion()
    for image in images:
        found = np.reshape(rows[image.name], (-1, 5))

        def is_inner(box: Sequence[float], size: tuple[int, int] = image.size) -> bool:
            middle = centres(np.array(box[:4]))
            return bool(min(*middle, *(size - middle)) >= rim)

        found = found[[is_inner(box) for box in found]]
        boxes = tuple(b if is_inner(b) else b._replace(role="ignored") for b in image.boxes)
        grains = Detections.of(found[:, :4], found[:, 4], np.full(len(found), "grain", object))
        counts += confusion([replace(image, boxes=boxes)], [grains])
    return counts


def row_for(rim: float) -> tuple[object, ...]:
    counted = outcomes(images, rim, out / "detections.csv")
    kept = outcomes(images, rim, out / "detections.csv", out / "less_likely.csv")
    totals = count_errors(counted)
    labelled = {t: own["labelled"] for t, own in totals["per_class"].items() if own["labelled"]}
    right, held = (sum(cells[taxon, "grain"] for taxon in labelled) for cells in (counted, kept))
    grains, boxes = totals["grains"], right + counted[None, "grain"]
    shares = right / boxes, right / grains, 2 * right / (grains + boxes), held / grains
    recall, worst = min((counted[taxon, "grain"] / labelled[taxon], taxon) for taxon in labelled)
    least = f"{recall:.2f} of {labelled[worst]} {worst}"
    return rim, grains, *shares, least, seconds / len(images)


if __name__ == "__main__":
    options = parser(__doc__, "data")
    options.add_argument("--splits", nargs="+", default=["test"])
    options.add_argument("--named", default="", help="only the images whose names hold this")
    options.add_argument("--rim", type=float, default=0, help="also score without this rim")
    given = options.parse_args()
    folder, out = work_folder(given) / "images", work_folder(given) / "found"
    chosen = [
        image
        for image in labelled_set(given.data).images
        if image.split in (*given.splits, None) and given.named in image.name
    ]
    images = [
        replace(image, name=f"{number}{Path(image.name).suffix}")
        for number, image in enumerate(each_field_once(chosen))
    ]
    folder.mkdir(exist_ok=True)
    for image in images:
        (folder / image.name).write_bytes(image.picture.encoded())
    seconds = ours("find", folder, "--out", out).seconds
    header = ("rim", "grains", "precision", "recall", "F1", "held with the less likely boxes")
    header += ("the lowest recall of a taxon", "seconds an image")
    table(header, map(row_for, sorted({0, given.rim})))
