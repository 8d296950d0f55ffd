"""A working folder of the release at commit fbd547d opens, and shows what it showed then."""

import html
import json
import os
import re
import shutil

import pytest

from pollen_jax.app.jobs import Job, Jobs
from pollen_jax.app.steps import JobSpec
from tests.app.driving import ThreadedApp, run_in_this_process
from tests.browser import ReviewPage
from tests.review.decided import counts_in
from tests.stored.comparing import BY_BASIS, assert_holds, unpacked

SAMPLES_ADDED = 1798576856  # the time of their files, which a job's digest of them covers


@pytest.fixture
def work(tmp_path):
    """With the files' times that the app goes by, which unpacking loses."""
    work = unpacked("format_2.zip", tmp_path / "old") / "work"
    for file in work.glob("samples/*/*"):
        os.utime(file, (SAMPLES_ADDED,) * 2)
    for later, file in enumerate(sorted(work.glob("counts/*/predictions.json")), start=1):
        os.utime(file, (SAMPLES_ADDED + later,) * 2)
    return work


def text_of(app, screen):
    status, page = app.ask(screen)
    assert status == 200
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", page)).split())


def test_its_jobs_open_and_are_written_as_they_were(work, tmp_path):
    jobs = Jobs(work / "jobs").all
    tasks = [[step.task for step in job.steps] for job in jobs]
    assert tasks == [["check"], ["find"], ["predict"], ["teach", "predict"], ["report"]]
    assert {job.status().state for job in jobs} == {"done"}
    improving = jobs[3].status()
    assert improving.messages[-1] == "model-1 has counted 21 grains in 4 images."
    assert improving.warnings[0].startswith("Not learnt: Alnus (1).")
    for job in jobs:
        JobSpec.read(stored := job.path / "steps.json").write(again := tmp_path / "again.json")
        assert json.loads(again.read_text()) == json.loads(stored.read_text())


def test_its_screens_show_the_same_grains_and_report(browser, work):
    with ThreadedApp(work) as app:
        start = text_of(app, "start")
        assert "Next: read the report" in start
        assert "Find and count 21 grains Review 8 grains named or confirmed Model 2 models" in start
        assert "The report on 2 samples is ready." in start
        assert "4 of 4 images can be read." in text_of(app, "slides")
        report = text_of(app, "report")
        assert "out of date" not in report
        assert "June Pinus sum 4 (1–10) 33.3 (13.8–60.9) secondary" in report
        assert "July: only 8 grains are in the sum" in report
        assert "Review 7 confirmed, 1 rejected, 1 added" in report
        page = ReviewPage(browser, app.address + "review")
        assert page.counts() == counts_in(work / "counts/count-3/report")


def test_its_details_give_the_same_report(work, monkeypatch):
    monkeypatch.setattr(Job, "start", run_in_this_process)
    report = work / "counts/count-3/report"
    before = shutil.copytree(report, work.parent / "before")
    with ThreadedApp(work) as app:
        app.submit("report")
        app.finished()
    assert (work / "counts/count-3/report/figure.png").exists()  # which the archive lacks
    for name in ("report.csv", "matrix.csv"):
        assert_holds(report / name, before / name, but=BY_BASIS)
