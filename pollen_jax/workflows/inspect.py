"""The `inspect` command."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pollen_jax.data.opening import split_and_check
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.drawing import contact_sheet, cut_out
from pollen_jax.errors import InputError
from pollen_jax.files import output_folder, safe_file_name
from pollen_jax.review import set_aside
from pollen_jax.structures import SPLITS, Box, LabelledSet
from pollen_jax.workflows.any_data import open_any

GRAINS_A_SHEET = 60


@dataclass(frozen=True)
class Inspection:
    data: LabelledSet  # as labelled: before anything is left out to keep the splits apart
    split: LabelledSet  # as `prepare` would split it
    problems: Problems

    def summary(self) -> dict[str, Any]:
        images = self.data.images
        classes = dict.fromkeys(self.data.taxa, 0)
        for box in (box for image in images for box in image.boxes if box.role != "ignored"):
            classes[box.taxon] = classes.get(box.taxon, 0) + 1
        sizes = {
            taxon: np.quantile(s, (0, 0.5, 1)).round(1)
            for taxon, s in self.data.grain_sizes().items()
        }
        return {
            "images": len(images),
            "boxes": sum(classes.values()),
            "classes": classes,
            "labels_from": self.data.labels_from,
            "unlearnt_boxes": sum(len(image.boxes) - len(image.grains) for image in images),
            "image_sizes": dict(
                Counter(f"{i.size[0]}x{i.size[1]}" for i in images if i.digest).most_common()
            ),
            "grain_sizes": {
                t: dict(zip(("min", "median", "max"), s.tolist(), strict=True))
                for t, s in sizes.items()
            },
            "splits": {split: len(self.split.part(split).images) for split in SPLITS},
            "problems": self.problems.errors + self.problems.warnings,
            "usable": not self.problems.errors,
        }


def inspect(source: Path, options: DataOptions, sheets: Path | None = None) -> Inspection:
    """Describe a set and collect its problems. With `sheets`, draw each taxon's grains there."""
    problems = Problems()
    try:
        with open_any(source, replace(options, subset=None), problems) as data:
            split = split_and_check(data, options, problems)
            data = split if options.subset else data
            if sheets:
                _draw_sheets(data, sheets)
    except InputError as error:
        problems.refuse(str(error))
        data = split = LabelledSet((), ())
    return Inspection(data, split, problems)


def _draw_sheets(data: LabelledSet, folder: Path) -> None:
    by_taxon: dict[str, list[tuple[int, Box]]] = {}
    for index, image in enumerate(data.images):
        for box in image.grains if image.digest else ():
            by_taxon.setdefault(box.taxon, []).append((index, box))
    # Spread over the range of sizes, since the smallest and largest are the likeliest mistakes.
    chosen: dict[int, list[tuple[int, Box]]] = {}
    for grains in by_taxon.values():
        grains.sort(key=lambda pair: (pair[1].x2 - pair[1].x1) * (pair[1].y2 - pair[1].y1))
        for rank in np.unique(np.linspace(0, len(grains) - 1, GRAINS_A_SHEET).round().astype(int)):
            chosen.setdefault(grains[rank][0], []).append((rank, grains[rank][1]))
    tiles: dict[str, dict[int, Any]] = {taxon: {} for taxon in by_taxon}
    for index, ranked in chosen.items():
        image = data.images[index]
        pixels = image.picture.read()
        for rank, box in ranked:
            tiles[box.taxon][rank] = (cut_out(pixels, box[:4]), image.name)

    with output_folder(folder, ["sheets", *set_aside.OUTPUTS]) as draft:
        set_aside.write_set_aside(data, draft)
        (draft / "sheets").mkdir()
        for number, taxon in enumerate(sorted(tiles), start=1):
            title = f"{taxon}: {len(tiles[taxon])} of {len(by_taxon[taxon])} grains, smallest first"
            sheet = contact_sheet([tile for _, tile in sorted(tiles[taxon].items())], title)
            sheet.save(draft / "sheets" / f"{number:02d}-{safe_file_name(taxon)}.jpg", quality=90)
