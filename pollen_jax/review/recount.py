"""Finding, in this count, the grains that decisions on an earlier count were about."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from pollen_jax.ops.boxes import centres, iou
from pollen_jax.review.decisions import Decision, standing
from pollen_jax.review.subject import Shown, Subject, holds_middle

SAME_GRAIN_IOU = 0.4
# A rejected box was often a second one on a real grain, which must not be lost with it.
SAME_REJECTED_IOU = 0.7
NEIGHBOURS = 4


class Place(NamedTuple):
    image: str
    about: str  # as in a decision


def carried_over(subject: Subject, decisions: Sequence[Decision]) -> dict[str, Place]:
    """By id. A named grain that this count lacks stands as a drawn one.

    Each earlier count is matched on its own, so that later decisions cannot move a match.
    """
    by_digest: dict[str, list[Shown]] = {}
    for shown in (shown for shown in subject.images if shown.digest):
        by_digest.setdefault(shown.digest, []).append(shown)
    earlier: dict[tuple[str, str, str], list[Decision]] = {}
    for decision in (d for d in decisions if d.count != subject.count and d.digest in by_digest):
        earlier.setdefault((decision.count, decision.image, decision.digest), []).append(decision)

    places = {}
    for (count, name, digest), own in earlier.items():
        if not (image := _image_called(name, by_digest[digest])):
            continue
        own = standing(own)
        matches = _matches(list({d.about: d for d in own if d.about}.values()), image, subject)
        for d in own:
            if d.about in matches:
                places[d.id] = Place(image.name, str(matches[d.about]))
            elif d.verdict == "checked":
                places[d.id] = Place(image.name, "")
            elif d.verdict == "grain" and holds_middle(image.region, d.box):
                places[d.id] = Place(image.name, f"{count} {d.about}")
    return places


def _image_called(name: str, alike: list[Shown]) -> Shown | None:
    """`alike` have the right digest: they are copies of one file, or its several fields."""
    same = [image for image in alike if image.name == name] or [
        image
        for image in alike
        if image.name.endswith(f"/{name}") or name.endswith(f"/{image.name}")
    ]
    return next((each[0] for each in (same, alike) if len(each) == 1), None)


def _matches(decisions: list[Decision], image: Shown, subject: Subject) -> dict[str, int]:
    """What each decision is about → an item. Named grains choose first, and none shares an item."""
    matches: dict[str, int] = {}
    taken = set()
    for *_, about, number in sorted(_candidates(decisions, image, subject), reverse=True):
        if about not in matches and number not in taken:
            matches[about] = number
            taken.add(number)
    return matches


def _candidates(
    decisions: list[Decision], image: Shown, subject: Subject
) -> Iterator[tuple[bool, float, str, int]]:
    items = subject.items
    numbers = np.array(
        [n for n in subject.numbers_in[image.name] if items[n].taxon or items[n].reason]
    )
    tried = [(d, box) for d in decisions for box in (d.box, d.found) if box]
    if not len(numbers) or not tried:
        return
    boxes, ranks = np.array([box for _, box in tried]), range(1, min(NEIGHBOURS, len(numbers)) + 1)
    near = numbers[KDTree(centres(subject.boxes[numbers])).query(centres(boxes), list(ranks))[1]]
    overlaps = iou(boxes[:, None], subject.boxes[near])
    for row, column in np.argwhere(overlaps >= SAME_GRAIN_IOU).tolist():
        decision, number, overlap = tried[row][0], int(near[row, column]), overlaps[row, column]
        if decision.verdict == "grain":
            yield True, overlap, decision.about, number
        elif subject.is_audit:  # Labels do not move, so only the very same one is meant.
            if overlap > 0.999 and (items[number].taxon or "") == decision.taxon:
                yield False, overlap, decision.about, number
        elif overlap >= SAME_REJECTED_IOU:
            yield False, overlap, decision.about, number
