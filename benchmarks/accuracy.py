"""Train one config from a cold start, and score it on validation and test data."""

import json

from common import cold_cache, ours, parser, table, work_folder

if __name__ == "__main__":
    options = parser(__doc__, "data")
    options.add_argument("config")
    options.add_argument("overrides", nargs="*")
    options.add_argument("--splits", nargs="+", default=["val", "test"])
    given = options.parse_args()
    run = work_folder(given) / "run"
    trained = ours(
        "train", given.config, "--data", given.data, "--out", run, *given.overrides, **cold_cache()
    )
    measures = {
        "minutes": trained.seconds / 60,
        "peak GB": trained.peak_gb,
        "expected error": json.loads((run / "run.json").read_text())["best"]["expected_error"],
    }
    for split in given.splits:
        scores = ours("evaluate", run, "--data", given.data, "--split", split, "--json").json()
        own = {
            "mAP50": scores["map50"],
            "COCO AP": scores["coco"]["ap"],
            **{key: scores["counts"][key] for key in ("grains", "error", "indeterminate")},
            **scores["uncertainty"],
        }
        measures |= {f"{split} {key}": value for key, value in own.items()}
    table(
        ("measure", " ".join([given.data.name, given.config, *given.overrides])), measures.items()
    )
