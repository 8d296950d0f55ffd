"""`quick` against Ultralytics' smallest model, on a set in YOLO's layout such as maize.

One epoch is timed first, to fit the peer's schedule to its minutes. Both sides get our mAP50.
"""

import shutil
from collections.abc import Iterator

from common import HERE, Finished, cold_cache, ours, parser, peer_python, table, timed, work_folder

FROM_SCRATCH = ("model.weights=null", "model.frozen_stages=0")


def yolo(*arguments: object) -> Finished:
    return timed(peer_python(), HERE / "peer_yolo.py", *arguments)


def scores(*command: object) -> list[float]:
    options = ("--data", given.data, "--json", "--split")
    return [ours(*command, *options, split).json()["map50"] for split in ("val", "test")]


def rows() -> Iterator[tuple[object, ...]]:
    copy = work / "data"  # Ultralytics writes into the data's folder.
    shutil.copytree(given.data, copy, copy_function=shutil.copyfile, dirs_exist_ok=True)
    weights = [given.weights] if given.weights else []
    seconds = yolo("train", copy, work / "timing", given.side, 1, *weights).json()["epoch_seconds"]
    epochs = round(60 * given.minutes / seconds)
    yolo("train", copy, work / "yolo", given.side, epochs, *weights)
    name = f"Ultralytics, {epochs} epochs, from {given.weights or 'scratch'}"
    yield name, epochs * seconds / 60, *scores("score", work / "yolo" / "detections.csv")

    for name, overrides in (("quick", ()), ("quick from scratch", FROM_SCRATCH)):
        places = ("--data", given.data, "--out", work / name)
        trained = ours("train", "quick", *places, *overrides, **cold_cache())
        yield name, trained.seconds / 60, *scores("evaluate", work / name)


if __name__ == "__main__":
    options = parser(__doc__, "data")
    options.add_argument("--minutes", type=float, default=50)
    options.add_argument("--side", type=int, default=320)
    options.add_argument("--weights", help="Ultralytics' pretrained yolo26n.pt, if you have it")
    given = options.parse_args()
    work = work_folder(given).absolute()
    table(("model", "minutes", "val mAP50", "test mAP50"), rows())
