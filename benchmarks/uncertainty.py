"""Whether σ follows noise, and whether `audit` finds mistakes."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import ours, parser, table, work_folder

from pollen_jax.config import load_config
from pollen_jax.files import write_csv

Row = tuple[str, object]
Grain = tuple[str, float, float]  # image, x1, y1


def spoilt(name: str, wrong: float = 0, jitter: float = 0) -> tuple[Path, set[Grain]]:
    """grains23 with a share of wrong training labels, or edges moved by a share of the size."""
    folder, rng = work / name, np.random.default_rng(0)
    folder.mkdir()
    for shared in ("images", "bboxes_val.csv", "bboxes_test.csv"):
        (folder / shared).symlink_to((given.grains23 / shared).resolve())
    rows = list(csv.reader((given.grains23 / "bboxes_train.csv").read_text().splitlines()))
    grains = [row for row in rows if row[1]]
    taxa, planted = sorted({row[5] for row in grains}), set()
    for index in rng.permutation(len(grains))[: round(wrong * len(grains))]:
        row = grains[index]
        row[5] = rng.choice([taxon for taxon in taxa if taxon != row[5]])
        planted.add((row[0], float(row[1]), float(row[2])))
    for row in grains:
        box = np.array(row[1:5], float)
        row[1:5] = (box + rng.normal(0, jitter, 4) * np.tile(box[2:] - box[:2], 2)).clip(0, 416)
    write_csv(folder / "bboxes_train.csv", rows)
    return folder, planted


def trained(data: Path, name: str, steps: int, *options: object) -> Path:
    ours(
        "train",
        "quick",
        "--data",
        data,
        "--out",
        work / f"{name}-run",
        f"train.steps={steps}",
        *options,
    )
    return work / f"{name}-run"


def noise() -> Iterator[Row]:
    levels = [
        (0, 0),
        *((wrong, 0) for wrong in (0.1, 0.2, 0.4)),
        *((0, j) for j in (0.03, 0.06, 0.12)),
    ]
    for wrong, jitter in levels:
        name = f"noise-{wrong}-{jitter}"
        run = trained(spoilt(name, wrong, jitter)[0], name, given.noise_steps)
        last = json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])
        learnt = f"class s {last['log_var_class']:.2f}, box s {last['log_var_box']:.2f}"
        yield f"{wrong:.0%} wrong labels, edges moved by {jitter:.0%}", learnt


def audit() -> Iterator[Row]:
    data, planted = spoilt("planted", wrong=0.05)
    ours(
        "audit",
        trained(data, "planted", given.steps),
        "--data",
        data,
        "--split",
        "train",
        "--out",
        work / "audit",
    )
    top = list(csv.DictReader((work / "audit" / "suspects.csv").read_text().splitlines()))[
        : len(planted)
    ]
    hits = sum((row["image"], float(row["x1"]), float(row["y1"])) in planted for row in top)
    yield f"planted among the top {len(planted)} suspects", hits / len(planted)


if __name__ == "__main__":
    checks = {check.__name__: check for check in (noise, audit)}
    options = parser(__doc__, "grains23")
    options.add_argument("--steps", type=int, default=load_config("quick").train.steps)
    options.add_argument("--noise-steps", type=int, default=300)
    options.add_argument("--only", choices=checks, nargs="+", default=list(checks))
    given = options.parse_args()
    work = work_folder(given)
    table(("check", "result"), (row for name in given.only for row in checks[name]()))
