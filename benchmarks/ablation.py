"""What each part of the single stage buys: short runs, each with one part taken out."""

from collections.abc import Iterator

from common import SINGLE_STAGE, ours, parser, table, work_folder

WITHOUT = {
    "nothing": [],
    "ATSS matching": ["loss.matcher=iou"],
    "the IoU box loss": ["loss.iou_weight=0", "loss.box_weight=0.25"],
    "Muon": ["optimizer.kernels=adam", "optimizer.backbone_rate_factor=0.5"],
    "free rotation": ["augment.rotation=0"],
    "pasting": ["augment.paste=0"],
    "weight averaging": ["optimizer.average=0"],
    "frozen stages": ["model.frozen_stages=0"],
    "σ that only measures": ["loss.bayesian=false", "model.edge_sigma=false"],
}


def rows() -> Iterator[tuple[object, ...]]:
    for number, (part, overrides) in enumerate(WITHOUT.items()):
        for views in (None,) if overrides else (None, 1, 8):
            cells: list[object] = [f"(views: {views})" if views else part]
            for data in (given.grains23, given.bccd):
                run = work_folder(given) / f"{data.name}-{number}"
                if not views:
                    ours(
                        "train",
                        SINGLE_STAGE,
                        "--data",
                        data,
                        "--out",
                        run,
                        f"train.steps={given.steps}",
                        *overrides,
                    )
                more = ("--views", views) if views else ()
                val = ours(
                    "evaluate", run, "--data", data, "--split", "val", "--json", *more
                ).json()
                cells += [val["map50"], val["coco"]["ap"]]
            yield tuple(cells)


if __name__ == "__main__":
    options = parser(__doc__, "grains23", "bccd")
    options.add_argument("--steps", type=int, default=300)
    given = options.parse_args()
    table(("without", "grains23 mAP50", "COCO AP", "BCCD mAP50", "COCO AP"), rows())
