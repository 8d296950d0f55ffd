"""Teach a run the taxa that it lacks from ten pictures each. `unknown_taxa.py` leaves such runs."""

import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import ours, parser, table, work_folder
from sets import labelled_set, write_pictures

from pollen_jax import load_detector
from pollen_jax.evaluation.counts import Confusion, confusion, count_errors

PICTURES = 10


def counted_by(run: Path) -> Confusion:
    detector, images = load_detector(run), data.part(given.split).images
    return confusion(images, [detector(image.picture.read()) for image in images])


def error_over(taxa: set[str], cells: Confusion) -> float:
    own = [row for taxon, row in count_errors(cells)["per_class"].items() if taxon in taxa]
    return sum(abs(r["counted"] - r["labelled"]) for r in own) / sum(r["labelled"] for r in own)


def rows() -> Iterator[tuple[object, ...]]:
    write_pictures(data.part("train").images, work / "all")
    for number, run in enumerate(given.runs):
        old, lessons = set(load_detector(run).taxa), work / f"lessons-{number}"
        new, taught = sorted(set(data.taxa) - old), work / f"taught-{number}"
        for taxon in new:
            (lessons / taxon).mkdir(parents=True)
            pictures = sorted((work / "all" / taxon).iterdir())
            for index in np.random.default_rng(0).permutation(len(pictures))[:PICTURES]:
                shutil.copy(pictures[index], lessons / taxon)
        seconds = ours("teach", run, "--data", lessons, "--out", taught).seconds
        before, after = counted_by(run), counted_by(taught)
        right = sum(after[taxon, taxon] for taxon in new)
        grains = sum(count for (truth, _), count in after.items() if truth in new)
        # Before, the new taxa's grains are left out, or the old run would be charged for them.
        fair = Counter({cell: count for cell, count in before.items() if cell[0] not in new})
        errors = (error_over(old, cells) for cells in (fair, before, after))
        yield ", ".join(new), seconds, right / grains, *errors


if __name__ == "__main__":
    options = parser(__doc__, "data")
    options.add_argument("runs", type=Path, nargs="+")
    options.add_argument("--split", default="test")
    given = options.parse_args()
    work, data = work_folder(given), labelled_set(given.data)
    errors = ("old taxa's count error, without the new ones' grains", "with them", "after teaching")
    table(("taught", "seconds", "their grains right", *errors), rows())
