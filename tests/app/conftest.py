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
        job.control("cancel")
    until(lambda: not jobs.running())


@pytest.fixture(scope="session")
def counted_once(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("counted")
    for number, image in enumerate(sorted((demo / "new_slides" / "images").iterdir())[:6]):
        sample = folder / "samples" / ("June", "July")[number % 2]
        sample.mkdir(parents=True, exist_ok=True)
        shutil.copy(image, sample)
    run = shutil.copytree(demo / "run", folder / "runs" / "first")
    out = folder / "counts" / "own"
    pollen_jax("predict", run, folder / "samples", "--out", out, "--no-pictures")
    return folder


@pytest.fixture
def counted(work, counted_once):
    """One with two samples, which a command has counted before the folder was moved."""
    return shutil.copytree(counted_once, work)


@pytest.fixture
def app(counted):
    with App(counted) as running:
        yield running
