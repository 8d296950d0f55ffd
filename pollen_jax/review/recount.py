"""Finding, in this count, the grains that decisions on an earlier count were about."""

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from pollen_jax.ops.boxes import centres, iou, is_same_grain
from pollen_jax.review.decisions import Decision, active_decisions
from pollen_jax.review.review_set import ReviewImage, ReviewSet, contains_centre

# A rejected box was often a second one on a real grain, which must not be lost with it.
SAME_REJECTED_IOU = 0.7
NEIGHBOURS = 4


class Place(NamedTuple):
    image: str
    about: str  # as in a decision


def carried_over(
    review_set: ReviewSet, decisions: Sequence[Decision], unseen: Container[str]
) -> dict[str, Place]:
    """Where each decision on an earlier count belongs in this one, by the decision's id.

    A named grain that this count lacks is kept as a drawn one, unless its id is `unseen`: then only
    the earlier model has vouched for it. Each earlier count is matched on its own, so that later
    decisions cannot move a match.
    """
    by_digest = review_set.by_digest
    earlier: dict[tuple[str, str, str], list[Decision]] = {}
    for d in decisions:
        is_earlier = d.review_digest != review_set.digest and not d.is_about_a_check
        if is_earlier and d.image_digest in by_digest:
            earlier.setdefault((d.review_digest, d.image, d.image_digest), []).append(d)

    places = {}
    for (review_digest, name, digest), own in earlier.items():
        if not (image := image_called(name, by_digest[digest])):
            continue
        own = active_decisions(own)
        matches = _matches(list({d.about: d for d in own if d.about}.values()), image, review_set)
        for d in own:
            if d.about in matches:
                places[d.id] = Place(image.name, str(matches[d.about]))
            elif d.verdict == "checked":
                places[d.id] = Place(image.name, "")
            elif (
                d.verdict == "grain" and d.id not in unseen and contains_centre(image.region, d.box)
            ):
                places[d.id] = Place(image.name, f"{review_digest} {d.about}")
    return places


def image_called(name: str, alike: list[ReviewImage]) -> ReviewImage | None:
    """Chooses among images of one digest, which are copies of one file or its several fields."""
    same = [image for image in alike if image.name == name] or [
        image
        for image in alike
        if image.name.endswith(f"/{name}") or name.endswith(f"/{image.name}")
    ]
    return next((each[0] for each in (same, alike) if len(each) == 1), None)


def _matches(
    decisions: list[Decision], image: ReviewImage, review_set: ReviewSet
) -> dict[str, int]:
    """Greedy one-to-one matching of each decision's `about` to an item's number.

    Named grains come before rejected ones, and then the higher IoU first.
    """
    matches: dict[str, int] = {}
    taken = set()
    for *_, about, number in sorted(_candidates(decisions, image, review_set), reverse=True):
        if about not in matches and number not in taken:
            matches[about] = number
            taken.add(number)
    return matches


def _candidates(
    decisions: list[Decision], image: ReviewImage, review_set: ReviewSet
) -> Iterator[tuple[bool, float, str, int]]:
    """Whether the decision names a grain, the IoU, its `about`, and the item's number."""
    items = review_set.items
    numbers = np.array(review_set.numbers_in[image.name])
    tried = [(d, box) for d in decisions for box in (d.box, d.found) if box]
    if not len(numbers) or not tried:
        return
    boxes, ranks = np.array([box for _, box in tried]), range(1, min(NEIGHBOURS, len(numbers)) + 1)
    near = numbers[KDTree(centres(review_set.boxes[numbers])).query(centres(boxes), list(ranks))[1]]
    overlaps = iou(boxes[:, None], review_set.boxes[near])
    for row, column in np.argwhere(is_same_grain(boxes[:, None], review_set.boxes[near])).tolist():
        decision, number, overlap = tried[row][0], int(near[row, column]), overlaps[row, column]
        if decision.verdict == "grain":
            others = np.reshape(decision.beside, (-1, 4))
            if not (iou(others, review_set.boxes[number]) > overlap).any():
                yield True, overlap, decision.about, number
        elif review_set.is_audit:  # Labels do not move, so only the very same one is meant.
            if overlap > 0.999 and (items[number].taxon or "") == decision.taxon:
                yield False, overlap, decision.about, number
        elif overlap >= SAME_REJECTED_IOU:
            yield False, overlap, decision.about, number
