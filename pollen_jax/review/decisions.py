"""The grains that a person reviews, and the file of decisions that the page saves."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import BaseModel, Field, FiniteFloat, StringConstraints, ValidationError

from pollen_jax.errors import InputError
from pollen_jax.files import read_json, require_format
from pollen_jax.structures import MAX_NAME

FORMAT = 1
Taxon = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_NAME)]
Edges = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


class Item(NamedTuple):
    """A grain as the detector or the labels have it. Its place in the list is its id."""

    image: str
    box: Edges
    taxon: str | None  # None for a box that is only proposed, and counts once it is confirmed
    score: float  # Cards are shown with the lowest first.
    suggestion: str = ""
    note: str = ""
    group: int = 0  # Indeterminate grains that look alike share one, counted from 1.


class Added(BaseModel):
    image: str
    box: Edges
    taxon: Taxon


class Decisions(BaseModel):
    """decisions.json"""

    format: int = FORMAT
    subject: str  # `subject_of` the items that the ids refer to
    taxa: dict[int, Taxon | None] = Field(default_factory=dict)  # by id; None rejects
    added: list[Added] = Field(default_factory=list)
    checked_images: list[str] = Field(default_factory=list)


def subject_of(images: Sequence[str], items: Sequence[Item]) -> str:
    content = json.dumps([list(images), [item[:3] for item in items]])
    return hashlib.sha256(content.encode()).hexdigest()[:16]


def read_decisions(path: Path | None, images: Sequence[str], items: Sequence[Item]) -> Decisions:
    subject = subject_of(images, items)
    if path is None:
        return Decisions(subject=subject)
    require_format(content := read_json(path), FORMAT, path)
    try:
        decisions = Decisions.model_validate(content)
    except ValidationError as error:
        raise InputError(
            f"{path} is no file of decisions. Save it from the page again. {error}"
        ) from error
    if decisions.subject != subject:
        raise InputError(
            f"{path} was saved for other grains than these. Use it with the results that its page "
            "showed."
        )
    named = {*decisions.checked_images, *(grain.image for grain in decisions.added)}
    if not named <= set(images) or not decisions.taxa.keys() <= set(range(len(items))):
        raise InputError(
            f"{path} names a grain or an image that does not exist. Save it from the page again."
        )
    return decisions


def check_added(
    decisions: Decisions, sizes: Mapping[str, tuple[int, int]], path: Path | None
) -> None:
    for grain in decisions.added:
        (x1, y1, x2, y2), (width, height) = grain.box, sizes[grain.image]
        if not (
            x1 < x2 and y1 < y2 and 0 <= (x1 + x2) / 2 <= width and 0 <= (y1 + y2) / 2 <= height
        ):
            raise InputError(
                f"{path} adds a box to {grain.image} that is empty or lies off it: "
                f"{x1:g},{y1:g},{x2:g},{y2:g}. Remove it on the page, and save again."
            )


def decided(items: Sequence[Item], decisions: Decisions) -> list[Added]:
    """The grains that stand after the decisions."""
    taxa = (decisions.taxa.get(id_, item.taxon) for id_, item in enumerate(items))
    kept = [
        Added.model_construct(image=item.image, box=item.box, taxon=t)
        for item, t in zip(items, taxa, strict=True)
        if t
    ]
    return kept + decisions.added
