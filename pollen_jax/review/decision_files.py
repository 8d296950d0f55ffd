"""Opening files of decisions. What earlier releases saved is converted here, and nowhere else.

Two things have changed since the first release:

- A file of format 1 holds the whole state of one review, not a list of decisions.
- Earlier audits numbered the box suggested for a loose label as an item of its own. Decisions
  made on their pages, in either format, carry that numbering and its digest.

page/decision_files.js converts in the same way, and gives the decisions the same ids.
"""

import contextlib
import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from pollen_jax.console import log
from pollen_jax.errors import InputError
from pollen_jax.files import read_text, require_format
from pollen_jax.review.decisions import FORMAT, Decision, Decisions, FiniteEdges, Taxon, fault_in
from pollen_jax.review.review_set import Edges, Item, ReviewSet

_FORMAT_1_ID = "format 1 "  # starts the id of each decision that comes from such a file


class _Format1(BaseModel):
    class Added(BaseModel):
        image: str
        box: FiniteEdges
        taxon: Taxon

    subject: str  # the digest of the review set
    taxa: dict[int, Taxon | None] = {}  # by the item's number. None rejects the item.
    added: list[Added] = []
    checked_images: list[str] = []


class _EarlierNumbering(NamedTuple):
    review_set: ReviewSet  # as earlier releases listed its items
    abouts: dict[str, str]  # an earlier item's number → today's `Decision.about`, where they differ


class DecisionFiles:
    """The files that a command is given. They are read at once, so a damaged one stops it early."""

    def __init__(self, given: Sequence[Path], applied: Sequence[Path] = ()) -> None:
        """`applied` are where earlier calls of the command may have saved what they applied."""
        self.applied = [path for path in applied if path.exists()]
        self._contents = {path: _read_any_format(path) for path in (*self.applied, *given)}

    def image_digests(self) -> set[str]:
        """Of the images that the decisions are about, as far as the files record them."""
        lists = (content for content in self._contents.values() if isinstance(content, list))
        return {decision.image_digest for decisions in lists for decision in decisions}

    def decisions_by_file(self, review_set: ReviewSet) -> dict[Path, list[Decision]]:
        """In today's format, and with today's numbers for the items of `review_set`."""
        earlier = _earlier_numbering(review_set)
        by_file = {}
        for path, content in self._contents.items():
            if isinstance(content, _Format1):
                content = _from_format_1(content, earlier.review_set, path)
            by_file[path] = [_renumbered(decision, earlier, review_set) for decision in content]
        if any(isinstance(own, _Format1) for own in self._contents.values()):
            given = [d for path, own in by_file.items() if path not in self.applied for d in own]
            for path in self.applied:
                by_file[path] = _not_superseded(by_file[path], given, earlier.review_set.digest)
        return by_file


def read_decisions(path: Path) -> list[Decision]:
    """For a file that only today's format can be in: a journal, or what a command has applied.

    A journal ends in .jsonl. Its last line is left out if a kill has cut it short.
    """
    text = read_text(path)
    return parsed_batches(text.split("\n")[:-1] if path.suffix == ".jsonl" else [text], path)


def parsed_batches(batches: Iterable[str], path: Path) -> list[Decision]:
    with _refusing_damage(path):
        parsed = [Decisions.model_validate(_checked_json(batch, path)) for batch in batches]
    return [decision for batch in parsed for decision in batch.decisions]


def earlier_digest(review_set: ReviewSet) -> str:
    """The digest that earlier releases gave these items. The page needs it for its own files."""
    return _earlier_numbering(review_set).review_set.digest


def _read_any_format(path: Path) -> list[Decision] | _Format1:
    if path.suffix == ".jsonl":
        return read_decisions(path)
    with _refusing_damage(path):
        content = _checked_json(read_text(path), path)
        if content["format"] == 1:
            return _Format1.model_validate(content)
        return Decisions.model_validate(content).decisions


