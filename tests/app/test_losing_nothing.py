"""Two tabs, a killed app, killed jobs and a recount."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from pollen_jax.app.folder import WorkingFolder
from pollen_jax.app.journal import Journal
from pollen_jax.config import load_config
from pollen_jax.review.decision_files import read_decisions
from pollen_jax.review.decisions import Decisions
from pollen_jax.review.loading import load_predictions
from pollen_jax.runs.folder import Run
from tests.app.driving import App, Person, ThreadedApp, until
from tests.browser import ReviewPage
from tests.helpers import TINY, noise, pollen_jax
from tests.review.decided import decisions_on


def test_a_killed_app_has_all_that_it_showed(browser, counted):
    with App(counted) as app:
        first, second = (ReviewPage(browser, app.address + "review") for _ in "12")
        first.press("x", "x", "x")
        second.select(5)
        second.press("Enter")
        for page in (first, second):
            page.shows("#progress", "4 of")
        app.kill()
        first.press("x")
        first.shows("#trouble", "does not answer")
        assert first.reviewed() == 4
        assert first.text("#saved") != "All saved"
    with ThreadedApp(counted) as app:
        assert ReviewPage(browser, app.address + "review").reviewed() == 4


def test_a_line_that_was_cut_short_spoils_no_other(counted):
    review_set, path = (
        load_predictions(counted / "counts" / "own").review_set,
        counted / "decisions.jsonl",
    )
    one, two = decisions_on(review_set, {0: None, 1: "Ålnus"})
    Journal(path).append([one])
    whole, line = path.read_bytes(), Decisions(decisions=[two]).text().encode()
    for length in (1, len(line) // 2, len(line)):
        path.write_bytes(whole + line[:length])
        Journal(path).append([one, two])
        assert read_decisions(path) == [one, two]


def test_two_tabs_type_into_one_table(browser, app):
    first, second = Person(browser, app), Person(browser, app)
    for person in (first, second):
        person.go("details")
    for person, sample in ((first, "June"), (second, "July")):
        person.type(f"client of {sample}", f"for {sample}")
        person.tab.wait_for_selector("#typed:text-is('Saved.')")
    typed = WorkingFolder(app.folder).settings().samples
    assert typed == {"June": {"client": "for June"}, "July": {"client": "for July"}}


@pytest.mark.slow
def test_jobs_outlive_the_app_and_go_on_after_the_machine(work, demo):
    """A model is trained on a review and counts again, and everything is killed on the way."""
    (sample := work / "samples" / "June").mkdir(parents=True)
    for image in sorted((demo / "new_slides" / "images").iterdir())[:6]:
        shutil.copy(image, sample)
    pollen_jax("predict", demo / "run", work / "samples", "--out", work / "counts" / "own")
    review_set, run = (
        load_predictions(work / "counts" / "own").review_set,
        work / "runs" / "model-1",
    )
    names = {number: ("Alnus", "Betula")[number % 2] for number in range(1, len(review_set.items))}
    Journal(work / "decisions.jsonl").append(decisions_on(review_set, {0: None, **names}))
    tiny = load_config("demo", [*TINY, "train.steps=30", "train.validate_every=30"])
    (work / "recipes").mkdir()
    (work / "recipes" / "tiny.yaml").write_text(tiny.to_yaml())

    (work / "samples" / "many").mkdir()
    for seed in range(300):  # so that the count lasts long enough to be killed
        noise(seed, (640, 480)).save(work / "samples" / "many" / f"{seed}.jpg")

    with App(work) as app:
        app.submit("train", source="review", recipe="recipes/tiny.yaml", recount="on")
        job, process = app.last_job(), job_process_of(app)
    until(lambda: any(run.glob("checkpoints/latest/[0-9]")))
    kill(job, process)
    assert not Run.open(run).info.finished

    with App(work) as app:
        until(lambda: job.status().steps_done and job.status().progress.done)
        kill(job, job_process_of(app))
    assert not (work / "counts" / "count-1" / "predictions.json").exists()

    with App(work) as app:
        assert "model-1 has counted" in " ".join(app.finished().messages)
        assert len(json.loads(app.ask("grains")[1])["carried"]) >= len(names)
    assert "Resuming from step" in (job.path / "log.txt").read_text()
    assert Run.open(run).info.labels_from == "review"


def job_process_of(app):
    """The id of the app's only child."""
    return int(subprocess.check_output(["pgrep", "-P", str(app.process.pid)]))


def kill(job, process):
    os.kill(process, signal.SIGKILL)
    until(lambda: not job.is_alive())
