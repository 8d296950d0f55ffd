"""A person's decisions on grains.

A decision is never changed or removed: a later one names those that it replaces. So two sets merge
by union, in any order, and an old file cannot undo newer work. page/decisions.js does the same.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    NonNegativeInt,
    StringConstraints,
    ValidationError,
    model_validator,
)

from pollen_jax.structures import MAX_NAME

FORMAT = 3
DRAW, AREA = "draw", "area "  # `Decision.about` is the first for a draw, and starts with the second
# Format 2 does not say which grains were on the screen. If one key decided on more, some were not.
SCREENFUL = 20
KEY_MILLISECONDS = 20  # within which the decisions of one key are made
Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_NAME)]
Taxon = Annotated[Name, StringConstraints(min_length=1)]
FiniteEdges = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


class DrawnImage(BaseModel):
    name: str
    digest: str
    boxes_digest: str  # The draw holds in any count that gives this image the same boxes.
    grid: tuple[Annotated[int, Field(ge=1, le=2000)], Annotated[int, Field(ge=1, le=2000)]]
    added: list[FiniteEdges] = []  # the missed grains that were known before the draw


class DrawnStratum(BaseModel):
    """Boxes or areas that are expected to be alike."""

    kind: Literal["grain", "area"]
    taxon: Name = ""  # what its boxes were taken for
    doubt: Annotated[float, Field(ge=0, le=1)]  # the expected share of mistakes, for planning
    clump: Annotated[float, Field(ge=1, le=1000)] = 1  # the grains in one mistake
    # In the order of asking: an image's place in the draw, and a box's or an area's in that image.
    units: list[tuple[NonNegativeInt, NonNegativeInt]]


class Draw(BaseModel):
    """The random order in which a check asks. It is stored, so that no later answer or release
    can change it."""

    images: list[DrawnImage]
    strata: list[DrawnStratum]
    outside: list[Name] = []  # the taxa that were not in the pollen sum

    @model_validator(mode="after")
    def _has_each_unit_once(self) -> Self:
        units = [(stratum.kind, *unit) for stratum in self.strata for unit in stratum.units]
        if len(set(units)) < len(units) or any(unit[1] >= len(self.images) for unit in units):
            raise ValueError("a unit is drawn twice, or lies in no image")
        return self


class Decision(BaseModel):
    model_config = ConfigDict(populate_by_name=True)

    id: str
    time: int  # in milliseconds since 1970
    replaces: tuple[str, ...] = ()
    # `ReviewSet.digest` of the items that the person saw
    review_digest: str = Field(validation_alias="count", serialization_alias="count")
    image: str
    image_digest: str = Field(default="", validation_alias="digest", serialization_alias="digest")
    about: str  # an item's number, the name of an added grain or an area, or "" for a part
    # An area is "searched" once every grain in it has a box. "open" takes a decision back.
    verdict: Literal["grain", "no grain", "checked", "searched", "draw", "open"]
    box: FiniteEdges
    taxon: Name = ""  # for "no grain", what it had been taken for
    found: FiniteEdges | None = None  # the item's own box, if the person has moved it
    apart: bool = False  # The person saw that it overlaps another drawn grain.
    beside: list[FiniteEdges] = []  # the count's boxes that overlap a drawn grain, but are not it
    seen: bool | None = None  # whether the grain was on the screen. Format 2 does not say.
    draw: Draw | None = None
    by: Name = ""  # the name that its author gave

    @property
    def is_about_a_check(self) -> bool:
        return self.about == DRAW or self.about.startswith(AREA)

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if self.verdict == "grain" and not self.taxon:
            raise ValueError("a grain needs a taxon")
        if self.about == DRAW:
            suitable: tuple[str, ...] = ("draw",) if self.draw else ()
        elif self.is_about_a_check:
            suitable = ("searched", "open")
        else:
            suitable = ("grain", "no grain", "open") if self.about else ("checked", "open")
        if self.verdict not in suitable:
            raise ValueError("the verdict does not suit what it is about")
        return self

    def as_json(self) -> dict[str, Any]:
        """With the keys that files and the review page have."""
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)


class Decisions(BaseModel):
    """decisions.json, or one line of a journal"""

    format: int = FORMAT
    decisions: list[Decision]

    def text(self) -> str:
        decisions = [decision.as_json() for decision in self.decisions]
        return json.dumps({"format": FORMAT, "decisions": decisions}, separators=(",", ":"))


def fault_in(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return "it is cut off, or is not JSON"
    place = ".".join(map(str, error.errors()[0]["loc"]))[:80]
    return f"'{place}' is missing or wrong" if place else "it is not what was expected"


def merged(sets: Iterable[Iterable[Decision]]) -> list[Decision]:
    return list({decision.id: decision for own in sets for decision in own}.values())


def unseen_ids(decisions: Collection[Decision]) -> set[str]:
    """Of the decisions on grains that were not on the screen."""
    at_once = Counter(d.time for d in decisions if d.seen is None)
    checked = {(d.review_digest, d.image, d.time) for d in decisions if d.verdict == "checked"}

    def came_with_a_check(d: Decision) -> bool:
        return any(
            (d.review_digest, d.image, d.time - lag) in checked for lag in range(KEY_MILLISECONDS)
        )

    return {
        d.id
        for d in decisions
        if d.seen is False
        or (d.seen is None and at_once[d.time] > SCREENFUL and not came_with_a_check(d))
    }


def active_decisions(decisions: Collection[Decision]) -> list[Decision]:
    """Those that none of the others replaces, the earliest first."""
    replaced = {id_ for decision in decisions for id_ in decision.replaces}
    left = (d for d in decisions if d.id not in replaced and d.verdict != "open")
    return sorted(left, key=lambda decision: (decision.time, decision.id))
