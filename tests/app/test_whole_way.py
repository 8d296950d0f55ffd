"""From an empty folder to a report, by the keyboard."""

import shutil
import zipfile

from pollen_jax.app.screens import SCREENS
from tests.app.driving import Person, ThreadedApp
from tests.browser import FAULTS_OF_LAYOUT, serious_findings
from tests.helpers import pollen_jax, rows_of
from tests.review.decided import counts_in


def check_looks(person):
    assert serious_findings(person.tab) == []
    assert person.tab.evaluate(FAULTS_OF_LAYOUT) == []


def test_the_app_counts_as_the_commands_do(browser, work, demo, tmp_path):
    picked = tmp_path / "my slides"
    for number, image in enumerate(sorted((demo / "new_slides" / "images").iterdir())[:8]):
        (sample := picked / ("heather", "thyme")[number % 2]).mkdir(parents=True, exist_ok=True)
        shutil.copy(image, sample)
    (picked / "thyme" / "torn.jpg").write_bytes(b"no picture")

    with ThreadedApp(work) as app:
        person = Person(browser, app)
        check_looks(person)
        person.use("Add slides")
        person.add_folder("samples", picked)
        assert "8 of 9 images can be read" in person.waits()
        check_looks(person)
        person.use("Remove samples/thyme/torn.jpg")

        shutil.copytree(demo / "run", work / "runs" / "first")
        person.use("Find and count")
        person.use("Count")
        check_looks(person)
        assert "in 8 images" in person.waits()
        person.use("Answer the questions")
        (page := person.review()).shows("#guide-progress", "more")
        page.open("open")
        page.press("x", "Enter", "t")
        page.choose("Erica")
        page.shows("#progress", "3 of")
        page.tab.wait_for_selector("#guide[aria-busy=false]")
        live = page.counts()

        person.use("To the report")
        person.type("Kind of report", "Pollen in h")
        person.type("weight (g) of thyme", "ten")
        person.tab.wait_for_selector("#fault:has-text('thyme: ')")
        check_looks(person)
        person.type("weight (g) of thyme", "5")
        person.type("examined percent of thyme", "2,5")
        person.use("Make the report")
        person.waits()
        with zipfile.ZipFile(person.download("Download all, as a zip", tmp_path / "got")) as got:
            got.extractall(tmp_path / "downloaded")
        for screen in SCREENS:
            person.go(screen)
            if screen == "review":
                person.review()
            check_looks(person)
        person.go("start")
        assert person.tab.inner_text(".next h2") == "Next: read the report"

    sheet = tmp_path / "sheet.csv"
    sheet.write_text(
        "sample,images,weight (g),examined percent\nheather,heather\nthyme,thyme,5,2.5"
    )
    (picked / "thyme" / "torn.jpg").unlink()
    pollen_jax("predict", demo / "run", picked, "--out", tmp_path / "own")
    given = ("--kind", "honey", "--samples", sheet, "--decisions", work / "decisions.jsonl")
    pollen_jax("report", tmp_path / "own", *given, "--no-page")
    ours, theirs = tmp_path / "downloaded" / "report", tmp_path / "own" / "report"
    assert rows_of(ours / "report.csv") == rows_of(theirs / "report.csv")
    assert counts_in(ours) == live
    assert sum(count for (_, taxon), count in live.items() if taxon == "Erica") >= 1
