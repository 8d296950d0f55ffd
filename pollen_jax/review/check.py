"""What a sample's random check has shown so far: corrected counts, their range, and its end.

In each stratum, the evidence is the run of answered units from the start of the drawn order. What a
person chose to look at beside those is known too, but says nothing about the rest.
"""

import functools
import math
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from pollen_jax.counting.areas import area_numbers
from pollen_jax.ops.boxes import area, centres, intersection, is_same_grain
from pollen_jax.review.decisions import DrawnStratum
from pollen_jax.review.draws import SampleDraw
from pollen_jax.review.margins import Content, Margins, Stratum
from pollen_jax.review.outcome import Outcome
from pollen_jax.structures import Ints

LEAST_DRAWN = 2  # in a stratum, to show any spread
ANY_OTHER = ""  # a taxon that has not been met
COMMON = 0.1  # of the pollen sum. A check goes on for the taxa that have more.


@dataclass
class StratumState:
    plan: DrawnStratum
    drawn: Counter[Content]
    open: Ints  # the unanswered units, in the order of asking
    undrawn: int  # those, and the later ones that a person chose to look at
    known: Counter[str]  # the grains that were seen among the undrawn

    @classmethod
    def of(
        cls,
        plan: DrawnStratum,
        units: Ints,
        is_answered: np.ndarray,
        contents: Mapping[int, Content],
    ) -> Self:
        """`is_answered` and `contents` are by the numbers that `units` has. One must be open."""
        drawn, undrawn = np.split(units, [is_answered[units].argmin()])
        known = undrawn[np.isin(undrawn, list(contents))].tolist()
        return cls(
            plan,
            Counter(contents.get(number, ()) for number in drawn.tolist()),
            undrawn[~is_answered[undrawn]],
            len(undrawn),
            Counter(taxon for number in known for taxon in contents[number]),
        )

    @property
    def clump(self) -> float:
        """Missed grains that have come in clumps will do so again."""
        sizes = [(len(content), count) for content, count in self.drawn.items()]
        grains = sum(size * count for size, count in sizes)
        return max(self.plan.clump, sum(size**2 * count for size, count in sizes) / max(1, grains))

    def unseen_grains(self) -> dict[str, float]:
        """The estimate for the open units, by taxon."""
        expected = Counter[str]()
        for content, count in self.drawn.items():
            for taxon in content:
                expected[taxon] += self.undrawn * count / self.drawn.total()  # type: ignore[assignment]
        left: dict[str, float] = dict(expected - self.known)
        if self.plan.kind == "area" or not left:
            return left
        # Where the person has found more of one kind than was expected, the others give way.
        rejected = self.undrawn - len(self.open) - self.known.total()
        empty = max(0, self.undrawn - expected.total() - rejected)
        factor = len(self.open) / (empty + sum(left.values()))
        return {taxon: factor * count for taxon, count in left.items()}


