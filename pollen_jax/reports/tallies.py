"""Each kind of report's table, from the counts of its samples."""

import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pollen_jax.errors import InputError, some_of
from pollen_jax.reports.basis import Basis, SampleCount
from pollen_jax.reports.cautions import Caution, TaxonError
from pollen_jax.reports.examined import ImagedArea
from pollen_jax.reports.sheets.headings import GRAMS, UNITS, plain_unit
from pollen_jax.reports.sheets.samples import AIR_DEFAULTS, SELECTIVE, Sample, SampleSheet
from pollen_jax.reports.sheets.taxa import Taxon
from pollen_jax.reports.statistics import Estimate, honey_classes
from pollen_jax.structures import INDETERMINATE

LEAST_EXAMINED = 0.1
MOST_AREA_ERROR = 0.25  # of a typed area, against the images'
LEAST_HONEY_GRAINS = 500
LEAST_SEDIMENT_GRAINS = 300
LEAST_MARKERS = 50
POLLEN_SUM = "pollen sum"
CLASS_SEPARATOR = " or "
TITLES = {
    "counts": "Pollen counts",
    "air": "Airborne pollen",
    "honey": "Pollen in honey",
    "sediment": "Pollen in sediment",
}
# The order of the columns of report.csv, of which each kind of report has some. Scripts read them
# by place, so a new one goes last. The columns carried over from the user's sheets follow them.
COLUMNS = (
    *("sample", "date", "examined_percent", "volume_m3", "depth"),
    *("taxon", "role", "count", "percent", "percent_low", "percent_high"),
    *("grains_per_m3", "grains_per_m3_low", "grains_per_m3_high"),
    "class",
    *("grains_per_unit", "grains_per_unit_low", "grains_per_unit_high"),
    *("unit", "markers_counted", "markers_from"),
    *("validation_missed_percent", "validation_false_percent", "warning"),
    *("percent_of_all", "percent_of_all_low", "percent_of_all_high"),
    *("grains_per_10g", "grains_per_10g_low", "grains_per_10g_high"),
    *("age", "count_low", "count_high", "median_size_um"),
    *("basis", "by_eye_low", "by_eye_high", "examined_mm2"),
)

Line = dict[str, Any]  # a row of the table, by heading
Concentration = Callable[[Line], Estimate | None]


class Table(NamedTuple):
    name: str
    rows: list[list[Any]]  # the header first


class Quantity(NamedTuple):
    """One that a sample's concentrations are worked out from."""

    value: float
    unit: str = ""
    source: str = ""  # unless the user gave it


@dataclass(kw_only=True)
class Counted:
    """The counts of some samples, which is all that tables and figures over them need."""

    sheet: SampleSheet
    counts: dict[str, Counter[str]]  # by sample
    bases: dict[str, Basis]  # likewise
    described: dict[str, Taxon]  # every taxon to list
    failed: set[str]  # the images that could not be read, and those of a stale sample
    cautions: list[Caution]

    @functools.cached_property
    def roles(self) -> dict[str, str]:
        return {name: taxon.role for name, taxon in self.described.items()}

    def unit_of(self, sample: Sample, key: str | None = None) -> str:
        """Of its `size` or `volume`, such as g or cm³. By default, of the one that counts."""
        counting = size_key(sample)
        own = sample.unit if key in (None, counting) else ""
        return own or self.sheet.units.get(key or counting, "")

    def is_missing(self, sample: Sample) -> bool:
        """Whether it has no count: no image could be read, or they have changed since."""
        return self.failed.issuperset(sample.images)

    def is_whole(self, sample: Sample) -> bool:
        """Whether every image of it could be read."""
        return self.failed.isdisjoint(sample.images)

    def taxa(self, *roles: str) -> list[str]:
        return [taxon for role in roles for taxon in self.roles if self.roles[taxon] == role]

    def matrix(self, samples: Sequence[Sample]) -> Table:
        """Taxa in rows and samples in columns."""
        rows = [
            [t, *(None if self.is_missing(s) else self.counts[s.name][t] for s in samples)]
            for t in self.taxa("sum", "outside", "marker")
        ]
        return Table("matrix", [["taxon", *(s.name for s in samples)], *rows])


