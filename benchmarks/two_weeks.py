"""Two weeks in the app, in Chromium, by the keyboard: from fields with no labels to issued pages.

The first week has one honey and no model. The second has five, and the model that the first has
taught. A simulated person answers the questions from the labels, and takes a second over each.
"""

import os
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import cold_cache, parser, table, work_folder
from counts_to_review import write_fields
from sets import labelled_set

from pollen_jax.laboratory.counts import counts_of
from pollen_jax.laboratory.folder import Laboratory
from tests.app.driving import App, Person
from tests.browser import launched
from tests.helpers import rows_of
from tests.review import simulated

WEEKS = {"week 1": ["H-1"], "week 2": [f"H-{number}" for number in range(2, 7)]}
FIRST_SHARE = 0.375  # of the fields. The five later honeys share the rest.


def deal_fields(fields: Path) -> dict[str, list[str]]:
    names = np.random.default_rng(0).permutation(sorted(labels))
    first, rest = np.split(names, [round(FIRST_SHARE * len(names))])
    parts, dealt = iter([first, *np.array_split(rest, 5)]), {}
    for week, samples in WEEKS.items():
        for sample in samples:
            (work / week / sample).mkdir(parents=True)
            dealt[sample] = next(parts).tolist()
            for name in dealt[sample]:
                (fields / name).rename(work / week / sample / name)
    return dealt


def week(person: Person, name: str) -> Iterator[tuple[str, str]]:
    lab, samples = Laboratory(person.app.folder), WEEKS[name]
    person.go("samples")
    if not lab.settings().person:
        person.type("Your name", "A simulated person")
        person.type("Kind", "honey")
    person.add_folder(work / name)
    yield "add", ""
    person.use(f"Count {len(samples)} sample{'s' * (len(samples) > 1)}")
    person.app.finished()
    yield "count", ""
    person.use("Details")
    person.paste(f"date of {samples[0]}", "13.05.2026\tA client\t10\t2,5\n" * len(samples))
    yield "paste the details", ""
    for sample in lab.samples.called(samples):
        person.use("Samples")
        person.use(f"Check {sample.name}")
        expert = simulated.Person(labels)
        expert.answer_on_page(page := person.review(), counts_of(sample)[-1], given.seconds)
        person.use("To the result")
        person.use("Issue the report")
        (revision,) = lab.register.by_sample()[sample.id]
        lines = rows_of(lab.register.file(revision.folder_name, "report.csv"))
        truth, counts = expert.truth(dealt[sample.name]), Counter(revision.counts)
        off = ((truth - counts) + (counts - truth)).total()
        ranges = {e["taxon"]: (int(e["by_eye_low"]), int(e["by_eye_high"])) for e in lines}
        held = sum(
            ranges.get(t, (0, 0))[0] <= n <= ranges.get(t, (0, 0))[1] for t, n in truth.items()
        )
        yield (
            f"check and issue {sample.name}",
            f"{expert.asked['grain']} boxes and {expert.asked['area']} areas, with {page.presses} "
            f"keys; off by {off} of {truth.total()} grains; {held} of {len(truth)} ranges hold",
        )
    if name == "week 1":
        person.use("Models")
        person.use("Improve")
        person.app.finished()
        yield "improve", ""


def rows() -> Iterator[tuple[object, ...]]:
    with launched() as chromium, App(work / "app") as app:
        person = Person(chromium, app)
        for name in WEEKS:
            began = last = time.monotonic()
            first = before = person.actions
            for step, said in week(person, name):
                yield name, step, person.actions - before, round(time.monotonic() - last), said
                last, before = time.monotonic(), person.actions
            yield name, "all", before - first, round(last - began), ""


if __name__ == "__main__":
    options = parser(__doc__, "data")
    options.add_argument("--seconds", type=float, default=1, help="that an answer takes")
    given = options.parse_args()
    work = work_folder(given)
    os.environ |= cold_cache() | {"XDG_CACHE_HOME": str(work / "cache")}
    labels = write_fields(labelled_set(given.data).images, work / "fields")
    dealt = deal_fields(work / "fields")
    table(("week", "step", "actions", "seconds", "answers and result"), rows())
