"""A sediment's counts in the layout of Tilia's own sheet."""

from typing import Any

from pollen_jax.reports.tallies import Counted, Table

_HEADINGS = ("Code", "Name", "Element", "Units", "Context", "Taphonomy", "Group")


def tilia_table(tally: Counted) -> Table:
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
    for code, element, key in (
        ("spike.added", "quantity added", "markers added"),
        ("spike.counted", "counted by eye", "markers counted"),
    ):
        if any(key in sample.quantities for sample in samples):
            values = (sample.quantities.get(key) for sample in samples)
            rows.append([code, "Marker spike", element, "number", None, None, "LABO", *values])
    # A row has one unit, and samples may be weighed, measured or both.
    sizes: dict[str, dict[str, float]] = {}
    for sample in samples:
        for key in (key for key in ("size", "volume") if key in sample.quantities):
            own = sizes.setdefault(tally.unit_of(sample, key), {})
            own.setdefault(sample.name, sample.quantities[key])
    for unit, own in sizes.items():
        code = "samp.quant" if len(sizes) == 1 else f"samp.quant:{unit}"
        values = (own.get(sample.name) for sample in samples)
        rows.append([code, "Sample quantity", "quantity", unit, None, None, "LABO", *values])
    return Table("tilia", rows)