class Check:
    def __init__(self, outcome: Outcome, draw: SampleDraw) -> None:
        self.draw, self._outcome = draw, outcome
        numbers, answers, images = draw.numbers, outcome.answers, set(draw.images)
        seen = numbers[(is_seen := outcome.is_seen)[numbers]].tolist()
        named: dict[int, Content] = {n: (taxon,) for n in seen if (taxon := answers[n].taxon)}
        self.boxes, self.seen_boxes = len(numbers), len(seen)
        self.confirmed = Counter(taxon for (taxon,) in named.values())  # that a person has seen
        self.confirmed.update(grain.taxon for grain in outcome.added if grain.image in images)
        waiting = images - draw.placed.keys() - set(outcome.checked)
        self.undrawn_images = [name for name in draw.images if name in waiting]
        # The boxes whose answer was taken back after the draw.
        self.reopened = [
            draw.unit("grain", n) for n in draw.earlier[~is_seen[draw.earlier]].tolist()
        ]
        self._is_searched = _searched(outcome, draw)
        states = {"grain": (is_seen, named), "area": (self._is_searched, _missed(outcome, draw))}
        self.strata = [  # those that have an open unit
            StratumState.of(plan, units, *states[plan.kind])
            for plan, units in draw.strata
            if not states[plan.kind][0][units].all()
        ]

    @property
    def has_estimate(self) -> bool:
        """Whether every box and every area is known, or has drawn ones that stand for it."""
        are_drawn = all(stratum.drawn.total() >= LEAST_DRAWN for stratum in self.strata)
        return bool(self.draw.images) and are_drawn and not (self.undrawn_images or self.reopened)

    @property
    def has_met_mistakes(self) -> bool:
        return any(
            content != ((s.plan.taxon,) if s.plan.taxon else ())
            for s in self.strata
            for content in s.drawn
        )

    @property
    def searched_share(self) -> float:
        images, draw = self._outcome.review_set.by_name, self.draw
        pixels = {name: float(area(np.array(images[name].region, float))) for name in draw.images}
        checked = (pixels.keys() & self._outcome.checked) - draw.placed.keys()
        searched = area(draw.area_boxes[self._is_searched]).sum() + sum(pixels[n] for n in checked)
        return float(searched / max(1, sum(pixels.values())))

    @property
    def unseen_taxon(self) -> int:
        """The most grains that a taxon may have, though nobody has seen one."""
        return self.by_eye([ANY_OTHER])[1]

    @functools.cached_property
    def counts(self) -> Counter[str]:
        """The estimate, in whole grains."""
        totals: dict[str, float] = dict(self.confirmed)
        for stratum in self.strata:
            for taxon, count in stratum.unseen_grains().items():
                totals[taxon] += count
        return Counter({taxon: round(count) for taxon, count in sorted(totals.items())})

    @functools.cached_property
    def margins(self) -> Margins:
        return Margins([Stratum(s.drawn, s.undrawn, s.clump) for s in self.strata if s.drawn])

    def by_eye(self, taxa: Collection[str]) -> tuple[int, int]:
        """A 95 % range for the grains of these taxa that a person would count in the images."""
        count, seen = (sum(own[taxon] for taxon in taxa) for own in (self.counts, self.confirmed))
        below, above = self.margins.of(dict.fromkeys(taxa, 1.0))
        most = seen + sum(len(s.open) if s.plan.kind == "grain" else math.inf for s in self.strata)
        return max(seen, round(count - below)), int(max(count, min(most, round(count + above))))

    def groups(self, counts: Mapping[str, float]) -> list[tuple[str, ...]]:
        """What the check must pin down: the pollen sum, and each common taxon."""
        in_sum = (ANY_OTHER, *(taxon for taxon in counts if taxon not in self.draw.outside))
        total = sum(counts.get(taxon, 0) for taxon in in_sum)
        return [in_sum, *((taxon,) for taxon in counts if counts[taxon] > COMMON * total)]

    @functools.cached_property
    def widest(self) -> tuple[float, tuple[str, ...]]:
        """The largest ratio of a range to the sampling error, and the group that has it."""
        ranges = {group: self.by_eye(group) for group in self.groups(self.counts)}
        return max(
            ((high - low) / sampling_width(sum(self.counts[taxon] for taxon in group)), group)
            for group, (low, high) in ranges.items()
        )

    @property
    def has_ended(self) -> bool:
        return self.has_estimate and self.widest[0] <= 1


def sampling_width(count: float) -> float:
    """Of a Poisson count's 95 % interval, and a little less than the exact one's."""
    return max(3.0, 3.92 * math.sqrt(count) + 0.9)


def _searched(outcome: Outcome, draw: SampleDraw) -> np.ndarray:
    """[areas] Whether each was searched, on its own or as part of a checked image."""
    is_searched = np.zeros(len(draw.areas), bool)
    is_searched[[draw.area_named[a] for a in outcome.searched if a in draw.area_named]] = True
    for name in outcome.checked_parts.keys() & draw.placed.keys():
        first, parts = draw.first_area[name], np.reshape(outcome.checked_parts[name], (-1, 4))
        own = slice(first, first + math.prod(draw.placed[name].entry.grid))
        boxes = draw.area_boxes[own]
        is_searched[own] |= intersection(boxes[:, None], parts).sum(axis=1) >= area(boxes)
    return is_searched


def _missed(outcome: Outcome, draw: SampleDraw) -> dict[int, Content]:
    """By area, the grains that were added since the draw."""
    earlier = {name: list(image.entry.added) for name, image in draw.placed.items()}
    added = [grain for grain in outcome.added if grain.image in earlier]
    missed: dict[int, Content] = {}
    # An earlier grain may have been given another box since.
    for name, box, taxon, *_ in sorted(added, key=lambda g: g.box not in earlier[g.image]):
        own, edges = earlier[name], np.array([box])
        if own and (same := is_same_grain(np.array(own), edges)).any():
            own.pop(own.index(box) if box in own else int(same.argmax()))
            continue
        region, grid = outcome.review_set.by_name[name].region, draw.placed[name].entry.grid
        index = draw.first_area[name] + int(area_numbers(region, grid, centres(edges))[0])
        missed[index] = tuple(sorted((*missed.get(index, ()), taxon)))
    return missed
