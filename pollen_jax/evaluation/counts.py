"""How counts differ from the labels: by taxon, and what was taken for what."""

from collections import Counter
from collections.abc import Sequence

from typing_extensions import TypedDict  # Before Python 3.12, pydantic takes only this one.

from pollen_jax.detections import Detections
from pollen_jax.evaluation.pairing import EXCUSED, pair_up
from pollen_jax.structures import INDETERMINATE, LabelledImage

Confusion = Counter[tuple[str | None, str | None]]  # (labelled as, found as); None for "not at all"
ConfusionCell = tuple[
    str | None, str | None, int
]  # one of its keys and the count, as files have it


class TaxonCounts(TypedDict):
    labelled: int
    counted: int
    right: int
    error: float | None  # counted over labelled, less 1


class CountErrors(TypedDict):
    grains: int
    error: float | None
    indeterminate: int
    per_class: dict[str, TaxonCounts]


def confusion(images: Sequence[LabelledImage], counted: Sequence[Detections]) -> Confusion:
    """`counted` has one detection a grain."""
    cells: Confusion = Counter()
    for image, found in zip(images, counted, strict=True):
        partners = pair_up(image, found.boxes, found.scores)
        for partner, taxon in zip(partners, found.labels, strict=True):
            if partner != EXCUSED:
                cells[image.boxes[partner].taxon if partner >= 0 else None, taxon] += 1
        taken = set(partners.tolist())
        cells.update(
            (b.taxon, None)
            for n, b in enumerate(image.boxes)
            if b.role == "grain" and n not in taken
        )
    return cells


def count_errors(cells: Confusion) -> CountErrors:
    """`error` is the summed absolute error of the taxa's totals, as a share of the grains.

    An indeterminate grain is missing from its taxon's total, and is not charged a second time.
    """
    labelled: Counter[str] = Counter()
    counted: Counter[str] = Counter()
    for (truth, found), count in cells.items():
        labelled.update({truth: count} if truth else {})
        counted.update({found: count} if found else {})
    indeterminate = 0 if INDETERMINATE in labelled else counted.pop(INDETERMINATE, 0)
    per_class: dict[str, TaxonCounts] = {
        taxon: {
            "labelled": labelled[taxon],
            "counted": counted[taxon],
            "right": cells[taxon, taxon],
            "error": counted[taxon] / labelled[taxon] - 1 if labelled[taxon] else None,
        }
        for taxon in sorted({*labelled, *counted})
    }
    off = sum(abs(counted[taxon] - labelled[taxon]) for taxon in per_class)
    return {
        "grains": labelled.total(),
        "error": off / labelled.total() if labelled else None,
        "indeterminate": indeterminate,
        "per_class": per_class,
    }
