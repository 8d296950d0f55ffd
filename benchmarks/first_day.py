"""From fields with no labels to a checked honey page, in the app, in Chromium.

A simulated person answers the questions from the labels, and takes a second over each. All fields
are one sample.
"""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from common import cold_cache, parser, table, work_folder
from counts_to_review import write_fields
from sets import labelled_set

from tests.app.driving import App, Person
from tests.browser import launched
from tests.helpers import rows_of
from tests.review import simulated

SAMPLE = "honey"


def steps(person: Person, fields: Path) -> Iterator[tuple[str, str]]:
    person.use("Add slides")
    person.add_folder("samples", fields)
    yield "add the slides", person.waits()
    person.go("count")
    person.use("Find the grains")
    yield "find", person.waits()
    person.use("Answer the questions")
    count = person.app.folder / "counts" / "count-1"
    expert.answer_on_page(person.review(), count, given.seconds)
    yield "answer", f"{expert.asked['grain']} boxes and {expert.asked['area']} areas"
    person.use("To the report")
    person.type("Kind of report", "Pollen in h")
    person.use("Make the report")
    person.waits()
    truth, lines = expert.truth(), rows_of(count / "report" / "report.csv")
    counts = [
        f"{e['taxon']} {e['count']} ({e['by_eye_low']}–{e['by_eye_high']}) for {truth[e['taxon']]}"
        for e in lines
        if e["taxon"] in truth
    ]
    yield "report", f"{lines[0]['basis']}: {', '.join(counts)}"


def rows() -> Iterator[tuple[object, ...]]:
    with launched() as chromium, App(work / "app") as app:
        began = last = time.monotonic()
        for step, said in steps(Person(chromium, app), work / "fields"):
            yield step, round(time.monotonic() - last), " ".join(said.split())
            last = time.monotonic()
        yield "all", round(last - began), ""


if __name__ == "__main__":
    options = parser(__doc__, "data")
    options.add_argument("--seconds", type=float, default=1, help="that an answer takes")
    given = options.parse_args()
    work = work_folder(given)
    os.environ |= cold_cache() | {"XDG_CACHE_HOME": str(work / "cache")}
    labels = write_fields(labelled_set(given.data).images, work / "fields" / SAMPLE)
    expert = simulated.Person(labels)
    table(("step", "seconds", "what the app says"), rows())
