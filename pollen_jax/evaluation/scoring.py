"""All scores of one detector on one split, and their files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pollen_jax.console import log
from pollen_jax.data.splits.relatives import HeldOut
from pollen_jax.detections import Detections
from pollen_jax.errors import InputError, did_you_mean, some_of
from pollen_jax.evaluation import figures
from pollen_jax.evaluation.coco import coco_metrics
from pollen_jax.evaluation.counts import Confusion, confusion, count_errors
from pollen_jax.evaluation.precision import (
    Matches,
    curves_of,
    matches_by_taxon,
    mean_average_precision,
)
from pollen_jax.files import write_csv, write_json
from pollen_jax.structures import SPLITS, LabelledSet
from pollen_jax.version import software

OUTPUTS = ("scores.json", "per_taxon.csv", "precision_recall.png", "confusion.csv", "confusion.png")


@dataclass(frozen=True)
class Scores:
    summary: dict[str, Any]
    matches: dict[str, Matches]
    confusion: Confusion
    whole_split: "Scores | None" = None  # with the images that are left out of these

    def adding(self, **more: Any) -> "Scores":
        return replace(self, summary=self.summary | more)

    def write(self, folder: Path) -> None:
        write_json(folder / "scores.json", self.summary)
        counts = self.summary["counts"]["per_class"]
        rows = [
            (
                taxon,
                ap,
                *(counts.get(taxon, {}).get(key, 0) for key in ("labelled", "counted", "right")),
            )
            for taxon, ap in self.summary["per_class"].items()
        ]
        write_csv(
            folder / "per_taxon.csv", [("taxon", "ap50", "labelled", "counted", "right"), *rows]
        )
        labelled, found, cells = figures.confusion_table(self.confusion)
        rows = [(name, *row) for name, row in zip(labelled, cells.tolist(), strict=True)]
        write_csv(folder / "confusion.csv", [("labelled as", *found), *rows])
        if self.matches:
            figures.draw_precision(curves_of(self.matches), folder / "precision_recall.png")
            figures.draw_confusion(self.confusion, folder / "confusion.png")


def scored_part(data: LabelledSet, split: str) -> LabelledSet:
    """A set without splits is scored whole."""
    if split not in (*SPLITS, "all"):
        raise InputError(f"--split: there is no '{split}'. {did_you_mean(split, (*SPLITS, 'all'))}")
    if split == "all" or not data.is_split:
        return data
    if not data.part(split).images:
        others = " or ".join(s for s in (*SPLITS, "all") if s == "all" or data.part(s).images)
        raise InputError(f"The data has no images in the {split} split. Pass --split {others}.")
    return data.part(split)


def check_names(data: LabelledSet, known: Sequence[str], source: str) -> None:
    """Taxa are matched by name, so say which names do not meet."""
    labelled = [taxon for taxon, count in data.grain_counts().items() if count]
    unknown = [taxon for taxon in labelled if taxon not in known]
    if known and labelled and set(known).isdisjoint(data.taxa):
        raise InputError(
            f"{source} and the data share no taxon: one has {some_of(known)}, the other "
            f"{some_of(labelled)}. Rename the data's classes with a --taxa table."
        )
    if unknown:
        log.warning(f"{source} has no taxon {some_of(unknown)}, whose grains all count as missed.")


def score_held_out(
    held: HeldOut, ranked: Sequence[Detections], counted: Sequence[Detections], taxa: Sequence[str]
) -> Scores:
    """On the unseen images and, where there are others, also on the split as it stands."""
    scores = score(held.unseen().data, held.of_unseen(ranked), held.of_unseen(counted), taxa)
    whole = score(held.data, ranked, counted, taxa) if held.leaks else None
    return replace(scores, whole_split=whole).adding(
        left_out=held.leaks, whole_split=whole and whole.summary, **software()
    )


def score(
    data: LabelledSet,
    ranked: Sequence[Detections],
    counted: Sequence[Detections],
    taxa: Sequence[str],
) -> Scores:
    """`ranked` may hold several boxes for a grain, `counted` one. `taxa` are the detector's."""
    matches = matches_by_taxon(data.images, ranked)
    curves = curves_of(matches)
    cells = confusion(data.images, counted)
    summary = {
        "images": len(data.images),
        "map50": mean_average_precision(curves),
        "per_class": {
            taxon: curves[taxon].average_precision if taxon in curves else None
            for taxon in dict.fromkeys([*data.taxa, *taxa])
        },
        "coco": coco_metrics(data.images, ranked),
        "counts": count_errors(cells),
    }
    return Scores(summary, matches, cells)
