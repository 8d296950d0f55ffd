import pytest

from pollen_jax.app.jobs import Job, Jobs
from pollen_jax.laboratory.opening import open_laboratory
from tests.app.driving import Person, ThreadedApp, run_in_this_process, until
from tests.laboratory.made_up import counted_sample, make_counts_up


@pytest.fixture
def work(tmp_path):
    """An empty working folder. No job outlives the test."""
    yield (folder := tmp_path / "pöllen work")
    jobs = Jobs(folder / "jobs")
    for job in jobs.running():
        job.control("cancel")
    until(lambda: not jobs.running())


@pytest.fixture
def lab(work, monkeypatch):
    """With two honeys. Its counts are made up, and its jobs run at once."""
    make_counts_up(monkeypatch)
    monkeypatch.setattr(Job, "start", run_in_this_process)
    lab = open_laboratory(work, may_create=True)
    with lab.changing() as settings:
        settings.kind, settings.person = "honey", "Ana"
    for seed, name in enumerate(("H-2", "H-10")):
        counted_sample(lab, name, [2 * seed, 2 * seed + 1])
    return lab


@pytest.fixture
def app(lab):
    with ThreadedApp(lab.root) as running:
        yield running


@pytest.fixture
def person(browser, app):
    return Person(browser, app)