def _checked_json(text: str, path: Path) -> Any:
    require_format(content := json.loads(text), FORMAT, path)
    return content


@contextlib.contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (json.JSONDecodeError, RecursionError, ValidationError) as error:
        raise InputError(
            f"{path} is damaged, or is no file of decisions: {fault_in(error)}. Save it from the "
            "review page again."
        ) from error


def _earlier_numbering(review_set: ReviewSet) -> _EarlierNumbering:
    """An earlier audit listed the labels, and then every suggested box, the most suspect first.

    The box suggested for a loose label is no item today, so a decision on it is a drawn grain.
    """
    if not review_set.is_audit:
        return _EarlierNumbering(review_set, {})
    items, abouts = [item for item in review_set.items if item.taxon], {}
    for number, item in sorted(enumerate(review_set.items), key=lambda pair: pair[1].score):
        if item.suggested_box:
            abouts[str(len(items))] = f"drawn for {number}" if item.taxon else str(number)
            items.append(Item(item.image, item.suggested_box, None, item.score))
    return _EarlierNumbering(ReviewSet(review_set.images, items, is_audit=True), abouts)


def _renumbered(decision: Decision, earlier: _EarlierNumbering, review_set: ReviewSet) -> Decision:
    """It keeps its id, so that those that replace it still do."""
    if decision.review_digest != earlier.review_set.digest or not earlier.abouts:
        return decision
    about = earlier.abouts.get(decision.about, decision.about)
    was_an_item = decision.about.isdecimal() and not about.isdecimal()
    apart = decision.apart or was_an_item  # An item was never merged with a drawn grain.
    return decision.model_copy(
        update={"review_digest": review_set.digest, "about": about, "apart": apart}
    )


def _not_superseded(applied: list[Decision], given: list[Decision], digest: str) -> list[Decision]:
    """A file of format 1 holds the whole of its review, so it takes the place of an earlier one."""
    from_format_1 = {d.id for d in applied if d.id.startswith(f"{_FORMAT_1_ID}{digest}")}
    if superseded := from_format_1 - {decision.id for decision in given}:
        log.warning(f"{len(superseded)} decisions of an earlier file of format 1 no longer apply.")
    return [decision for decision in applied if decision.id not in superseded]


def _from_format_1(old: _Format1, review_set: ReviewSet, path: Path) -> list[Decision]:
    if old.subject != review_set.digest:
        raise InputError(
            f"{path} was saved for other grains than these. Use it with the results that its page "
            "showed."
        )
    images, items = review_set.by_name, review_set.items
    named = {*old.checked_images, *(grain.image for grain in old.added)}
    if not named <= images.keys() or not old.taxa.keys() <= set(range(len(items))):
        raise InputError(
            f"{path} names a grain or an image that does not exist. Save it from the page again."
        )

    def decision(
        image: str,
        about: str,
        verdict: Literal["grain", "no grain", "checked"],
        box: Edges,
        taxon: str,
    ) -> Decision:
        return Decision(
            id=f"{_FORMAT_1_ID}{review_set.digest}|{about or image}|{verdict}|{taxon}",
            time=0,
            review_digest=review_set.digest,
            image=image,
            image_digest=images[image].digest,
            about=about,
            verdict=verdict,
            box=box,
            taxon=taxon,
            apart=about.startswith("drawn"),
        )

    made, places = [], Counter[str]()
    for number, taxon in old.taxa.items():
        item = items[number]
        if taxon:
            made.append(decision(item.image, str(number), "grain", item.box, taxon))
        else:
            made.append(decision(item.image, str(number), "no grain", item.box, item.taxon or ""))
    for grain in old.added:
        place = ",".join([grain.image, *(str(math.floor(edge)) for edge in grain.box)])
        places[place] += 1
        made.append(
            decision(grain.image, f"drawn {place} {places[place]}", "grain", grain.box, grain.taxon)
        )
    for name in old.checked_images:
        made.append(decision(name, "", "checked", images[name].region, ""))
    return made
