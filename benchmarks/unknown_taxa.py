"""What becomes of the grains of five taxa that are left out of training."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from common import ours, parser, table, work_folder

from pollen_jax.data.opening import open_data
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.detection.loading import load_detector
from pollen_jax.evaluation.counts import confusion
from pollen_jax.files import write_csv
from pollen_jax.structures import INDETERMINATE


def rows() -> Iterator[tuple[object, ...]]:
    with open_data(given.data, DataOptions(), Problems(), split=True) as data:
        images = data.part(given.split).images
        for draw in given.draws:
            left_out = np.random.default_rng(draw).choice(sorted(data.taxa), 5, False).tolist()
            write_csv(taxa := work / f"without-{draw}.csv", [(t, "ignore") for t in left_out])
            run = work / f"without-{draw}"
            ours(
                "train",
                "quick",
                "--data",
                given.data,
                "--taxa",
                taxa,
                "--out",
                run,
                *given.overrides,
            )
            detector = load_detector(run)
            cells = confusion(images, [detector(image.picture.read()) for image in images])
            unknown, known = Counter[str | None](), Counter[str | None]()
            for (truth, found), count in cells.items():
                if truth:
                    outcome = found if found in (None, INDETERMINATE) else "named"
                    (unknown if truth in left_out else known)[outcome] += count
            shares = (unknown[outcome] / unknown.total() for outcome in (None, "named"))
            yield (
                ", ".join(left_out),
                unknown.total(),
                *shares,
                known[INDETERMINATE] / known.total(),
            )


if __name__ == "__main__":
    options = parser(__doc__, "data")
    options.add_argument("overrides", nargs="*")
    options.add_argument("--draws", type=int, nargs="+", default=[0, 1, 2])
    options.add_argument("--split", default="test")
    given = options.parse_args()
    work = work_folder(given)
    table(("left out", "grains", "missed", "named", "known grains indeterminate"), rows())
