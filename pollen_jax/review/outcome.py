"""The grains that stand after a set of decisions. page/review_state.js follows the same rules."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pollen_jax.errors import InputError
from pollen_jax.ops.boxes import iou
from pollen_jax.review.decisions import Decision, standing
from pollen_jax.review.recount import Place, carried_over
from pollen_jax.review.subject import Edges, Item, Subject, holds_middle

DRAWN_TWICE_IOU = 0.5


class Grain(NamedTuple):
    image: str
    box: Edges
    taxon: str
    number: int | None  # of its item, unless it was drawn
    is_settled: bool  # A person has decided on it, and no other decision disagrees.


@dataclass
class Outcome:
    decisions: list[Decision]  # all that were given, for whatever images
    carried: dict[str, Place]  # where those of earlier counts belong, by their ids
    grains: list[Grain]
    changes: Counter[str]  # confirmed, changed, rejected and added
    disputed: Counter[str]  # by image, the grains whose decisions disagree. The later one counts.
    checked: list[str]  # the images of which every part is checked
    to_check_again: list[str]  # those in which a recount has found new grains

    def __str__(self) -> str:
        changes = ", ".join(f"{count} {what}" for what, count in self.changes.items())
        return f"{changes or 'no decisions'}; {len(self.checked)} images fully checked"


def outcome_of(subject: Subject, decisions: list[Decision]) -> Outcome:
    carried, stands = carried_over(subject, decisions), standing(decisions)
    check_places(subject, stands)
    at: dict[Place, list[Decision]] = {}
    for d in stands:
        if place := Place(d.image, d.about) if d.count == subject.count else carried.get(d.id):
            at.setdefault(place, []).append(d)

    checks = {place.image: at.pop(place) for place in list(at) if not place.about}
    on_items = {int(place.about): at.pop(place) for place in list(at) if place.about.isdecimal()}
    result = Outcome(decisions, {}, [], Counter(), Counter(), [], [])
    for number, item in enumerate(subject.items):
        if number in on_items:
            _settle(on_items[number], item.image, item, number, result)
        elif item.taxon:
            result.grains.append(Grain(item.image, item.box, item.taxon, number, False))
    for place, own in _without_twins(at).items():
        _settle(own, place.image, None, None, result)

    for name, own in checks.items():
        unseen = [subject.items[n].box for n in subject.numbers_in[name] if n not in on_items]
        stale = [d for d in own if d.id in carried and any(holds_middle(d.box, b) for b in unseen)]
        for decision in stale:
            del carried[decision.id]
        boxes = [d.box for d in own if d not in stale]
        parts = subject.parts_of(subject.by_name[name])
        if all(any(_covers(box, part) for box in boxes) for part in parts):
            result.checked.append(name)
        elif stale:
            result.to_check_again.append(name)
    result.carried = {d.id: carried[d.id] for d in stands if d.id in carried}
    return result


def check_places(subject: Subject, decisions: Iterable[Decision]) -> None:
    """Refuses what no page of this count can have saved."""
    for d in (d for d in decisions if d.count == subject.count):
        number, items = int(d.about[:20]) if d.about.isdecimal() else None, subject.items
        if d.image not in subject.by_name or (
            number is not None and (number >= len(items) or items[number].image != d.image)
        ):
            raise InputError("A decision names a grain or an image that does not exist.")
        if d.verdict != "grain" or (number is not None and d.box == items[number].box):
            continue
        x1, y1, x2, y2 = d.box
        if not (
            x1 < x2 and y1 < y2 and holds_middle((0, 0, *subject.by_name[d.image].size), d.box)
        ):
            raise InputError(
                f"A decision gives {d.image} a box that is empty or lies off it: "
                f"{x1:g},{y1:g},{x2:g},{y2:g}. Remove it on the page, and save again."
            )


def _settle(
    own: list[Decision], image: str, item: Item | None, number: int | None, result: Outcome
) -> None:
    said = [d.taxon if d.verdict == "grain" else None for d in own]
    taxon, is_disputed = said[-1], len(set(said)) > 1
    if is_disputed:
        result.disputed[image] += 1
    if not taxon:
        result.changes += Counter(rejected=bool(item))
        return
    boxes = [d.box for d, name in zip(own, said, strict=True) if name == taxon]
    box = next((box for box in reversed(boxes) if not item or box != item.box), boxes[-1])
    result.grains.append(Grain(image, box, taxon, number, not is_disputed))
    result.changes["added" if not item else "confirmed" if taxon == item.taxon else "changed"] += 1


def _without_twins(drawn: dict[Place, list[Decision]]) -> dict[Place, list[Decision]]:
    """Two people, or two tabs, may each have boxed one missed grain."""
    joined: dict[Place, list[Decision]] = {}
    earlier: dict[str, dict[Place, Edges]] = {}
    for place in sorted(drawn):
        own, home = drawn[place], place
        if own[-1].verdict == "grain" and not own[-1].apart:
            others = earlier.setdefault(place.image, {})
            overlaps = iou(np.reshape(list(others.values()), (-1, 4)), np.array(own[-1].box))
            if len(twins := np.flatnonzero(overlaps >= DRAWN_TWICE_IOU)):
                home = list(others)[twins[0]]
            else:
                others[place] = own[-1].box
        joined[home] = standing([*joined.get(home, ()), *own])
    return joined


def _covers(box: Edges, part: Edges) -> bool:
    return box[0] <= part[0] and box[1] <= part[1] and box[2] >= part[2] and box[3] >= part[3]