@dataclass(kw_only=True)
class Tally(Counted):
    """With the reviews behind the counts, from which the intervals follow."""

    results: dict[str, SampleCount]  # by sample
    imaged_area: Callable[[Sample], ImagedArea | None]
    least: dict[str, dict[str, int]] = field(default_factory=dict)
    """By sample and role, the number of grains under which the review page warns."""
    used: dict[str, dict[str, Quantity]] = field(default_factory=dict)
    """By sample and name. Its page prints them, so that a client can redo the sum."""

    def use(self, sample: Sample, name: str, quantity: Quantity) -> float:
        self.used.setdefault(sample.name, {})[name] = quantity
        return quantity.value

    def use_given(self, sample: Sample, key: str) -> float:
        """One from the sheet, or else its default."""
        if key in sample.quantities:
            return self.use(sample, key, Quantity(sample.quantities[key], UNITS.get(key, "")))
        return self.use(sample, key, Quantity(AIR_DEFAULTS[key], UNITS[key], "default"))

    def warn(self, sample: Sample, text: str, is_live: bool = False) -> None:
        self.cautions.append(Caution(text, sample.name, is_live=is_live))

    def taxa_in(self, line: Line) -> list[str]:
        return self.taxa("sum") if line["role"] == "total" else [line["taxon"]]

    def total(self, sample: Sample, role: str = "sum") -> int:
        return sum(self.counts[sample.name][taxon] for taxon in self.taxa(role))

    def lines(self, sample: Sample, **known: Any) -> list[Line]:
        """Each taxon's count, and its share of the pollen sum. Debris is left out."""
        result, in_sum, lines = self.results[sample.name], self.taxa("sum"), []
        entries = [(t, self.roles[t], [t]) for t in self.taxa("sum", "outside", "marker")]
        for taxon, role, taxa in [*entries, (POLLEN_SUM, "total", in_sum)]:
            has_share = role == "sum" and result.total(in_sum)
            percent = result.share(taxa, in_sum).times(100) if has_share else None
            line = {"sample": sample.name, **known, "taxon": taxon, "role": role}
            line |= _estimate_columns("count", result.count(taxa))
            line |= {"count": None if self.is_missing(sample) else result.total(taxa)}
            line["by_eye_low"], line["by_eye_high"] = result.by_eye(taxa) or (None, None)
            lines.append(line | {"basis": result.basis} | _estimate_columns("percent", percent))
        return lines

    def warn_if_few(self, sample: Sample, least: int) -> None:
        if self.has_too_few(sample, "sum", least):
            text = f"only {self.total(sample)} grains are in the sum; count {least} or more."
            self.warn(sample, text, is_live=True)

    def has_too_few(self, sample: Sample, role: str, least: int) -> bool:
        """Also notes the limit, for the review page."""
        if self.is_missing(sample):
            return False
        self.least.setdefault(sample.name, {})[role] = least
        return self.total(sample, role) < least


def size_key(sample: Sample) -> str:
    """A sediment's `volume` serves as its size, unless it has both."""
    given = sample.quantities
    return "volume" if "volume" in given and "size" not in given else "size"


def counts(tally: Tally) -> list[Line]:
    return [line for sample in tally.sheet.samples for line in tally.lines(sample)]


