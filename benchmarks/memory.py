"""Peak memory of `train`: with more steps, with more images, and for the paper's models."""

from collections.abc import Iterator
from pathlib import Path

from common import cold_cache, ours, parser, table, work_folder
from scaling import write_set

from pollen_jax.config import shipped_configs

CASES = {
    "growth": [("quick", *size) for size in ((1_000, 50), (1_000, 500), (10_000, 50))],
    "paper": [(name, 50, 20) for name in shipped_configs() if name.startswith("paper/")],
}


def rows(cases: list[tuple[str, int, int]], work: Path) -> Iterator[tuple[object, ...]]:
    for config, images, steps in cases:
        if not (data := work / f"set-{images}").exists():
            write_set(data, images)
        places = ("--data", data, "--out", work / f"{Path(config).stem}-{images}-{steps}")
        trained = ours("train", config, *places, f"train.steps={steps}", **cold_cache())
        yield Path(config).stem, images, steps, trained.peak_gb


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("cases", choices=CASES)
    given = options.parse_args()
    table(("config", "images", "steps", "peak GB"), rows(CASES[given.cases], work_folder(given)))
