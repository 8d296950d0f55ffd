"""A working folder of the release at commit fbd547d opens, with all that it had."""

import json
import shutil

import pytest

from pollen_jax.app.jobs import Jobs
from pollen_jax.app.steps import TrainStep
from pollen_jax.laboratory import issuing, removal
from pollen_jax.laboratory.adoption import adopt_counts
from pollen_jax.laboratory.opening import open_laboratory
from pollen_jax.laboratory.reviews import SampleReview
from tests.app.driving import Person, ThreadedApp
from tests.laboratory.made_up import check, sample_called, state_of
from tests.review.decided import counts_in, reported
from tests.stored.comparing import unpacked


@pytest.fixture
def work(tmp_path):
    return unpacked("format_2.zip", tmp_path / "old") / "work"


def test_its_samples_details_decisions_and_report_are_there(browser, work):
    report = work / "counts/count-3/report"
    before = {file: file.read_bytes() for file in (work / "decisions.jsonl", *report.iterdir())}
    with ThreadedApp(work) as app:
        person, shown = Person(browser, app), {}
        assert person.states() == {"July": "counted", "June": "counted"}
        person.type("Your name", "Ana")
        for name in ("July", "June"):
            person.go(f"review?sample={app.id_of(name)}")
            shown |= person.review().counts()
        person.go("details")
        cells = ("date", "weight (g)", "examined percent")
        values = [person.field(f"{cell} of June").input_value() for cell in cells]
        assert values == ["2026-06-01", "5", "2,5"]
        person.use("Taxa")
        assert person.field("Alnus in honey").input_value() == "outside"
        person.use("Reports")
        assert (
            person.download("workbook", work.parent / "got").read_bytes()
            == before[report / "report.xlsx"]
        )
    assert shown == counts_in(report)
    assert {file: file.read_bytes() for file in before} == before


def test_its_samples_can_be_checked_and_issued(work):
    sample = sample_called(lab := open_laboratory(work), "June")
    assert (sample.record.kind, sample.record.options.scale) == ("honey", 1)
    reviews = [SampleReview(lab, each).session() for each in lab.samples.all()]
    kinds = [kind for review in reviews for (_, kind) in review.outcome.changes.elements()]
    assert sorted(kinds) == ["added", *["confirmed"] * 7, "rejected"]
    check(lab, sample)
    assert issuing.issue(lab, sample.id, "Ana").contents.model == "model-1"
    assert state_of(open_laboratory(work), "June").state == "issued"


def test_a_removed_sample_keeps_its_details_and_a_training_goes_on(work):
    (work / "removed/samples").mkdir(parents=True)
    (work / "samples/July").rename(work / "removed/samples/July")
    (job := shutil.copytree(work / "jobs/0001", work / "jobs/0006")).joinpath(
        "events.jsonl"
    ).unlink()
    own = {"recipe": "short", "source": "reference", "out": "runs/model-2"}
    steps = [{"task": "train", "arguments": own, "stamp": ""}]
    (job / "steps.json").write_text(json.dumps({"format": 1, "title": "Training", "steps": steps}))
    removal.put_back(lab := open_laboratory(work), "samples/July")
    assert sample_called(lab, "July").record.details["weight (g)"] == "10"
    (job,) = Jobs(work / "jobs").all
    assert job.steps == [TrainStep(recipe="short", source="reference", out="model-2")]
    assert len(list(work.glob("jobs/earlier/*/events.jsonl"))) == 5


def test_a_count_of_the_first_release_is_taken_in_with_its_decisions(tmp_path):
    old, lab = (
        unpacked("format_1.zip", tmp_path / "old"),
        open_laboratory(tmp_path, may_create=True),
    )
    count = shutil.copytree(old / "predictions", tmp_path / "counts" / "old")
    shutil.copytree(old / "new", tmp_path / "counts" / "new")
    saved = json.loads((old / "decisions.json").read_text()) | {"checked_images": ["slide_001.jpg"]}
    (old / "decisions.json").write_text(json.dumps(saved))
    before = counts_in(reported(count, old / "decisions.json", options=["--no-page"]))
    assert adopt_counts(lab) == []
    (sample,) = lab.samples.all()
    session = SampleReview(lab, sample).session()
    assert {(sample.name, t): n for t, n in session.counts()[sample.name].items()} == before
    assert session.outcome.checked == ["slide_001.jpg"]
