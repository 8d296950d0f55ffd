"""How our counts agree with a laboratory's own, of the same samples."""

import math
from collections import Counter
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from scipy import special

from pollen_jax.plots import BLUE, GREY, ORANGE, figure, shortened
from pollen_jax.reports.cautions import Caution
from pollen_jax.reports.statistics import Estimate, ratio
from pollen_jax.reports.tallies import Counted, Table

LEVEL = 0.05
MOST_DRAWN = 12
_HEADER = ("taxon", "samples", "by eye", "counted", "bias %", "low", "high", "pairs that differ")


class Pair(NamedTuple):
    sample: str
    taxon: str
    by_eye: int
    counted: int
    effort: float  # how much we counted, over how much was counted by eye

    @property
    def chance(self) -> float:
        """That two counts of one sample differ this much (Przyborowski and Wilenski, 1940)."""
        both, ours = self.by_eye + self.counted, self.effort / (1 + self.effort)
        tails = special.bdtr(self.counted, both, ours), special.bdtr(self.by_eye, both, 1 - ours)
        return min(1.0, 2 * float(min(tails)))


class Agreement:
    def __init__(
        self, tally: Counted, by_eye: Mapping[tuple[str, str], int], as_shares: Container[str]
    ) -> None:
        """`as_shares` has the samples whose two counts stopped at different sums."""
        samples = {sample.name: sample for sample in tally.sheet.samples}
        sums: Counter[tuple[str, str]] = Counter()
        for (name, taxon), count in by_eye.items():
            if tally.roles.get(taxon, "sum") == "sum":
                sums.update({(name, "eye"): count, (name, "ours"): tally.counts[name][taxon]})
        self.pairs: dict[str, list[Pair]] = {}
        for (name, taxon), count in by_eye.items():
            of_sums = sums[name, "ours"] / (sums[name, "eye"] or math.inf)
            effort = of_sums if name in as_shares else 1
            if tally.is_whole(samples[name]) and effort:
                pair = Pair(name, taxon, count, tally.counts[name][taxon], effort)
                self.pairs.setdefault(taxon, []).append(pair)
        self.known = set(tally.roles)

    def tables(self) -> list[Table]:
        rows: list[list[Any]] = [
            [
                *(taxon, len(own), sum(p.by_eye for p in own), sum(p.counted for p in own)),
                *(bias(own) or (None,) * 3),
                sum(pair.chance < LEVEL for pair in own),
            ]
            for taxon, own in self.pairs.items()
        ]
        each: list[list[Any]] = [
            [*pair[:4], pair.chance, "yes" if pair.chance < LEVEL else ""]
            for own in self.pairs.values()
            for pair in own
        ]
        pairs: list[list[Any]] = [["sample", "taxon", "by eye", "counted", "p", "differs"], *each]
        return [Table("agreement", [[*_HEADER], *rows]), Table("agreement_pairs", pairs)]

    def cautions(self) -> list[Caution]:
        found = []
        for taxon, own in self.pairs.items():
            if taxon not in self.known:
                found.append(
                    Caution("It is counted by eye, but nothing has that name here.", taxon=taxon)
                )
            elif (off := bias(own)) and not off.low <= 0 <= off.high:
                text = f"Against the counts by eye it is off by {_in_words(off)}."
                found.append(Caution(text, taxon=taxon))
        return found

    def draw(self, path: Path) -> None:
        by_size = sorted(
            self.pairs.items(), key=lambda item: -sum(p.by_eye + p.counted for p in item[1])
        )
        shown = by_size[:MOST_DRAWN]
        columns = max(1, min(4, len(shown)))
        rows = max(1, math.ceil(len(shown) / columns))
        with figure(path, max(6, 3 * columns), 3 * rows + 0.8) as drawn:
            for index, (taxon, own) in enumerate(shown):
                axes = drawn.add_subplot(rows, columns, index + 1)
                eye, ours = [p.by_eye for p in own], [p.counted / p.effort for p in own]
                top = 1.1 * max(*eye, *ours, 4)
                axes.plot([0, top], [0, top], color=GREY, lw=0.8)
                axes.scatter(
                    eye,
                    ours,
                    14,
                    [ORANGE if p.chance < LEVEL else BLUE for p in own],
                    clip_on=False,
                )
                axes.locator_params(integer=True, nbins=5)
                off = f"\nbias {_in_words(b)}" if (b := bias(own)) else ""
                axes.set(title=shortened(taxon) + off, xlim=(0, top), ylim=(0, top), aspect=1)
            drawn.supxlabel("grains counted by eye")
            drawn.supylabel("grains counted by the model")
            part = f" (the {len(shown)} commonest taxa)" if len(by_size) > len(shown) else ""
            drawn.suptitle(
                f"Agreement{part}. Orange pairs differ by more than chance would have it."
            )


def _in_words(off: Estimate) -> str:
    return f"{off.value:+.0f} % ({off.low:+.0f} to {off.high:+.0f})"


def bias(pairs: list[Pair]) -> Estimate | None:
    """Our total over that by eye, less 1, in percent.

    Its 95 % interval is that of two Poisson counts, widened if the samples scatter more than those.
    """
    ours, by_eye = sum(p.counted for p in pairs), sum(p.by_eye for p in pairs)
    if not by_eye:
        return None
    expected = sum(pair.by_eye * pair.effort for pair in pairs)
    estimate, widening = ratio(ours, by_eye).times(by_eye / expected), 1.0
    seen = [p for p in pairs if p.counted + p.by_eye]
    if ours and len(seen) > 1:
        odds = [estimate.value * pair.effort for pair in seen]
        scatter = sum(
            (p.counted - o * p.by_eye) ** 2 / (o * (p.counted + p.by_eye))
            for p, o in zip(seen, odds, strict=True)
        )
        if special.chdtrc(len(seen) - 1, scatter) < LEVEL:
            widening = math.sqrt(scatter / (len(seen) - 1))
    ends = (
        estimate.value * (end / estimate.value) ** widening if ours else end for end in estimate
    )
    return Estimate(*(100 * (end - 1) for end in ends))
