"""What the app's jobs make, with their steps run in the test's own process."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageFilter

from pollen_jax.app.events import Ended, Fault, Progress, Started, StepResult, Warned
from pollen_jax.app.jobs import Job, Jobs
from pollen_jax.app.steps import DemoStep, JobSpec
from pollen_jax.errors import InputError
from pollen_jax.laboratory.folder import Laboratory
from pollen_jax.laboratory.reviews import SampleReview
from pollen_jax.ops.boxes import iou
from pollen_jax.runs.folder import Run
from tests.app.driving import Person, ThreadedApp, run_in_this_process
from tests.helpers import read
from tests.laboratory.made_up import check, sample_called
from tests.review.decided import decisions_on
from tests.stored.comparing import unpacked


def review_of(work, name):
    return SampleReview(lab := Laboratory(work), sample_called(lab, name))


def name_grains(review, labelled, names):
    """Those that lie on a label of these taxa. Returns how many."""
    boxes = {i.name: [b for b in i.boxes if b.taxon in names] for i in labelled.images}
    review_set = review.session().review_set
    taxa = {
        number: names[label.taxon]
        for number, item in enumerate(review_set.items)
        for label in boxes[item.image]
        if iou(np.array(item.box), np.array(label[:4])) > 0.5
    }
    review.decide(decisions_on(review_set, taxa))
    return len(taxa)


@pytest.mark.usefixtures("backbones")
def test_a_model_learns_from_several_samples_and_each_keeps_its_options(
    browser, work, tmp_path, monkeypatch
):
    monkeypatch.setattr(Job, "start", run_in_this_process)
    stored = unpacked("format_2.zip", tmp_path / "stored")  # for its slides
    shutil.copytree(stored / "work" / "samples", work / "samples")
    (stack := work / "samples" / "stack").mkdir()
    for plane in range(3):
        slide = Image.open(work / "samples" / "June" / "slide_000.jpg")
        slide.filter(ImageFilter.GaussianBlur(plane)).save(stack / f"a_z{plane}.jpg")

    with ThreadedApp(work) as app:
        app.do("type-objective", name="20×", microns="0,8")
        for name in ("June", "July"):
            app.do("describe", sample=app.id_of(name), diameter="38", objective="20×")
        person = Person(browser, app)
        person.use("stack")
        for label, text in (("Objective", "20"), ("Pattern", "_z[0-9]+"), ("Grains' width", "38")):
            person.type(label, text)
        person.use("Save the options")
        person.go("samples")
        person.use("Count 3 samples")
        labelled, names = read(stored / "new")[0], {"smooth": "Pinus", "furrowed": "Alnus"}
        named = sum(
            name_grains(review_of(work, name), labelled, names) for name in ("June", "July")
        )
        person.use("Models")
        person.use("Improve")
        assert app.finished().messages[-1].startswith("stack: model-1 has counted")
        assert sum(Run.open(work / "runs/model-1").info.taught.values()) == named
        (image,) = (recounted := review_of(work, "stack")).count.predictions.images
        assert (len(image.files), image.microns_per_pixel) == (3, 0.8)
        assert recounted.session().counts()["stack"]["Pinus"] >= 1
        assert not review_of(work, "June").count.predictions.run

        app.do("rename-taxon", taxon="Pinus", name="pinus")
        app.submit("teach", source="review", kind="counts")
        app.finished()
    # No grain is taught twice, under its new name or its old.
    assert (
        Run.open(work / "runs/model-2").info.taught == Run.open(work / "runs/model-1").info.taught
    )


def test_a_model_that_cannot_use_an_objective_says_where_to_tell_it(work, demo, monkeypatch):
    monkeypatch.setattr(Job, "start", run_in_this_process)
    shutil.copytree(demo / "run", work / "runs" / "first")
    (work / "samples" / "A").mkdir(parents=True)
    shutil.copy(next((demo / "new_slides" / "images").iterdir()), work / "samples" / "A")
    with ThreadedApp(work) as app:
        app.do("type-objective", name="20×", microns="0.8")
        app.do("describe", sample=app.id_of("A"), objective="20×")
        app.submit("count", samples=app.id_of("A"))
        assert "Say which under Models" in app.finished().faults[0].text
        app.ask("cells", {"cells": [{"table": "model microns", "row": "first", "value": "20×"}]})
        app.submit("count", samples=app.id_of("A"))
    (image,) = review_of(work, "A").count.predictions.images
    assert (image.scale, image.microns_per_pixel) == (1, 0.8)


def test_a_resumed_job_keeps_its_results_and_forgets_how_it_ended(tmp_path, monkeypatch):
    monkeypatch.setattr(Job, "start", lambda job: job.record(Started()))
    job = Jobs(tmp_path).add(JobSpec(title="Two", steps=[DemoStep(), DemoStep()]))
    result = StepResult(messages=["Read."], faults=[Fault("a.jpg", "torn")])
    for event in (Warned(text="Blurred."), result, Progress(text="Drawing", done=1, total=2)):
        job.record(event)
    with (job.path / "events.jsonl").open("a") as file:
        file.write('\n{"kind": "res')  # as a kill leaves it
    job.record(Ended(state="failed", messages=["No room."]))
    assert (job.status().state, job.status().messages) == ("failed", ["Read.", "No room."])
    (job := Job(job.path)).start()
    starting = Progress(text="Starting")
    assert job.status() == ("interrupted", 1, starting, ["Read."], ["Blurred."], result.faults)


def test_a_job_with_an_unknown_argument_is_refused(tmp_path):
    step = {"task": "demo", "colour": "red"}
    (path := tmp_path / "steps.json").write_text(
        json.dumps({"format": 2, "title": "", "steps": [step]})
    )
    with pytest.raises(InputError, match="is damaged"):
        JobSpec.read(path)


def test_an_unnamed_marker_stops_the_report_but_not_the_review(app, lab):
    check(lab, sample := sample_called(lab, "H-2"))
    cell = {"table": "details", "row": sample.id, "column": "markers added", "value": "20.848"}
    app.ask("cells", {"cells": [cell]})
    assert "no taxon is named as the marker" in app.ask(f"sample?id={sample.id}")[1]
    assert app.ask("do/issue", {"sample": sample.id, "by": "Ana"})[0] == 400
    assert app.ask(f"grains?sample={sample.id}")[0] == 200
    app.do("add-taxon", name="Lycopodium")
    cell = {"table": "taxa", "row": "Lycopodium", "column": "honey", "value": "marker"}
    app.ask("cells", {"cells": [cell]})
    app.do("issue", sample=sample.id, by="Ana")
