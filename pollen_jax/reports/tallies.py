"""Each kind of report's table, from the counts of its samples."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pollen_jax.errors import InputError
from pollen_jax.reports.cautions import Caution, TaxonError
from pollen_jax.reports.sheets import Sample, SampleSheet
from pollen_jax.reports.statistics import Estimate, honey_class, poisson, ratio, share

DAY_VOLUME = 14.4  # m³, at 10 litres a minute
DAY_TAPE = 48 * 14  # mm²
LEAST_EXAMINED = 0.1
LEAST_HONEY_GRAINS = 500
LEAST_SEDIMENT_GRAINS = 300
LEAST_MARKERS = 50
POLLEN_SUM = "pollen sum"

Line = dict[str, Any]  # a row of the table, by heading


class Table(NamedTuple):
    name: str
    rows: list[list[Any]]  # the header first


@dataclass
class Tally:
    sheet: SampleSheet
    counts: dict[str, Counter[str]]  # by sample
    roles: dict[str, str]  # of every taxon to list
    failed: set[str]  # the images that could not be read
    cautions: list[Caution] = field(default_factory=list)

    def is_missing(self, sample: Sample) -> bool:
        return self.failed.issuperset(sample.images)

    def is_whole(self, sample: Sample) -> bool:
        return self.failed.isdisjoint(sample.images)

    def warn(self, sample: Sample, text: str) -> None:
        self.cautions.append(Caution(text, sample.name))

    def taxa(self, *roles: str) -> list[str]:
        return [taxon for role in roles for taxon in self.roles if self.roles[taxon] == role]

    def total(self, sample: Sample, role: str = "sum") -> int:
        return sum(self.counts[sample.name][taxon] for taxon in self.taxa(role))

    def lines(self, sample: Sample, **known: Any) -> list[Line]:
        """Each taxon's count, and its share of the pollen sum. Debris is left out."""
        counts, total, lines = self.counts[sample.name], self.total(sample), []
        entries = [(t, self.roles[t], counts[t]) for t in self.taxa("sum", "outside", "marker")]
        for taxon, role, count in [*entries, (POLLEN_SUM, "total", total)]:
            percent = share(count, total).times(100) if role == "sum" and total else None
            line = {"sample": sample.name, **known, "taxon": taxon, "role": role}
            line["count"] = None if self.is_missing(sample) else count
            lines.append(line | _spread("percent", percent))
        return lines

    def warn_if_few(self, sample: Sample, least: int) -> None:
        if (total := self.total(sample)) < least and not self.is_missing(sample):
            self.warn(sample, f"only {total} grains are in the sum; count {least} or more.")

    def matrix(self, samples: Sequence[Sample]) -> Table:
        """Taxa in rows and samples in columns, as Tilia takes it."""
        rows = [
            [t, *(None if self.is_missing(s) else self.counts[s.name][t] for s in samples)]
            for t in self.taxa("sum", "outside", "marker")
        ]
        return Table("matrix", [["taxon", *(s.name for s in samples)], *rows])


def counts(tally: Tally) -> list[Line]:
    return [line for sample in tally.sheet.samples for line in tally.lines(sample)]


def air(tally: Tally) -> list[Line]:
    lines = []
    for sample in tally.sheet.samples:
        given = sample.quantities
        if ("examinedarea" in given) == ("examinedpercent" in given):
            raise InputError(
                f"{sample.origin or '--samples'}: an air sample needs either 'examined area', in "
                "mm², "
                "or 'examined percent'."
            )
        examined = given.get("examinedpercent", 0) / 100 or given["examinedarea"] / given.get(
            "depositarea", DAY_TAPE
        )
        if examined > 1:
            raise InputError(
                f"{sample.origin}: more than the whole deposit is examined ({examined:.0%})."
            )
        if examined < LEAST_EXAMINED - 1e-9:
            tally.warn(
                sample,
                f"only {100 * examined:.3g} % of the deposit was examined; examine 10 % or more.",
            )
        volume = given.get("volume", DAY_VOLUME)
        for line in tally.lines(
            sample, date=sample.date, examined_percent=100 * examined, volume_m3=volume
        ):
            # With an image missing, less was examined than the sheet says.
            per_m3 = (
                poisson(line["count"]).times(1 / examined / volume)
                if tally.is_whole(sample)
                else None
            )
            lines.append(line | _spread("grains_per_m3", per_m3))
    return lines


def honey(tally: Tally) -> list[Line]:
    lines = []
    for sample in tally.sheet.samples:
        tally.warn_if_few(sample, LEAST_HONEY_GRAINS)
        for line in tally.lines(sample):
            in_sum = line["percent"] is not None
            lines.append(
                line | {"class": honey_class(line["count"], tally.total(sample)) if in_sum else ""}
            )
    return lines


def sediment(tally: Tally) -> list[Line]:
    lines = []
    for sample in tally.sheet.samples:
        tally.warn_if_few(sample, LEAST_SEDIMENT_GRAINS)
        given = sample.quantities
        markers = int(given.get("markerscounted", tally.total(sample, "marker")))
        size = given.get("size", given.get("volume"))
        spiked = "markersadded" in given
        if spiked and size is None:
            raise InputError(
                f"{sample.origin}: with 'markers added', give the sample's 'size' too."
            )
        if spiked and markers < LEAST_MARKERS and not tally.is_missing(sample):
            outcome = (
                "so its concentrations are very unsure"
                if markers
                else "so it has no concentrations"
            )
            tally.warn(sample, f"{markers} markers were counted, {outcome}.")
        unit = sample.unit or tally.sheet.units.get("size") or tally.sheet.units.get("volume", "")
        source = "by eye" if "markerscounted" in given else "the detector"
        # Markers that were counted by eye include those of any image that could not be read.
        are_comparable = tally.is_whole(sample) or "markerscounted" not in given
        for line in tally.lines(sample, depth=given.get("depth")):
            per_unit = None
            if spiked and size and markers and are_comparable and line["role"] != "marker":
                per_unit = ratio(line["count"], markers).times(given["markersadded"] / size)
            spike = {
                "unit": unit,
                "markers_counted": None if tally.is_missing(sample) else markers,
                "markers_from": source,
            }
            lines.append(
                line
                | _spread("grains_per_unit", per_unit)
                | (spike if spiked else dict.fromkeys(spike))
            )
    return lines


KINDS: dict[str, Callable[[Tally], list[Line]]] = {
    "counts": counts,
    "air": air,
    "honey": honey,
    "sediment": sediment,
}


def with_cautions(
    lines: list[Line], cautions: list[Caution], errors: dict[str, TaxonError]
) -> list[Line]:
    """Each line carries all that touches it, so that sorting or filtering cannot part the two."""
    texts: dict[tuple[str | None, str | None], list[str]] = {}
    for caution in cautions:
        texts.setdefault((caution.sample, caution.taxon), []).append(caution.text)
    for line in lines:
        error = errors.get(line["taxon"])
        for kind in ("missed", "false"):
            rate = getattr(error, kind, None)
            line[f"validation_{kind}_percent"] = None if rate is None else 100.0 * rate
        keys = ((line["sample"], None), (None, line["taxon"]), (None, None))
        line["warning"] = " ".join(text for key in keys for text in texts.get(key, ()))
    return lines


def _spread(name: str, estimate: Estimate | None) -> Line:
    return dict(zip((name, f"{name}_low", f"{name}_high"), estimate or (None,) * 3, strict=True))
