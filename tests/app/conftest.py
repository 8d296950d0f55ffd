import pytest

from pollen_jax.app.jobs import Jobs
from tests.app.driving import ThreadedApp, until
from tests.reports.made_up import write_predictions


@pytest.fixture
def work(tmp_path):
    """An empty working folder. No job outlives the test."""
    yield (folder := tmp_path / "pöllen work")
    jobs = Jobs(folder / "jobs")
    for job in jobs.running():
        job.control("cancel")
    until(lambda: not jobs.running())


@pytest.fixture
def counted(work):
    """One with made-up predictions for two samples."""
    counts = {f"{sample}/a.jpg": {"birch": 6, "grass": 4} for sample in ("June", "July")}
    write_predictions(work / "counts" / "own", counts)
    return work


@pytest.fixture
def app(counted):
    with ThreadedApp(counted) as running:
        yield running
