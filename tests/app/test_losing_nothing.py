"""Two tabs, a killed app, killed jobs and a recount."""

import json
import re
import subprocess

import pytest

from pollen_jax.app.folder import WorkingFolder
from pollen_jax.app.journal import Journal
from pollen_jax.config import load_config
from pollen_jax.review.decision_files import read_decisions
from pollen_jax.review.decisions import Decisions
from pollen_jax.review.loading import load_predictions
from pollen_jax.runs.folder import Run
from tests.app.driving import App, Person, until
from tests.browser import ReviewPage
from tests.helpers import TINY, noise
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
    with App(counted) as app:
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
def test_jobs_outlive_the_app_and_go_on_after_the_machine(counted):
    """A model is trained on a review and counts again, and everything is killed on the way."""
    review_set, run = (
        load_predictions(counted / "counts" / "own").review_set,
        counted / "runs" / "model-1",
    )
    names = {number: ("Alnus", "Betula")[number % 2] for number in range(1, len(review_set.items))}
    Journal(counted / "decisions.jsonl").append(decisions_on(review_set, {0: None, **names}))
    tiny = load_config("demo", [*TINY, "train.steps=30", "train.validate_every=30"])
    (counted / "recipes").mkdir()
    (counted / "recipes" / "tiny.yaml").write_text(tiny.to_yaml())

    (counted / "samples" / "many").mkdir()
    for seed in range(300):  # so that the count lasts long enough to be killed
        noise(seed, (640, 480)).save(counted / "samples" / "many" / f"{seed}.jpg")

    with App(counted) as app:
        app.submit("train", source="review", recipe="recipes/tiny.yaml", recount="on")
        job = app.last_job()
    until(lambda: any(run.glob("checkpoints/latest/[0-9]")))
    kill(job)
    assert not Run.open(run).info.finished

    with App(counted) as app:
        until(lambda: job.status().steps_done and job.status().progress.done)
        kill(job)
    assert not (counted / "counts" / "count-1" / "predictions.json").exists()

    with App(counted) as app:
        assert "model-1 has counted" in app.finished().messages[-1]
        assert len(json.loads(app.ask("grains")[1])["carried"]) >= len(names)
    assert "Resuming from step" in (job.path / "log.txt").read_text()
    assert Run.open(run).info.labels_from == "review"


def kill(job):
    subprocess.run(["pkill", "-KILL", "-f", f"job_process {re.escape(str(job.path))}$"], check=True)
    until(lambda: not job.is_alive())
