"""Our time to a trained model on grains23 from a cold start, and what torchvision reaches in it.

The peer's schedule is fitted to its time, and its rate is chosen on validation data.
"""

from collections.abc import Iterator
from pathlib import Path

from common import cold_cache, ours, parser, peer, table, work_folder


def peer_row(
    kind: str, seconds: float, rates: list[float], data: Path, work: Path
) -> tuple[object, ...]:
    tried = []
    for rate in rates:
        results = work / f"{kind}-{rate}.csv"
        steps = peer("train", kind, data, seconds, rate, results).json()["steps"]
        val, test = (
            ours("score", results, "--data", data, "--split", s, "--json").json()
            for s in ("val", "test")
        )
        tried.append((val["map50"], rate, steps, test["map50"], test["coco"]["ap"]))
    val_map50, rate, steps, *scores = max(tried)
    return f"torchvision, {kind}, rate {rate:g}", round(seconds), steps, val_map50, *scores


def rows() -> Iterator[tuple[object, ...]]:
    data, work, times = given.grains23, work_folder(given), []
    for seed in range(given.seeds):
        run, settings = (
            work / f"ours-{seed}",
            (f"seed={seed}", f"train.steps={given.steps}", "detect.views=4"),
        )
        times.append(
            ours("train", "quick", "--data", data, "--out", run, *settings, **cold_cache()).seconds
        )
        val, test = (
            ours("evaluate", run, "--data", data, "--split", s, "--json").json()
            for s in ("val", "test")
        )
        yield (
            f"ours, seed {seed}",
            round(times[-1]),
            given.steps,
            val["map50"],
            test["map50"],
            test["coco"]["ap"],
        )
    if given.small_rates:
        yield peer_row("small", max(times), given.small_rates, data, work)
    if given.stock_rates:
        yield peer_row("stock", given.factor * max(times), given.stock_rates, data, work)


if __name__ == "__main__":
    options = parser(__doc__, "grains23")
    options.add_argument("--steps", type=int, default=300)
    options.add_argument("--seeds", type=int, default=2)
    options.add_argument(
        "--factor", type=float, default=25, help="the stock model's time over ours"
    )
    options.add_argument("--small-rates", type=float, nargs="*", default=[5e-4, 1.5e-3])
    options.add_argument("--stock-rates", type=float, nargs="*", default=[2e-4])
    given = options.parse_args()
    table(("model", "seconds", "steps", "val mAP50", "test mAP50", "test COCO AP"), rows())
