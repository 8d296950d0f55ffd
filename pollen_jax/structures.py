"""The values that pass between the parts of the program.

A box is always `x1, y1, x2, y2` in float pixels of the image as a viewer shows it.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]  # [H, W, 3], RGB
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Array = TypeVar("Array", bound=Any)  # of NumPy or of JAX, in code that takes both

SPLITS = ("train", "val", "test")
MAX_NAME = 200  # letters of a taxon's name
INDETERMINATE = "indeterminate"  # surely a grain, but of no sure taxon
NO_GRAIN = ""  # the label of a box that is not counted

# Only a grain is learnt and must be found. The rest are neither grain nor background:
#   difficult  (VOC) excuses a detection of its taxon that matches it
#   crowd      (COCO) excuses detections of its taxon that lie inside it
#   ignored    (left out by a taxon table or a subset) excuses those of any taxon inside it
Role = Literal["grain", "difficult", "crowd", "ignored"]

# Where a set's boxes come from. The program makes these:
#   fields    of reference slides, on which `find` proposes the grains
#   pictures  of one grain each
#   review    of a count, in which a person has named the grains but has not looked for missed ones
#   folders   either of the first two, before the grains are proposed
LabelOrigin = Literal["people", "fields", "pictures", "review", "folders"]
PROGRAM_MADE = {
    "fields": "program-made boxes on fields of reference slides, named by their folders",
    "pictures": "program-made boxes on pictures of single grains, named by their folders",
    "review": "program-made boxes, named by a person on the review page",
}

# In arrays of labels, taxa count from 0 and these two stand beside them.
BACKGROUND = -1
IGNORED = -2


class Box(NamedTuple):
    x1: float
    y1: float
    x2: float
    y2: float
    taxon: str
    role: Role = "grain"
    origin: str = ""  # file and row, for messages


def corners(boxes: "tuple[Box, ...] | list[Box]") -> Floats:
    """The boxes' coordinates, [N, 4]."""
    return np.array([box[:4] for box in boxes], dtype=np.float64).reshape(-1, 4)


class Picture(Protocol):
    """Where the pixels of one field of view are kept."""

    @property
    def microns_per_pixel(self) -> float | None:
        """As its file states it."""

    def read(self) -> Pixels: ...

    def encoded(self) -> bytes:
        """A JPEG or PNG that any decoder turns into what `read` gives."""


@dataclass(frozen=True)
class LabelledImage:
    name: str  # unique in its set
    picture: Picture
    boxes: tuple[Box, ...] = ()
    split: str | None = None
    size: tuple[int, int] = (0, 0)  # width, height; until checked, what the labels claim
    digest: str = ""  # of the pixels, once checked
    thumbnail: NDArray[np.uint8] | None = field(default=None, compare=False)  # likewise
    group: str = ""  # its slide, or whatever else must stay in one split
    coco_id: int | str | None = None
    microns_per_pixel: float | None = None  # 0 if unknown; None takes its picture's when checked

    @property
    def grains(self) -> list[Box]:
        return [box for box in self.boxes if box.role == "grain"]


@dataclass(frozen=True)
class Relabelling:
    """What was done to a set's classes. A run keeps it, to do the same to data that it scores."""

    table: dict[str, str] = field(default_factory=dict)  # class → taxon, "ignore" or "background"
    subset: str | None = None


@dataclass(frozen=True)
class Grouping:
    """What tells an image's slide, in place of a column called slide. A run keeps it too."""

    column: str | None = None
    pattern: str | None = None

    def __bool__(self) -> bool:
        return bool(self.column or self.pattern)


@dataclass(frozen=True)
class LabelledSet:
    images: tuple[LabelledImage, ...]
    taxa: tuple[str, ...]
    relabelling: Relabelling = field(default_factory=Relabelling)
    split_by: str | None = None  # how it was split just now; None if it came that way
    coco_categories: dict[tuple[str | None, int | str], str] = field(default_factory=dict)
    """(split, id) → class. Each split's COCO file numbers its categories on its own."""
    labels_from: LabelOrigin = "people"
    grouping: Grouping = Grouping()

    def part(self, split: str) -> Self:
        return replace(self, images=tuple(i for i in self.images if i.split == split))

    @property
    def is_split(self) -> bool:
        return any(image.split for image in self.images)

    def grain_counts(self) -> dict[str, int]:
        counts = Counter(box.taxon for image in self.images for box in image.grains)
        return {taxon: counts[taxon] for taxon in self.taxa}

    def grain_sizes(self) -> dict[str, Floats]:
        """For each taxon that has grains, the side of a square as large as each one's box."""
        areas: dict[str, list[float]] = {}
        for box in (box for image in self.images for box in image.grains):
            areas.setdefault(box.taxon, []).append((box.x2 - box.x1) * (box.y2 - box.y1))
        return {taxon: np.sqrt(values) for taxon, values in areas.items()}

    def median_grain_size(self) -> float:
        return round(float(np.median(np.concatenate(list(self.grain_sizes().values())))), 1)

    def sample_of_grains(self, per_taxon: int, seed: int) -> list[LabelledImage]:
        """Images with only those boxes that make a random sample of each taxon's grains."""
        grains = [(n, box) for n, image in enumerate(self.images) for box in image.grains]
        taken: Counter[str] = Counter()
        boxes: dict[int, list[Box]] = {}
        for index in np.random.default_rng(seed).permutation(len(grains)):
            n, box = grains[index]
            if taken[box.taxon] < per_taxon:
                taken[box.taxon] += 1
                boxes.setdefault(n, []).append(box)
        return [replace(self.images[n], boxes=tuple(boxes[n])) for n in sorted(boxes)]


class GrainCrops(NamedTuple):
    """Examples for the namer, augmented already."""

    pixels: Any  # uint8 [..., S, S, 3]
    log_sizes: Any  # [...]: of the grain's size over the median training grain's
    labels: Any  # [...]: a taxon


class Batch(NamedTuple):
    """Training examples as the host hands them over; the device warps and recolours them."""

    windows: Any  # uint8 [B, h, w, 3]: the part of each image that its crop needs
    warps: Any  # [B, 2, 3]: affine map from crop to window coordinates
    fills: Any  # [B, 3]: the colour beyond a window's edge
    colours: Any  # [B, 3, 4]: affine map of RGB
    boxes: Any  # [B, G, 4] in crop coordinates
    labels: Any  # [B, G]: a taxon, IGNORED, or BACKGROUND for padding
    grains: GrainCrops | None = None  # [B, namer.grains, ...], if the run has a namer
