"""From answers that are given in Python to decisions, like those that the review page makes."""

import time
import uuid
from collections.abc import Collection
from typing import Any, Literal

import numpy as np
from pydantic import TypeAdapter, ValidationError

from pollen_jax.errors import InputError, did_you_mean
from pollen_jax.ops.boxes import iou, is_same_grain, share_inside
from pollen_jax.review.decisions import Decision, FiniteEdges, Taxon
from pollen_jax.review.draws import Unit
from pollen_jax.review.outcome import Outcome
from pollen_jax.review.recount import Place
from pollen_jax.review.review_set import Edges, contains_centre
from pollen_jax.structures import MAX_NAME

# A box that nobody has named stands for a grain only if it fits this well. Asked about a looser
# one, a person may well reject it, and then its grain is a missed one.
FITTING_IOU = 0.4
Listed = list[tuple[Edges, str]]
_TAXON, _LISTED = (
    TypeAdapter[str | None](Taxon | None),
    TypeAdapter(list[tuple[FiniteEdges, Taxon]]),
)


def require_sample(sample: str, samples: Collection[str]) -> None:
    if sample not in samples:
        raise InputError(f"There is no sample '{sample}'. {did_you_mean(sample, samples)}")


def checked_taxon(answer: Any) -> str | None:
    try:
        return _TAXON.validate_python(answer)
    except ValidationError as error:
        raise InputError(
            f"The answer about a grain is its taxon, in 1 to {MAX_NAME} letters, or None for no "
            f"grain. It cannot be {answer!r:.80}."
        ) from error


def checked_grains(answer: Any, area: Unit) -> Listed:
    try:
        listed = _LISTED.validate_python(answer)
    except ValidationError as error:
        raise InputError(
            "The answer about an area is a list of its grains, each as ((x1, y1, x2, y2), taxon), "
            f"or [] if it has none. It cannot be {answer!r:.80}."
        ) from error
    for box, _ in listed:
        if not (box[0] < box[2] and box[1] < box[3] and contains_centre(area.box, box)):
            raise InputError(
                f"The box {box} is empty, or its middle lies outside the area {area.box}. Give "
                f"boxes in the pixels of {area.image} as a whole."
            )
    return listed


class Writer:
    """Makes decisions. Each replaces those on the same thing, in `outcome` or of its own."""

    def __init__(self, outcome: Outcome, author: str) -> None:
        self._author = author
        self.review_set, self._active = outcome.review_set, dict(outcome.active)
        self._time = max((decision.time for decision in outcome.decisions), default=0)

    def on_item(self, number: int, taxon: str | None) -> Decision:
        item = self.review_set.items[number]
        if taxon:
            return self._decision(item.image, str(number), "grain", item.box, taxon)
        return self._decision(item.image, str(number), "no grain", item.box, item.taxon or "")

    def on_area(self, outcome: Outcome, area: Unit, listed: Listed) -> list[Decision]:
        """Names the boxes of the listed grains, adds those that have none, and rejects the other
        boxes in the area. What a person has seen before stays as it is."""
        items, numbers = self.review_set.items, self.review_set.numbers_in[area.image]
        seen = {n: a for n in numbers if (a := outcome.answers.get(n)) and a.is_seen}
        counted = [a.box for a in seen.values() if a.taxon]
        counted += [grain.box for grain in outcome.added if grain.image == area.image]
        unseen = [number for number in numbers if number not in seen]
        boxes = np.reshape([*counted, *(items[number].box for number in unseen)], (-1, 4))
        grains = np.reshape([box for box, _ in listed], (-1, 1, 4))
        overlaps = iou(grains, boxes)
        is_counted = np.arange(len(boxes)) < len(counted)
        may_pair = np.where(is_counted, is_same_grain(grains, boxes), overlaps >= FITTING_IOU)
        partners: dict[int, int] = {}
        for grain, box in sorted(np.argwhere(may_pair).tolist(), key=lambda p: -overlaps[*p]):
            if grain not in partners and box not in partners.values():
                partners[grain] = box

        taxa = {box - len(counted): listed[grain][1] for grain, box in partners.items()}
        is_inside = share_inside(boxes[len(counted) :], np.array(area.box)) >= 1
        made = [
            self.on_item(number, taxa.get(index))
            for index, number in enumerate(unseen)
            if index in taxa or is_inside[index]
        ]
        for edges, taxon in (each for grain, each in enumerate(listed) if grain not in partners):
            added = self._decision(area.image, f"drawn {_new_id()}", "grain", edges, taxon)
            beside = [
                items[n].box
                for n in numbers
                if is_same_grain(np.array(edges), self.review_set.boxes[n])
            ]
            made.append(added.model_copy(update={"apart": True, "beside": beside}))
        made.append(self._decision(area.image, area.about, "searched", area.box, ""))
        return [
            self._noted(d.model_copy(update={"id": f"{made[-1].id}.{n}"}))
            for n, d in enumerate(made)
        ]

    def taking_back(self, outcome: Outcome, area: Unit) -> list[Decision]:
        """The decisions of any earlier answer about this area, whose ids all start alike."""
        if area.about not in outcome.searched:
            return []
        starts = tuple(
            d.id.partition(".")[0] + "." for d in outcome.decisions if d.about == area.about
        )
        return [
            self._decision(place.image, place.about, "open", own[-1].box, "")
            for place, own in outcome.active.items()
            if own[-1].id.startswith(starts)
        ]

    def _noted(self, decision: Decision) -> Decision:
        self._active[Place(decision.image, decision.about)] = [decision]
        return decision

    def _decision(
        self,
        image: str,
        about: str,
        verdict: Literal["grain", "no grain", "searched", "open"],
        box: Edges,
        taxon: str,
    ) -> Decision:
        self._time = max(time.time_ns() // 1_000_000, self._time + 1)  # to keep their order
        decision = Decision(
            id=_new_id(),
            time=self._time,
            replaces=tuple(d.id for d in self._active.get(Place(image, about), ())),
            review_digest=self.review_set.digest,
            image=image,
            image_digest=self.review_set.by_name[image].digest,
            about=about,
            verdict=verdict,
            box=box,
            taxon=taxon,
            seen=True,
            by=self._author,
        )
        return self._noted(decision)


def _new_id() -> str:
    return uuid.uuid4().hex[:14]