def air(tally: Tally) -> list[Line]:
    lines = []
    for sample in tally.sheet.samples:
        examined, deposit = _examined(tally, sample)
        if examined.area > deposit * (1 + 1e-9):
            raise InputError(
                f"{sample.origin or sample.name}: more than the whole deposit is examined "
                f"({examined.area / deposit:.0%})."
            )
        if (percent := 100 * examined.area / deposit) < 100 * LEAST_EXAMINED - 1e-7:
            text = f"only {percent:.3g} % of the deposit was examined; examine 10 % or more."
            tally.warn(sample, text)
        volume, counts = tally.use_given(sample, "volume"), tally.counts[sample.name]
        for line in tally.lines(sample, date=sample.date, volume_m3=volume):
            area = examined.of({taxon: counts[taxon] for taxon in tally.taxa_in(line)})
            # With an image missing, less was examined than the sheet says.
            per_m3 = _count_times(line, deposit / area / volume) if tally.is_whole(sample) else None
            is_measured = "imaged area" in tally.used[sample.name]
            line |= {"examined_percent": 100 * area / deposit}
            line |= {"examined_mm2": area if is_measured else None}
            lines.append(line | _estimate_columns("grains_per_m3", per_m3))
    return lines


def _examined(tally: Tally, sample: Sample) -> tuple[ImagedArea, float]:
    """The area that was examined, and the deposit's. Both are percentages if only that is known."""
    given, where = sample.quantities, sample.origin or sample.name
    keys = [key for key in ("examined area", "examined percent") if key in given]
    imaged = tally.imaged_area(sample)
    if len(keys) > 1 or not (keys or (imaged and not sample.is_selective)):
        why = "" if keys or sample.is_selective else " Its images' microns a pixel would do too."
        raise InputError(
            f"{where}: an air sample needs either 'examined area', in mm², or 'examined "
            f"percent'{', not both' * (len(keys) > 1)}.{why}"
        )
    deposit = given.get("deposit area", AIR_DEFAULTS["deposit area"])
    typed = given.get("examined area", given.get("examined percent", 0) / 100 * deposit)
    # A scan of a whole deposit takes in empty glass around it.
    if imaged and not (math.isclose(typed, deposit) and imaged.area >= deposit):
        error = typed / imaged.area - 1
        if keys and abs(error) > MOST_AREA_ERROR and not (sample.is_selective and error > 0):
            of = f" ({given[keys[0]]:g} % of {deposit:g} mm²)" if "examined percent" in keys else ""
            selective = (
                f" If only the fields with grains were photographed, write '{SELECTIVE}' in the "
                "column 'photographed'."
            )
            raise InputError(
                f"{where}: the examined area is given as {typed:.4g} mm²{of}, but the images cover "
                f"{imaged.area:.3g} mm². Leave it empty to take the images', or check their "
                f"microns a pixel.{selective * (error > 0)}"
            )
        if not sample.is_selective:
            finest, *others = imaged.microns_per_pixel
            span = f"and up to {others[-1]:g}" if others else ""
            tally.use(sample, "pixel size", Quantity(finest, "µm", span))
            tally.use(sample, "imaged area", Quantity(imaged.area, "mm²", "from the images"))
            return imaged, tally.use_given(sample, "deposit area")
    if "examined percent" in given:
        return ImagedArea(tally.use_given(sample, "examined percent"), {}), 100
    tally.use_given(sample, "examined area")
    tally.use_given(sample, "deposit area")
    tally.use(sample, "examined percent", Quantity(100 * typed / deposit, "%", "from the areas"))
    return ImagedArea(typed, {}), deposit


def honey(tally: Tally) -> list[Line]:
    lines = []
    for sample in tally.sheet.samples:
        tally.warn_if_few(sample, LEAST_HONEY_GRAINS)
        result, in_10_g = tally.results[sample.name], _in_10_grams(tally, sample)
        pollen = tally.taxa("sum", "outside")
        for line in tally.lines(sample):
            is_pollen = line["role"] != "marker" and line["count"] is not None
            of_all = None
            if is_pollen and result.total(pollen):
                of_all = result.share(tally.taxa_in(line), pollen).times(100)
            lines.append(
                line
                | {"class": _honey_classes(line, tally.total(sample))}
                | _estimate_columns("percent_of_all", of_all)
                | _estimate_columns(
                    "grains_per_10g", in_10_g(line) if in_10_g and is_pollen else None
                )
            )
    return lines


