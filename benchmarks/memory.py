"""Peak memory of `train`: with ten times the steps, and with ten times the images."""

from collections.abc import Iterator
from pathlib import Path

from common import SINGLE_STAGE, cold_cache, ours, parser, table, work_folder
from scaling import write_set


def rows(work: Path) -> Iterator[tuple[object, ...]]:
    for images in (1_000, 10_000):
        write_set(work / f"set-{images}", images)
    for images, steps in ((1_000, 50), (1_000, 500), (10_000, 50)):
        places = ("--data", work / f"set-{images}", "--out", work / f"run-{images}-{steps}")
        trained = ours("train", SINGLE_STAGE, *places, f"train.steps={steps}", **cold_cache())
        yield images, steps, trained.peak_gb


if __name__ == "__main__":
    table(("images", "steps", "peak GB"), rows(work_folder(parser(__doc__).parse_args())))
