"""Train one config from a cold start, and score it on the test split."""

from common import cold_cache, ours, parser, table, work_folder

if __name__ == "__main__":
    options = parser(__doc__, "data")
    options.add_argument("config")
    options.add_argument("overrides", nargs="*")
    given = options.parse_args()
    run = work_folder(given) / "run"
    trained = ours(
        "train", given.config, "--data", given.data, "--out", run, *given.overrides, **cold_cache()
    )
    test = ours("evaluate", run, "--data", given.data, "--json").json()
    measures = {
        "minutes": trained.seconds / 60,
        "peak GB": trained.peak_gb,
        "test mAP50": test["map50"],
        "COCO AP": test["coco"]["ap"],
        "count error": test["counts"]["error"],
        **test["uncertainty"],
    }
    table(
        ("measure", " ".join([given.data.name, given.config, *given.overrides])), measures.items()
    )
