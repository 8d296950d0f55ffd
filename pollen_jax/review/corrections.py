"""A labelled set with the decisions of its audit."""

from dataclasses import replace

from pollen_jax.review.outcome import Grain, Outcome
from pollen_jax.review.review_set import ReviewSet
from pollen_jax.structures import INDETERMINATE, Box, LabelledSet


def corrected(data: LabelledSet, review_set: ReviewSet, outcome: Outcome) -> LabelledSet:
    """A label that no decision changes stays as it is, whatever the audit called it."""
    boxes: dict[str, list[Box | None]] = {image.name: list(image.boxes) for image in data.images}
    after = {grain.number: grain for grain in outcome.grains if grain.number is not None}
    for image in (image for image in data.images if image.name in review_set.by_name):
        places: dict[tuple[float, ...], list[int]] = {}
        for place, box in enumerate(image.boxes):
            if box.role == "grain":
                places.setdefault(box[:4], []).append(place)
        for number in review_set.numbers_in[image.name]:
            item, grain = review_set.items[number], after.get(number)
            if item.taxon:
                place = places[item.box].pop(0)
                label = image.boxes[place]
                if grain and grain.taxon == item.taxon:
                    boxes[image.name][place] = Box(*grain.box, *label[4:])
                else:
                    boxes[image.name][place] = grain and _box(grain)
    for grain in outcome.grains:
        if grain.number is None or not review_set.items[grain.number].taxon:
            boxes[grain.image].append(_box(grain))
    images = (replace(i, boxes=tuple(filter(None, boxes[i.name]))) for i in data.images)
    return replace(data, images=tuple(images))


def _box(grain: Grain) -> Box:
    return Box(*grain.box, grain.taxon, "difficult" if grain.taxon == INDETERMINATE else "grain")
