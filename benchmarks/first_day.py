"""From fields with no labels to a honey report, in the app, by the keyboard.

The set's boxes only stand in for a person's knowledge, and score the count. Each of its images must
hold one taxon. The training fields are one sample and the validation fields another, or else the
training fields are reference slides.
"""

import os
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from common import cold_cache, parser, table, work_folder
from sets import labelled_set

from pollen_jax.structures import LabelledSet
from tests.app.driving import App, Person
from tests.browser import launched
from tests.helpers import rows_of
from tests.review.decided import counts_in


def write_fields(part: LabelledSet, folder: Path, by_taxon: bool = False) -> dict[str, str]:
    """Under names that say nothing. Returns the taxon of each."""
    taxa = {}
    for number, image in enumerate(part.images):
        name, taxon = f"{image.split}{number}{Path(image.name).suffix}", image.grains[0].taxon
        (path := folder / (taxon if by_taxon else "") / name).parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_bytes(image.picture.encoded())
        taxa[name] = taxon
    return taxa


def name_groups(person: Person, taxa: dict[str, str]) -> str:
    """Each after its commonest taxon, so that a mixed group is named wrongly in part."""
    groups: dict[int, Counter[str]] = {}
    for row in rows_of(person.app.folder / "counts" / "count-1" / "detections.csv"):
        if row["group"]:
            groups.setdefault(int(row["group"]), Counter())[taxa[Path(row["image"]).name]] += 1
    page = person.review()
    for _, grains in sorted(groups.items()):
        page.press("g")
        page.choose(grains.most_common(1)[0][0])
        page.shows("#saved", "All saved")
    return f"{len(groups)} groups, {page.reviewed()} grains"


def steps(person: Person, fields: Path, has_references: bool) -> Iterator[tuple[str, str]]:
    person.use("Add slides")
    if has_references:
        person.add_folder("reference", fields / "reference")
    person.add_folder("samples", fields / ("samples/val" if has_references else "samples"))
    yield "add the slides", person.waits()
    if has_references:
        person.go("model")
        person.use("Train")
    else:
        person.go("count")
        person.use("Find the grains")
        yield "find", person.waits()
        person.use("Name the groups")
        yield "name the groups", name_groups(person, taxa)
        person.use("Improve the model…")
        person.use("Improve and count again")
    yield "train and count", person.waits()
    person.go("details")
    person.type("Kind of report", "Pollen in h")
    person.use("Make the report")
    person.waits()
    person.download("Download the workbook", fields / "report.xlsx")
    counts = counts_in(max(person.app.folder.glob("counts/*/report")))
    samples = {sample for sample, _ in counts}
    true = Counter((i.split, b.taxon) for i in data.images if i.split in samples for b in i.grains)
    error = sum(abs(true[key] - counts.get(key, 0)) for key in {*true, *counts}) / true.total()
    yield "report", f"count error {100 * error:.1f} % of {true.total()} grains"


def rows() -> Iterator[tuple[object, ...]]:
    with launched() as chromium, App(work / "app") as app:
        began = last = time.monotonic()
        for step, said in steps(Person(chromium, app), work / "fields", given.references):
            yield step, round(time.monotonic() - last), " ".join(said.split())
            last = time.monotonic()
        yield "all", round(last - began), ""


if __name__ == "__main__":
    options = parser(__doc__, "data")
    options.add_argument("--references", action="store_true", help="train on reference slides")
    given = options.parse_args()
    work, data, taxa = work_folder(given), labelled_set(given.data), {}
    os.environ |= cold_cache() | {"XDG_CACHE_HOME": str(work / "cache")}
    write_fields(data.part("train"), work / "fields" / "reference", by_taxon=True)
    for split in ("train", "val"):
        taxa |= write_fields(data.part(split), work / "fields" / "samples" / split)
    table(("step", "seconds", "what the app says"), rows())
