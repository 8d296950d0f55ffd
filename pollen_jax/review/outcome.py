"""The grains as a set of decisions leaves them. page/review_state.js follows the same rules."""

import functools
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pollen_jax.data.images.recordings import Window
from pollen_jax.errors import InputError
from pollen_jax.ops.boxes import iou
from pollen_jax.review.decisions import Decision, active_decisions, unseen_ids
from pollen_jax.review.recount import Place, carried_over
from pollen_jax.review.review_set import Edges, Item, ReviewSet, contains_centre

DRAWN_TWICE_IOU = 0.5


class Grain(NamedTuple):
    image: str
    box: Edges
    taxon: str
    number: int | None  # of its item, unless it was drawn
    is_settled: bool  # A person has decided on it, and no other decision disagrees.
    is_seen: bool = False  # A person has looked at it, and not just at others of its group.


class Answer(NamedTuple):
    """What a person has made of a box."""

    taxon: str | None  # None for no grain
    box: Edges
    is_settled: bool
    is_seen: bool
    time: int


@dataclass
class Outcome:
    review_set: ReviewSet
    decisions: list[Decision]  # all that were given, for whatever images
    unseen: set[str]  # the ids of those on grains that were not on the screen
    carried: dict[str, Place] = field(default_factory=dict)  # those of earlier counts, by id
    active: dict[Place, list[Decision]] = field(default_factory=dict)
    answers: dict[int, Answer] = field(default_factory=dict)  # by the item's number
    added: list[Grain] = field(default_factory=list)
    # By image and kind: confirmed, changed, rejected or added.
    changes: Counter[tuple[str, str]] = field(default_factory=Counter)
    # By image, the grains whose decisions disagree. The later one counts.
    disputed: Counter[str] = field(default_factory=Counter)
    checked_parts: dict[str, list[Window]] = field(default_factory=dict)  # by image
    checked: list[str] = field(default_factory=list)  # the images of which every part is checked
    to_check_again: list[str] = field(default_factory=list)  # A recount has new grains in them.
    draws: list[Decision] = field(default_factory=list)  # the earliest first
    searched: set[str] = field(default_factory=set)  # the `about` of each searched area

    @functools.cached_property
    def grains(self) -> list[Grain]:
        """Where a person has not decided, with the names that the count gave them."""
        return self.grains_named([item.taxon for item in self.review_set.items])

    @functools.cached_property
    def is_seen(self) -> np.ndarray:
        """[items]"""
        mask = np.zeros(len(self.review_set.items), bool)
        mask[[number for number, answer in self.answers.items() if answer.is_seen]] = True
        return mask

    def grains_named(self, names: Sequence[str | None]) -> list[Grain]:
        """`names` has one for each item, or none if it is no grain. An answer overrules it."""
        grains = []
        for number, (item, name) in enumerate(zip(self.review_set.items, names, strict=True)):
            if (answer := self.answers.get(number)) and answer.taxon:
                facts = answer.is_settled, answer.is_seen
                grains.append(Grain(item.image, answer.box, answer.taxon, number, *facts))
            elif name and not answer:
                grains.append(Grain(item.image, item.box, name, number, False))
        return grains + self.added

    def authors(self, images: Collection[str]) -> list[str]:
        """Those who gave a name with the decisions that hold in these images."""
        own = set(images)
        held = (d for place, each in self.active.items() if place.image in own for d in each)
        return sorted({decision.by for decision in held} - {""})

    def summary(self, images: Collection[str] | None = None) -> str:
        """Of what was decided in these images, or else in all."""
        own = self.review_set.by_name.keys() if images is None else set(images)
        kinds = Counter[str]()
        for (image, kind), count in self.changes.items():
            kinds.update({kind: count} if image in own else {})
        changes = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
        return f"{changes or 'no decisions'}; {len(own & set(self.checked))} images fully checked"


def outcome_of(review_set: ReviewSet, decisions: list[Decision]) -> Outcome:
    unseen, active = unseen_ids(decisions), active_decisions(decisions)
    carried = carried_over(review_set, decisions, unseen)
    check_places(review_set, active)
    result = Outcome(review_set, decisions, unseen)
    for d in active:
        is_for_this_set = d.review_digest == review_set.digest
        if d.draw:
            result.draws.append(d)
        elif d.is_about_a_check:
            result.searched.add(d.about)
        elif place := Place(d.image, d.about) if is_for_this_set else carried.get(d.id):
            result.active.setdefault(place, []).append(d)

    drawn = {
        place: own
        for place, own in result.active.items()
        if place.about
        and not place.about.isdecimal()
        and not review_set.by_name[place.image].cedes(own[-1].box)
    }
    on_items = {int(p.about): own for p, own in result.active.items() if p.about.isdecimal()}
    for number, own in sorted(on_items.items()):
        item = review_set.items[number]
        result.answers[number] = _resolved(own, item.image, item, result)
    for place, own in _merge_duplicates(drawn).items():
        taxon, box, is_settled, *_ = _resolved(own, place.image, None, result)
        if taxon:
            result.added.append(Grain(place.image, box, taxon, None, is_settled, True))
    for place, own in result.active.items():
        if not place.about:
            _add_checked_parts(place.image, own, carried, result)
    result.carried = {d.id: carried[d.id] for d in active if d.id in carried}
    return result


