"""The grains as a set of decisions leaves them. page/review_state.js follows the same rules."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pollen_jax.errors import InputError
from pollen_jax.ops.boxes import iou
from pollen_jax.review.decisions import Decision, active_decisions
from pollen_jax.review.recount import Place, carried_over
from pollen_jax.review.review_set import Edges, Item, ReviewSet, contains_centre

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


def outcome_of(review_set: ReviewSet, decisions: list[Decision]) -> Outcome:
    carried, active = carried_over(review_set, decisions), active_decisions(decisions)
    check_places(review_set, active)
    by_place: dict[Place, list[Decision]] = {}
    for d in active:
        is_for_this_set = d.review_digest == review_set.digest
        place = Place(d.image, d.about) if is_for_this_set else carried.get(d.id)
        if place:
            by_place.setdefault(place, []).append(d)

    checks = {place.image: by_place.pop(place) for place in list(by_place) if not place.about}
    on_items = {
        int(place.about): by_place.pop(place) for place in list(by_place) if place.about.isdecimal()
    }
    result = Outcome(decisions, {}, [], Counter(), Counter(), [], [])
    for number, item in enumerate(review_set.items):
        if number in on_items:
            _resolve(on_items[number], item.image, item, number, result)
        elif item.taxon:
            result.grains.append(Grain(item.image, item.box, item.taxon, number, False))
    for place, own in _merge_duplicates(by_place).items():
        _resolve(own, place.image, None, None, result)

    # A check that is carried over lapses where this count has a grain that nobody has decided on.
    for name, own in checks.items():
        unseen = [review_set.items[n].box for n in review_set.numbers_in[name] if n not in on_items]
        stale = [
            d for d in own if d.id in carried and any(contains_centre(d.box, b) for b in unseen)
        ]
        for decision in stale:
            del carried[decision.id]
        boxes = [d.box for d in own if d not in stale]
        parts = review_set.parts_of(review_set.by_name[name])
        if all(any(_covers(box, part) for box in boxes) for part in parts):
            result.checked.append(name)
        elif stale:
            result.to_check_again.append(name)
    result.carried = {d.id: carried[d.id] for d in active if d.id in carried}
    return result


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


def _resolve(
    own: list[Decision], image: str, item: Item | None, number: int | None, result: Outcome
) -> None:
    """Adds the grain that its decisions leave to `result`. The latest decision gives the taxon,
    and a box that any decision for that taxon has moved stays moved."""
    taxa = [d.taxon if d.verdict == "grain" else None for d in own]
    taxon, is_disputed = taxa[-1], len(set(taxa)) > 1
    if is_disputed:
        result.disputed[image] += 1
    if not taxon:
        if item:  # A drawn box that is removed again changes nothing.
            result.changes["rejected"] += 1
        return
    boxes = [d.box for d, name in zip(own, taxa, strict=True) if name == taxon]
    box = next((box for box in reversed(boxes) if not item or box != item.box), boxes[-1])
    result.grains.append(Grain(image, box, taxon, number, not is_disputed))
    result.changes["added" if not item else "confirmed" if taxon == item.taxon else "changed"] += 1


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
