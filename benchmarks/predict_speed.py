"""`predict` over a folder against torchvision's stock model, and the time to a first result."""

import shutil

from common import cold_cache, ours, parser, peer, table, work_folder

if __name__ == "__main__":
    given = parser(__doc__, "run", "images").parse_args()
    work, cache, paths = work_folder(given), cold_cache(), sorted(given.images.glob("*.jpg"))
    first, second = (
        ours("predict", given.run, paths[0], "--out", work / "one", **cache) for _ in "12"
    )
    whole = ours("predict", given.run, given.images, "--out", work / "all", **cache)
    (work / "some").mkdir(exist_ok=True)
    for path in paths[:150]:
        shutil.copy(path, work / "some")
    other = peer("predict", work / "some", work / "peer.csv").json()["images_a_second"]
    rows = {
        "one image, first start, seconds": first.seconds,
        "one image, second start, seconds": second.seconds,
        f"ours, images a second over {len(paths)}, with start-up and pictures": len(paths)
        / whole.seconds,
        "torchvision, images a second, without either": other,
    }
    table(("measure", "value"), rows.items())
