"""The app with 2,000 samples of 50 images: each screen in Chromium, and one more sample's count.

One sample is counted by RUN, checked and issued. The others are copies of it, of which the last 100
have no report. Then come seeded random weeks of work, with kills, on small made-up samples.
"""

import json
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import pytest
from common import parser, table, work_folder

from pollen_jax.laboratory import editing, issuing
from pollen_jax.laboratory.counts import SampleCounter
from pollen_jax.laboratory.folder import Laboratory
from pollen_jax.laboratory.opening import open_laboratory
from pollen_jax.laboratory.samples import OWN, RECORD
from pollen_jax.laboratory.status import status_of
from tests.app.driving import App
from tests.browser import launched
from tests.laboratory.made_up import check, make_counts_up, sample_called
from tests.laboratory.weeks import Weeks

IMAGES, UNISSUED = 50, 100


def with_model(root: Path) -> Laboratory:
    shutil.copytree(given.run, root / "runs" / "model")
    return open_laboratory(root, may_create=True)


def add_sample(lab: Laboratory, name: str) -> str:
    (folder := lab.samples.folder / name).mkdir(parents=True)
    for image in sorted(given.images.iterdir())[:IMAGES]:
        shutil.copy(image, folder)
    return sample_called(lab, name).id


def fill(lab: Laboratory) -> None:
    editing.describe(lab, first := lab.samples.get(add_sample(lab, "H-1")), {"kind": "honey"})
    SampleCounter(lab).count(first := lab.samples.get(first.id), "model")
    decisions = check(lab, first)
    report = issuing.issue(lab, first.id, "Ana")
    # A page sends a line for each key, which holds several decisions.
    lines = [[d.as_json() for d in decisions[n : n + 5]] for n in range(0, len(decisions), 5)]
    with lab.journal.path.open("a") as journal:
        for number in range(2, given.samples + 1):
            id_, name = f"{number:012}", f"H-{number}"
            folder = shutil.copytree(first.path, lab.samples.folder / name, copy_function=os.link)
            first.record.model_copy(update={"id": id_, "name": name}).write(folder / OWN / RECORD)
            for line in lines:
                batch = {"format": 3, "sample": id_, "decisions": line}
                print(json.dumps(batch, separators=(",", ":")), file=journal)
            if number <= given.samples - UNISSUED:
                own = {"sample": id_, "name": name, "number": f"{report.number[:4]}-{number:04}"}
                copy = report.model_copy(update=own | {"details": report.details | {"name": name}})
                paths = (lab.register.folder / each.folder_name for each in (report, copy))
                copy.write(shutil.copytree(*paths, copy_function=os.link) / "revision.json")
    for sample in lab.samples.all():  # as the app does whenever it shows a sample that has changed
        status_of(lab, sample, lab.register.by_sample())


def seconds_to_count(app: App, name: str) -> float:
    id_, start = add_sample(Laboratory(app.folder), name), time.monotonic()
    app.submit("count", samples=id_)
    app.finished()
    return time.monotonic() - start


def screens(lab: Laboratory) -> Iterator[tuple[str, float, float]]:
    id_, number = lab.samples.all()[-1].id, next(iter(lab.register.by_sample().values()))[0].number
    addresses = (
        *("samples", "samples?issued=20", "samples?search=H-19", f"sample?id={id_}"),
        *(f"review?sample={id_}", "details", "reports", f"report?number={number}"),
        *("taxa", "models", "laboratory", "removed"),
    )
    with launched() as chromium, App(lab.root) as app, App(work / "empty") as empty:
        tab = chromium.new_page()
        tab.goto(empty.address)  # The browser's own start is not the app's.
        app.do("give-name", by="Ana")
        for address in addresses:
            times = []
            for _ in range(3):
                start = time.monotonic()
                tab.goto(app.address + address, wait_until="domcontentloaded")
                tab.wait_for_selector("body[data-ready], #typed", state="attached")
                times.append(time.monotonic() - start)
            yield address.replace(id_, "…"), times[0], max(times[1:])
        tab.close()
        for name, each in (("an empty folder", empty), ("this folder", app)):
            first, second = (seconds_to_count(each, f"new {time.time_ns()}") for _ in "12")
            yield f"count a sample in {name}", first, second


def weeks() -> Iterator[tuple[object, ...]]:
    with pytest.MonkeyPatch.context() as patch:
        make_counts_up(patch)
        for seed in range(10, 10 + given.seeds):
            own = Weeks(open_laboratory(work / f"weeks {seed}" / "work", may_create=True), seed)
            own.run(300)
            yield (
                seed,
                300,
                own.done["kill"],
                own.done["issue"],
                sum(map(len, own.decided.values())),
            )


if __name__ == "__main__":
    options = parser(__doc__, "run", "images")
    options.add_argument("--samples", type=int, default=2000)
    options.add_argument("--seeds", type=int, default=10, help="of the random weeks")
    given = options.parse_args()
    work = work_folder(given)
    if given.samples:
        if not (work / "full").exists():
            with_model(work / "empty")
            fill(with_model(work / "full"))
        table(("screen", "first time, s", "later, s"), screens(open_laboratory(work / "full")))
    table(("seed", "steps", "kills", "revisions", "decisions"), weeks())