def _honey_classes(line: Line, total: int) -> str:
    if line["percent_low"] is None or line["taxon"] == INDETERMINATE:
        return ""
    percent = Estimate(*(line[f"percent{end}"] for end in ("", "_low", "_high")))
    return CLASS_SEPARATOR.join(honey_classes(line["count"], total, percent))


def _count_times(line: Line, factor: float) -> Estimate | None:
    if line["count_low"] is None:
        return None
    return Estimate(line["count"], line["count_low"], line["count_high"]).times(factor)


def _in_10_grams(tally: Tally, sample: Sample) -> Concentration | None:
    """From a marker spike, or else from the share of the honey's sediment that was examined."""
    given = sample.quantities
    if not given.keys() & {"markers added", "examined percent"}:
        return None
    unit = tally.unit_of(sample)
    if not (grams := GRAMS.get(plain_unit(unit) or "g", 0) * given.get("size", 0)):
        tally.warn(sample, "It has no 'weight' in grams, so its grains in 10 g are not given.")
        return None
    tally.use(sample, "size", Quantity(grams, "g", "" if unit else "default unit"))
    if "markers added" in given:
        return _by_markers(tally, sample, grams / 10)
    if (percent := tally.use_given(sample, "examined percent")) > 100:
        raise InputError(f"{sample.origin}: more than the whole sediment is examined.")
    if not tally.is_whole(sample):
        return None
    return lambda line: _count_times(line, 100 / percent * 10 / grams)


def _markers(tally: Tally, sample: Sample) -> int:
    return int(sample.quantities.get("markers counted", tally.total(sample, "marker")))


def _by_markers(tally: Tally, sample: Sample, size: float) -> Concentration | None:
    """From a line to the grains in a unit of the sample, which has `size` units."""
    given, markers = sample.quantities, _markers(tally, sample)
    if by_eye := "markers counted" in given:
        are_few = markers < LEAST_MARKERS and not tally.is_missing(sample)
    else:
        are_few = tally.has_too_few(sample, "marker", LEAST_MARKERS)
    added, sd = _use_spike(tally, sample)
    if not tally.is_missing(sample):
        source = "by eye" if by_eye else "by the program"
        tally.use(sample, "markers counted", Quantity(markers, source=source))
    if are_few:
        outcome = "its concentrations are very unsure" if markers else "it has no concentrations"
        tally.warn(sample, f"{markers} markers were counted, so {outcome}.", is_live=not by_eye)
    # Markers that were counted by eye include those of any image that could not be read.
    if not markers or (by_eye and not tally.is_whole(sample)):
        return None

    def concentration(line: Line) -> Estimate | None:
        marker_taxa = [] if by_eye else tally.taxa("marker")
        ratio = tally.results[sample.name].ratio(tally.taxa_in(line), marker_taxa, markers)
        return ratio and ratio.times_uncertain(added / size, sd / size)

    return concentration


def _use_spike(tally: Tally, sample: Sample) -> tuple[float, float]:
    """The markers added, and their standard deviation."""
    given = sample.quantities
    if "markers per tablet" in given:
        for key in ("tablets", "markers per tablet", "markers per tablet sd"):
            if key in given:
                tally.use_given(sample, key)
    added = tally.use_given(sample, "markers added")
    if "markers added sd" in given:
        return added, tally.use_given(sample, "markers added sd")
    return added, tally.use(
        sample, "markers added sd", Quantity(0, source="default: taken as exact")
    )


