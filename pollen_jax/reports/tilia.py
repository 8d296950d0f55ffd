"""A sediment's counts in the layout of Tilia's own sheet."""

from typing import Any

from pollen_jax.reports.tallies import Table, Tally

_HEADINGS = ("Code", "Name", "Element", "Units", "Context", "Taphonomy", "Group")


def tilia_table(tally: Tally) -> Table:
    """Depths in row 1 and names in row 2, both from column H, and then a row for each taxon."""
    samples = tally.sheet.samples
    rows: list[list[Any]] = [
        [*[None] * len(_HEADINGS), *(sample.quantities.get("depth") for sample in samples)],
        [*_HEADINGS, *(sample.name for sample in samples)],
    ]
    for name in tally.taxa("sum", "outside", "marker"):
        taxon, is_marker = tally.described[name], tally.roles[name] == "marker"
        kind = ("counted", "number") if is_marker else (None, "NISP")
        counts = (None if tally.is_missing(s) else tally.counts[s.name][name] for s in samples)
        rows.append([taxon.code or name, name, *kind, None, None, taxon.group or None, *counts])
    size_unit = next((tally.unit_of(sample) for sample in samples), "")
    for code, name, element, unit, key in (
        ("spike.added", "Marker spike", "quantity added", "number", "markers added"),
        ("spike.counted", "Marker spike", "counted by eye", "number", "markers counted"),
        ("samp.quant", "Sample quantity", "quantity", size_unit, "size"),
    ):
        if any(values := [sample.quantities.get(key) for sample in samples]):
            rows.append([code, name, element, unit, None, None, "LABO", *values])
    return Table("tilia", rows)
