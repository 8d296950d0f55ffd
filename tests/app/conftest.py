import shutil

import pytest

from pollen_jax.app.jobs import Jobs
from tests.app.driving import App, until
from tests.helpers import pollen_jax


@pytest.fixture
def work(tmp_path):
    """An empty working folder. No job outlives the test."""
    yield (folder := tmp_path / "pöllen work")
    jobs = Jobs(folder / "jobs")
    for job in jobs.running():
        job.steer("cancel")
    until(lambda: not jobs.running())


@pytest.fixture
def counted(work, demo):
    """One with two samples, which a command has counted."""
    for number, image in enumerate(sorted((demo / "new_slides" / "images").iterdir())[:6]):
        (sample := work / "samples" / ("June", "July")[number % 2]).mkdir(parents=True, exist_ok=True)
        shutil.copy(image, sample)
    run = shutil.copytree(demo / "run", work / "runs" / "first")
    pollen_jax("predict", run, work / "samples", "--out", work / "counts" / "own", "--no-pictures")
    return work


@pytest.fixture
def app(counted):
    with App(counted) as running:
        yield running
