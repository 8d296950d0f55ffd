"""What the user can say about how a labelled set is read and split."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pollen_jax.errors import InputError
from pollen_jax.structures import Grouping


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    format: (
        Literal["csv", "coco", "voc", "yolo", "labelme", "geojson", "ndpa", "fields", "pictures"]
        | None
    ) = None
    """Which labels to read. A folder for each taxon holds fields, or pictures of single grains."""

    box_layout: Literal["corners", "size", "centre"] | None = None
    """A CSV's four numbers: x1,y1,x2,y2; left,top,width,height; or centre x,y,width,height."""

    encoding: str | None = None
    """The encoding of label files that are not UTF-8, such as cp1252."""

    listed_are_empty: bool = False
    """Learn as empty slides the images that an export, such as COCO's, has without boxes."""

    taxa: Path | None = None
    """A table with the columns class and taxon that renames, merges or ignores classes."""

    subset: Literal["pollen20l", "pollen13l", "honey8"] | None = None
    """One of POLLEN20L-det's sets of taxa."""

    stack_pattern: str | None = None
    """A regular expression for the part of a file's name that numbers focal planes: '_z[0-9]+'."""

    splits: Path | None = None
    """A table with the columns image and split, used in place of any other split."""

    split_by: Literal["content", "random"] | None = None
    """Split anew: keeping near-duplicates together (the default), or as the paper does."""

    split_seed: int = 0
    """The seed of the split, apart from a run's own."""

    group_by: str | None = None
    """A CSV column or COCO image field whose equal values stay in one split; by default slide."""

    group_pattern: str | None = None
    """A regular expression on image paths; those with the same match stay in one split."""

    def __post_init__(self) -> None:
        try:
            re.compile(self.group_pattern or "")
        except re.error as error:
            raise InputError(f"--group-pattern is no regular expression: {error}.") from error
        if self.split_seed < 0:
            raise InputError("--split-seed cannot be negative.")
        if self.splits and self.asks_for_new_split:
            raise InputError("--splits gives the split itself: leave out --split-by and --group-*.")
        if self.group_by and self.group_pattern:
            raise InputError("Give either --group-by or --group-pattern.")

    @property
    def asks_for_new_split(self) -> bool:
        return bool(self.split_by or self.grouping)

    @property
    def grouping(self) -> Grouping:
        return Grouping(self.group_by, self.group_pattern)