def spike_facts(tally: Tally) -> list[tuple[str, str]]:
    """What the intervals assume about the markers added, if any sample has them."""
    spiked = [s for s in tally.sheet.samples if "markers added" in tally.used.get(s.name, ())]
    exact = [s.name for s in spiked if "markers added sd" not in s.quantities]
    text = "the intervals of concentrations cover their stated standard deviation"
    if exact:
        which = f" for {some_of(exact)}" if len(exact) < len(spiked) else ""
        text = (
            f"taken as exact{which}, since no 'markers added sd' was given. The intervals of "
            "those concentrations leave out the spread between tablets"
        )
    return [("Markers added", text)] if spiked else []


def sediment(tally: Tally) -> list[Line]:
    lines = []
    for sample in tally.sheet.samples:
        tally.warn_if_few(sample, LEAST_SEDIMENT_GRAINS)
        given, per_unit = sample.quantities, None
        spike = {
            "unit": tally.unit_of(sample),
            "markers_counted": None if tally.is_missing(sample) else _markers(tally, sample),
            "markers_from": "by eye" if "markers counted" in given else "the detector",
        }
        if "markers added" not in given:
            spike = dict.fromkeys(spike)
        elif size := given.get(key := size_key(sample)):
            tally.use(sample, key, Quantity(size, tally.unit_of(sample)))
            per_unit = _by_markers(tally, sample, size)
        else:
            raise InputError(
                f"{sample.origin}: with 'markers added', give the sample's 'size' too."
            )
        for line in tally.lines(sample, depth=given.get("depth")):
            estimate = per_unit(line) if per_unit and line["role"] != "marker" else None
            lines.append(
                line
                | _estimate_columns("grains_per_unit", estimate)
                | spike
                | {"age": given.get("age")}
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
    """Each line repeats the warnings that apply to it, so that sorting or filtering keeps them."""
    by_key: dict[tuple[str | None, str | None], list[Caution]] = {}
    for caution in cautions:
        by_key.setdefault((caution.sample, caution.taxon), []).append(caution)
    for line in lines:
        error = errors.get(line["taxon"])
        for kind in ("missed", "false"):
            rate = getattr(error, kind, None)
            line[f"validation_{kind}_percent"] = None if rate is None else 100.0 * rate
        keys = ((line["sample"], None), (None, line["taxon"]), (None, None))
        own = (caution for key in keys for caution in by_key.get(key, ()))
        line["warning"] = " ".join(c.text for c in own if c.holds_for(line["basis"]))
    return lines


def with_sizes(lines: list[Line], sizes: Table) -> list[Line]:
    medians = {(sample, taxon): median for sample, taxon, _, median, *_ in sizes.rows[1:]}
    for line in lines:
        line["median_size_um"] = (
            medians.get((line["sample"], line["taxon"])) if line["count"] else None
        )
    return lines


def rows_of(lines: list[Line]) -> list[list[Any]]:
    """Under a header. The lines have the same keys."""
    return [list(lines[0]), *(list(line.values()) for line in lines)]


def in_column_order(lines: list[Line]) -> list[Line]:
    columns = sorted(lines[0], key=COLUMNS.index)
    return [{column: line[column] for column in columns} for line in lines]


def with_carried_columns(lines: list[Line], tally: Tally) -> list[Line]:
    """Adds the columns of the sample and taxon sheets that no formula uses."""
    samples = {sample.name: sample for sample in tally.sheet.samples}
    cells = {name: {"group": t.group, **t.details} for name, t in tally.described.items()}
    headings = dict.fromkeys(key for own in cells.values() for key in own)
    filled = [key for key in headings if any(own.get(key) for own in cells.values())]
    for line in lines:
        of_taxon = {key: cells.get(line["taxon"], {}).get(key, "") for key in filled}
        for owner, details in (("sample", samples[line["sample"]].details), ("taxon", of_taxon)):
            line |= {
                f"{key} ({owner})" if key in line else key: text for key, text in details.items()
            }
    return lines


def _estimate_columns(name: str, estimate: Estimate | None) -> Line:
    cells = (None if math.isnan(value) else value for value in estimate or (math.nan,) * 3)
    return dict(zip((name, f"{name}_low", f"{name}_high"), cells, strict=True))
