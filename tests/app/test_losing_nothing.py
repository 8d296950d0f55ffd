"""Two tabs, a killed app, killed jobs and a recount."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from pollen_jax.config import load_config
from pollen_jax.laboratory.adoption import adopt_counts
from pollen_jax.laboratory.counts import counts_of
from pollen_jax.laboratory.opening import open_laboratory
from pollen_jax.laboratory.reviews import SampleReview
from pollen_jax.runs.folder import Run
from tests.app.driving import App, ThreadedApp, until
from tests.browser import ReviewPage
from tests.helpers import TINY, noise, pollen_jax
from tests.laboratory.made_up import sample_called
from tests.review.decided import decisions_on


def test_a_killed_app_has_all_that_it_showed(browser, lab):
    review = f"review?sample={sample_called(lab, 'H-2').id}"
    with App(lab.root) as app:
        first, second = (ReviewPage(browser, app.address + review) for _ in "12")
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
    with ThreadedApp(lab.root) as app:
        assert ReviewPage(browser, app.address + review).reviewed() == 4


@pytest.mark.slow
def test_jobs_outlive_the_app_and_go_on_after_the_machine(work, demo):
    """A model is trained on a review and counts, and everything is killed on the way."""
    (folder := work / "samples" / "June").mkdir(parents=True)
    for image in sorted((demo / "new_slides" / "images").iterdir())[:6]:
        shutil.copy(image, folder)
    pollen_jax("predict", demo / "run", work / "samples", "--out", work / "counts" / "own")
    adopt_counts(lab := open_laboratory(work))
    review, run = SampleReview(lab, sample_called(lab, "June")), work / "runs" / "model-1"
    review_set = review.session().review_set
    names = {number: ("Alnus", "Betula")[number % 2] for number in range(1, len(review_set.items))}
    review.decide(decisions_on(review_set, {0: None, **names}))
    tiny = load_config("demo", [*TINY, "train.steps=30", "train.validate_every=30"])
    (work / "recipes").mkdir()
    (work / "recipes" / "tiny.yaml").write_text(tiny.to_yaml())

    (work / "samples" / "many").mkdir()
    for seed in range(300):  # so that the count lasts long enough to be killed
        noise(seed, (640, 480)).save(work / "samples" / "many" / f"{seed}.jpg")

    with App(work) as app:
        app.submit("train", source="review", recipe="recipes/tiny.yaml", kind="counts", recount="")
        job, process = app.last_job(), job_process_of(app)
    until(lambda: any(run.glob("checkpoints/latest/[0-9]")))
    kill(job, process)
    assert not Run.open(run).info.finished

    with App(work) as app:
        until(lambda: job.status().steps_done and job.status().progress.done)
        kill(job, job_process_of(app))
    assert not counts_of(sample_called(lab, "many"))

    with App(work) as app:
        assert "many: model-1 has counted" in " ".join(app.finished().messages)
        grains = json.loads(app.ask(f"grains?sample={review.sample.id}")[1])
        assert len(grains["decisions"]) == 1 + len(names)
    assert "Resuming from step" in (job.path / "log.txt").read_text()
    assert Run.open(run).info.labels_from == "review"


def job_process_of(app):
    """The id of the app's only child."""
    return int(subprocess.check_output(["pgrep", "-P", str(app.process.pid)]))


def kill(job, process):
    os.kill(process, signal.SIGKILL)
    until(lambda: not job.is_alive())
