"""A person's decisions on grains.

A decision is never changed or removed: a later one names those that it replaces. So two sets merge
by union, in any order, and an old file cannot undo newer work. page/decisions.js does the same.
"""

import json
from collections.abc import Collection, Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    StringConstraints,
    ValidationError,
    model_validator,
)

from pollen_jax.structures import MAX_NAME

FORMAT = 2
Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_NAME)]
FiniteEdges = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


class Decision(BaseModel):
    model_config = ConfigDict(populate_by_name=True)

    id: str
    time: int  # in milliseconds since 1970
    replaces: tuple[str, ...] = ()
    # `ReviewSet.digest` of the items that the person saw
    review_digest: str = Field(validation_alias="count", serialization_alias="count")
    image: str
    image_digest: str = Field(default="", validation_alias="digest", serialization_alias="digest")
    about: str  # an item's number, the name of a drawn grain, or "" for a part of the image
    verdict: Literal["grain", "no grain", "checked", "open"]  # The last takes a decision back.
    box: FiniteEdges
    taxon: Name = ""  # for "no grain", what it had been taken for
    found: FiniteEdges | None = None  # the item's own box, if the person has moved it
    apart: bool = False  # The person saw that it overlaps another drawn grain.

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if self.verdict == "grain" and not self.taxon:
            raise ValueError("a grain needs a taxon")
        if self.verdict not in (
            ("grain", "no grain", "open") if self.about else ("checked", "open")
        ):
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


def active_decisions(decisions: Collection[Decision]) -> list[Decision]:
    """Those that none of the others replaces, the earliest first."""
    replaced = {id_ for decision in decisions for id_ in decision.replaces}
    left = (d for d in decisions if d.id not in replaced and d.verdict != "open")
    return sorted(left, key=lambda decision: (decision.time, decision.id))
