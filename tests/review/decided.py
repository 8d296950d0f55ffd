"""Decisions as a page would make them, and the counts that a report makes of them."""

import itertools

from pollen_jax.review.applying import APPLIED
from pollen_jax.review.decisions import Decision, Decisions
from pollen_jax.review.loading import load_predictions
from tests.helpers import pollen_jax, rows_of

_clock = itertools.count(1)


def decision(review_set, image, about, verdict, box, taxon="", **more):
    time, image_digest = next(_clock), review_set.by_name[image].digest
    place = {"count": review_set.digest, "image": image, "digest": image_digest, "about": about}
    return Decision(
        id=f"d{time}", time=time, verdict=verdict, box=box, taxon=taxon, **place, **more
    )


def decisions_on(review_set, taxa):
    """`taxa` are by the items' numbers, and None rejects."""
    pairs = ((number, review_set.items[number], taxon) for number, taxon in taxa.items())
    return [
        decision(review_set, i.image, str(n), "grain" if t else "no grain", i.box, t or i.taxon)
        for n, i, t in pairs
    ]


def write_decisions(folder, path, taxa, checked=()):
    review_set = load_predictions(folder).review_set
    checks = [decision(review_set, n, "", "checked", review_set.by_name[n].region) for n in checked]
    path.write_text(Decisions(decisions=[*decisions_on(review_set, taxa), *checks]).text())
    return path


def checked_in_full(folder):
    """As if an earlier report had been told that every image is checked."""
    write_decisions(folder, folder / APPLIED, {}, load_predictions(folder).review_set.by_name)
    return folder


def lines_in(report):
    return {(row["sample"], row["taxon"]): row for row in rows_of(report / "report.csv")}


def counts_in(report):
    """(sample, taxon) → grains, without zeros."""
    rows = (row for row in rows_of(report / "report.csv") if row["role"] != "total")
    return {(row["sample"], row["taxon"]): int(row["count"]) for row in rows if int(row["count"])}


def reported(folder, *files, options=()):
    """The folder of the report, with these decisions."""
    pollen_jax("report", folder, *options, *(part for f in files for part in ("--decisions", f)))
    return folder / "report"
