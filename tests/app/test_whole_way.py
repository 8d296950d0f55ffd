"""From an empty folder to issued reports and a second week, by the keyboard, with a real model."""

import shutil

from pollen_jax.app.jobs import Job
from tests.app.driving import Person, ThreadedApp, run_in_this_process
from tests.helpers import pollen_jax, read, rows_of
from tests.review import simulated
from tests.review.decided import counts_in


def test_the_second_week_leaves_the_first_as_it_was(browser, work, demo, tmp_path, monkeypatch):
    images = sorted((demo / "new_slides" / "images").iterdir())
    folders = ("week 1/H-2", "week 2/H-10", "week 2/H-3")
    for number, image in enumerate(images[:6]):
        (sample := tmp_path / folders[number // 2]).mkdir(parents=True, exist_ok=True)
        shutil.copy(image, sample)
    (tmp_path / folders[0] / "torn.jpg").write_bytes(b"no picture")
    labelled = read(demo / "new_slides")[0].images
    expert = simulated.Person(
        {i.name.split("/")[-1]: [(b[:4], b.taxon) for b in i.grains] for i in labelled}
    )

    with ThreadedApp(work) as app:
        person = Person(browser, app)
        person.looks()
        shutil.copytree(demo / "run", work / "runs" / "first")
        person.type("Kind", "honey")
        person.add_folder(tmp_path / "week 1")
        person.use("Count 1 sample")
        person.looks()
        assert "H-2: first has counted" in person.waits()
        monkeypatch.setattr(Job, "start", run_in_this_process)
        person.use("Images of H-2")
        person.looks()
        assert str(work) not in person.text()
        person.use("Remove torn.jpg")
        person.use("Count")
        person.use("Answer the questions")
        person.looks()
        person.type("Who is checking?", "Ana")
        person.use("Begin")
        (count,) = [row["predictions"] for row in listed(work)]
        expert.answer_on_page(page := person.review(), work / count)
        page.shows("#guide-progress", "The sample is checked")
        person.looks()
        live = page.counts()
        person.use("To the result")
        person.type("weight (g) of H-2", "5")
        person.type("examined percent of H-2", "2,5")
        person.looks()
        person.use("Issue the report")
        result = person.text("#numbers")
        signed = person.download("Download the page", tmp_path / "page.html").read_bytes()

        person.go("samples")
        person.add_folder(tmp_path / "week 2")
        person.use("Count 2 samples")
        person.use("Models")
        person.use("Improve")
        assert "model-1 is ready" in app.finished().messages[0]
        assert list(person.states().items()) == [
            *[("H-3", "counted"), ("H-10", "counted")],
            ("H-2", "issued"),
        ]
        person.use("H-3")
        assert "Before: first has counted" in person.text("#recount")
        person.looks()
        person.go("samples")
        person.use("H-2")
        assert person.text("#numbers") == result
        for screen in ("details", "taxa", "models", "laboratory", "removed", "samples", "reports"):
            person.go(screen)
            person.looks()
        person.use(listed(work)[0]["report"].removesuffix("-r1"))
        person.looks()
        assert person.download("Download the page", tmp_path / "again").read_bytes() == signed
        person.use("Reports")
        person.use("Make a table")
        person.looks()
        shutil.unpack_archive(
            person.download("Download all, as a zip", tmp_path / "t.zip"), tmp_path / "t"
        )
    assert b"<b>Checked by:</b> Ana" in signed

    sheet = tmp_path / "sheet.csv"
    sheet.write_text("sample,images,weight (g),examined percent\nH-2,*.jpg,5,2.5")
    pollen_jax("predict", demo / "run", *images[:2], "--out", tmp_path / "own")
    given = ("--kind", "honey", "--samples", sheet, "--decisions", work / "decisions.jsonl")
    pollen_jax("report", tmp_path / "own", *given, "--no-page")
    (ours,) = work.glob("issued/*")
    assert rows_of(ours / "report.csv") == rows_of(tmp_path / "own" / "report" / "report.csv")
    assert counts_in(ours) == counts_in(tmp_path / "t") == live


def listed(work):
    return pollen_jax("lab", "samples", work, "--json").json()["samples"]