def _add_checked_parts(
    name: str, checks: list[Decision], carried: dict[str, Place], result: Outcome
) -> None:
    """A person has seen every box in a checked part, and has let those without an answer stand."""
    review_set, answers = result.review_set, result.answers
    items = {number: review_set.items[number] for number in review_set.numbers_in[name]}
    # A check that is carried over lapses where this count has a grain that nobody has decided on.
    new = [item.box for number, item in items.items() if item.taxon and number not in answers]
    stale = [d for d in checks if d.id in carried and any(contains_centre(d.box, b) for b in new)]
    for decision in stale:
        del carried[decision.id]
    every = review_set.parts_of(review_set.by_name[name])
    parts = [p for p in every if any(_covers(d.box, p) for d in checks if d not in stale)]
    result.checked_parts[name] = parts
    if is_whole := len(parts) == len(every):
        result.checked.append(name)
    elif stale:
        result.to_check_again.append(name)
    for number, item in items.items():
        if is_whole or any(contains_centre(part, item.box) for part in parts):
            standing = Answer(item.taxon, item.box, False, True, 0)
            answers[number] = answers.get(number, standing)._replace(is_seen=True)


def check_places(review_set: ReviewSet, decisions: Iterable[Decision]) -> None:
    """Refuses what no page of this count can have saved."""
    for d in (d for d in decisions if d.review_digest == review_set.digest):
        number, items = int(d.about[:20]) if d.about.isdecimal() else None, review_set.items
        if d.image not in review_set.by_name or (
            number is not None and (number >= len(items) or items[number].image != d.image)
        ):
            raise InputError("A decision names a grain or an image that does not exist.")
        if d.verdict != "grain" or (number is not None and d.box == items[number].box):
            continue
        x1, y1, x2, y2 = d.box
        if not (
            x1 < x2
            and y1 < y2
            and contains_centre((0, 0, *review_set.by_name[d.image].size), d.box)
        ):
            raise InputError(
                f"A decision gives {d.image} a box that is empty or lies off it: "
                f"{x1:g},{y1:g},{x2:g},{y2:g}. Remove it on the page, and save again."
            )


def _resolved(own: list[Decision], image: str, item: Item | None, result: Outcome) -> Answer:
    """The latest decision gives the taxon, and a box that any decision for that taxon has moved
    stays moved. The change, and any conflict, is noted in `result`."""
    taxon = own[-1].taxon if own[-1].verdict == "grain" else None
    box, is_disputed, is_seen = item.box if item else own[-1].box, False, False
    for d in own:
        if (d.taxon if d.verdict == "grain" else None) != taxon:
            is_disputed = True
            continue
        box = d.box if not item or d.box != item.box else box
        is_seen |= d.id not in result.unseen
    if is_disputed:
        result.disputed[image] += 1
    if taxon:
        kind = "added" if not item else "confirmed" if taxon == item.taxon else "changed"
        result.changes[image, kind] += 1
    elif item:  # A drawn box that is removed again changes nothing.
        result.changes[image, "rejected"] += 1
    return Answer(taxon, box, not is_disputed, is_seen, own[-1].time)


def _merge_duplicates(drawn: dict[Place, list[Decision]]) -> dict[Place, list[Decision]]:
    """Joins drawn boxes that overlap: two people, or two tabs, may have boxed the same grain."""
    joined: dict[Place, list[Decision]] = {}
    earlier: dict[str, dict[Place, Edges]] = {}
    for place in sorted(drawn):
        own, home = drawn[place], place
        if own[-1].verdict == "grain" and not own[-1].apart:
            others = earlier.setdefault(place.image, {})
            overlaps = iou(np.reshape(list(others.values()), (-1, 4)), np.array(own[-1].box))
            if len(duplicates := np.flatnonzero(overlaps >= DRAWN_TWICE_IOU)):
                home = list(others)[duplicates[0]]
            else:
                others[place] = own[-1].box
        joined[home] = active_decisions([*joined.get(home, ()), *own])
    return joined


def _covers(box: Edges, part: Edges) -> bool:
    return box[0] <= part[0] and box[1] <= part[1] and box[2] >= part[2] and box[3] >= part[3]
