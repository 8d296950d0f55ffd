"""`quick` on a small labelled set: each part is counted by a run trained on the others."""

from collections.abc import Iterator
from dataclasses import replace

from common import ours, parser, table, work_folder
from sets import labelled_set

from pollen_jax.data.labels.writer import write_set
from pollen_jax.evaluation.pairing import pair_up
from pollen_jax.review.loading import load_predictions


def rows() -> Iterator[tuple[object, ...]]:
    """F1 is that of finding a grain, at an IoU of 0.5."""
    data, totals = labelled_set(given.data), [0, 0, 0, 0]
    images = [replace(image, split=None) for image in data.images]
    for fold in range(given.folds):
        held, folder = images[fold :: given.folds], work / str(fold)
        write_set(
            replace(data, images=tuple(i for i in images if i not in held)), "csv", folder / "set"
        )
        ours("train", "quick", "--data", folder / "set", "--out", folder / "run", *given.overrides)
        paths = [image.picture.paths[0] for image in held]
        ours("predict", folder / "run", *paths, "--out", folder / "count", "--no-pictures")
        loaded, own = load_predictions(folder / "count"), [0, 0, 0, 0]
        for image, path in zip(held, paths, strict=True):
            found = loaded.detections.select(loaded.review_set.numbers_in[path.name]).counted()
            partners = pair_up(image, found.boxes, found.scores).tolist()
            hits = [
                (image.boxes[n].taxon, t)
                for n, t in zip(partners, found.labels, strict=True)
                if n >= 0
            ]
            new = len(image.grains), len(found), len(hits), sum(a == b for a, b in hits)
            own = [a + b for a, b in zip(own, new, strict=True)]
        totals = [a + b for a, b in zip(totals, own, strict=True)]
        yield fold, *own, 2 * own[2] / (own[0] + own[1])
    yield "all", *totals, 2 * totals[2] / (totals[0] + totals[1])


if __name__ == "__main__":
    options = parser(__doc__, "data")
    options.add_argument("overrides", nargs="*")
    options.add_argument("--folds", type=int, default=4)
    given = options.parse_args()
    work = work_folder(given)
    table(("part", "grains", "counted", "found", "and named rightly", "F1"), rows())
