"""What the user can say about a report."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    kind: Literal["counts", "air", "honey", "sediment"] = "counts"
    """Which table and figure."""

    samples: Path | None = None
    """A sheet with the columns sample and images, and what the kind needs. Without it, each
    folder of images is a sample."""

    taxa: Path | None = None
    """A sheet with the columns taxon and role: sum (the default), outside, marker or debris."""

    decisions: Path | None = None
    """The file that the review page saves."""

    encoding: str | None = None
    """The encoding of sheets that are not UTF-8, such as cp1252."""

    page: bool = True
    """Write the review page, which reads every image again."""
