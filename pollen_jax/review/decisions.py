"""A person's decisions, and the files that hold them.

A decision is never changed or removed: a later one names those that it replaces. So two sets merge
by union, in any order, and an old file cannot undo newer work. page/decisions.js is the twin.
"""

import json
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, FiniteFloat, StringConstraints, ValidationError, model_validator

from pollen_jax.errors import InputError
from pollen_jax.files import read_text, require_format
from pollen_jax.structures import MAX_NAME

FORMAT = 2
Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_NAME)]
FiniteEdges = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


class Decision(BaseModel):
    id: str
    time: int  # in milliseconds since 1970
    replaces: tuple[str, ...] = ()
    count: str  # `Subject.count` of the grains that the person saw
    image: str
    digest: str = ""  # the image's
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


class Decisions(BaseModel):
    """decisions.json, or one line of a journal"""

    format: int = FORMAT
    decisions: list[Decision]

    def text(self) -> str:
        listed = self.model_dump(mode="json", exclude_defaults=True)
        return json.dumps({"format": FORMAT, **listed}, separators=(",", ":"))


class Format1(BaseModel):
    """The whole state of one review. It cannot tell which of two files is the later."""

    class Added(BaseModel):
        image: str
        box: FiniteEdges
        taxon: Annotated[Name, StringConstraints(min_length=1)]

    subject: str
    taxa: dict[int, Annotated[Name, StringConstraints(min_length=1)] | None] = {}
    added: list[Added] = []
    checked_images: list[str] = []


def read_decisions(path: Path) -> list[Decision] | Format1:
    """A journal ends in .jsonl. Its last line is left out if a kill has cut it short."""
    text = read_text(path)
    try:
        if path.suffix == ".jsonl":
            lines = [_of_our_format(line, path) for line in text.split("\n")[:-1]]
            return [d for line in lines for d in Decisions.model_validate(line).decisions]
        content = _of_our_format(text, path)
        if content["format"] == 1:
            return Format1.model_validate(content)
        return Decisions.model_validate(content).decisions
    except (json.JSONDecodeError, RecursionError, ValidationError) as error:
        raise InputError(
            f"{path} is damaged, or is no file of decisions: {fault_in(error)}. Save it from the "
            "review page again."
        ) from error


def _of_our_format(text: str, path: Path) -> Any:
    require_format(content := json.loads(text), FORMAT, path)
    return content


def fault_in(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return "it is cut off, or is not JSON"
    place = ".".join(map(str, error.errors()[0]["loc"]))[:80]
    return f"'{place}' is missing or wrong" if place else "it is not what was expected"


def merged(sets: Iterable[Iterable[Decision]]) -> list[Decision]:
    return list({decision.id: decision for own in sets for decision in own}.values())


def standing(decisions: Collection[Decision]) -> list[Decision]:
    """Those that none of the others replaces, the earliest first."""
    replaced = {id_ for decision in decisions for id_ in decision.replaces}
    left = (d for d in decisions if d.id not in replaced and d.verdict != "open")
    return sorted(left, key=lambda decision: (decision.time, decision.id))
