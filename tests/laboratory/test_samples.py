"""A sample's state follows from what is on disk, whoever has put it there."""

import datetime
import shutil

import pytest

from pollen_jax import Review
from pollen_jax.errors import InputError
from pollen_jax.laboratory import details, editing, issuing, removal
from pollen_jax.laboratory.adoption import adopt_counts
from pollen_jax.laboratory.counts import SampleCounter, counts_of, go_back
from pollen_jax.laboratory.journal import Journal
from pollen_jax.laboratory.reviews import SampleReview
from pollen_jax.laboratory.samples import CountOptions
from pollen_jax.review.decision_files import read_decisions
from tests.helpers import pollen_jax, refusal
from tests.laboratory.made_up import (
    check,
    checked_sample,
    counted_sample,
    made_up_count,
    sample_called,
    state_of,
    write_images,
)
from tests.review.decided import counts_in, decisions_on, reported, write_decisions


def counts_now(lab, name):
    return SampleReview(lab, sample_called(lab, name)).session().counts()[name]


def test_only_new_and_changed_samples_are_counted(lab):
    for number, name in enumerate(("H-10", "h-3", "H-2")):
        write_images(lab.samples.folder / name, number)
    assert pollen_jax("lab", "count", lab.root).out.count("6 grains") == 3
    write_images(lab.samples.folder / "h-3", 7)
    listed = pollen_jax("lab", "samples", lab.root, "--json").json()["samples"]
    states = [(row["sample"], row["state"]) for row in listed]
    assert states == [("H-2", "counted"), ("h-3", "added"), ("H-10", "counted")]
    assert pollen_jax("lab", "count", lab.root).out == "h-3: 12 grains.\n"
    pollen_jax("lab", "objective", lab.root, "40x", "0.25")
    pollen_jax("lab", "describe", lab.root, "H-2", "objective=40x", "kind=honey", "weight (g)=5")
    assert "other options" in state_of(lab, "H-2").note
    assert "Did you mean 'H-2'" in refusal("lab", "count", lab.root, "H2")


def test_a_sample_keeps_the_value_that_its_objective_had(lab):
    editing.save_objective(lab, "40×", 0.25)
    counted_sample(lab, "A", [1], objective="40×")
    editing.save_objective(lab, "40× ", 0.5)
    assert sample_called(lab, "A").record.options.objective.microns_per_pixel == 0.25
    assert state_of(lab, "A").state == "counted"
    assert editing.measured_microns((100, 50), (400, 450), 100) == 0.2


def test_a_file_manager_may_rename_copy_and_replace_a_sample(lab):
    first, folder = checked_sample(lab, "A", [1, 2], client="Meier"), lab.samples.folder
    first.path.rename(folder / "B")
    shutil.copytree(folder / "B", folder / "A copy")
    write_images(folder / "A", 1, 2)
    found = {s.name: (s.id == first.id, s.record.details) for s in lab.samples.all()}
    assert found == {"B": (True, {"client": "Meier"}), "A": (False, {}), "A copy": (False, {})}
    assert [state_of(lab, name).state for name in found] == ["added", "counted", "checked"]


def test_a_copy_with_other_images_has_no_count(lab):
    copy = shutil.copytree(counted_sample(lab, "A", [1]).path, lab.samples.folder / "B")
    (write_images(copy, 2) / "1.jpg").unlink()
    assert state_of(lab, "B").note.endswith("1 added, 1 removed.")


def test_a_damaged_count_is_mended_by_counting(lab):
    (counts_of(counted_sample(lab, "A", [1]))[-1] / "origin.json").unlink()
    pollen_jax("lab", "count", lab.root)
    assert state_of(lab, "A").state == "counted"


def test_a_single_image_is_a_sample_and_keeps_its_details(lab):
    write_images(lab.samples.folder, 1)
    (lab.samples.folder / "notes.txt").touch()
    editing.describe(lab, sample := sample_called(lab, "1.jpg"), {"client": "Meier"})
    lab.samples.rename(sample.id, "slide")
    removal.put_back(lab, removal.remove(lab, lab.samples.get(sample.id).path))
    assert [(s.name, s.record.details) for s in lab.samples.all()] == [
        ("slide.jpg", {"client": "Meier"})
    ]


def test_half_an_upload_is_not_a_sample_to_count(lab):
    (sample,) = lab.samples.add({"A": ["1.jpg", "2.jpg"]}, "honey", CountOptions())
    write_images(sample.path, 1)
    assert state_of(lab, "A")[1:3] == ("add images", "1 of its files have not arrived: 2.jpg.")


@pytest.mark.parametrize("name", ["h-2", " H-2 ", "Ｈ-2", "a/b", "AUX", ".a", "x" * 201, ""])
def test_a_name_that_would_clash_anywhere_is_refused(lab, name):
    write_images(lab.samples.folder / "H-2", 1)
    with pytest.raises(InputError):
        lab.samples.add({"fine": [], name: []}, "honey", CountOptions())
    assert [sample.name for sample in lab.samples.all()] == ["H-2"]


def test_a_damaged_record_holds_up_no_other_sample(lab):
    (counted_sample(lab, "A", [1]).own_folder / "sample.json").write_text("{")
    counted_sample(lab, "B", [2])
    assert [sample.name for sample in lab.samples.all()] == ["B"]
    assert "sample.json" in lab.samples.faults[0]


def test_a_recount_can_be_undone_with_its_check(lab):
    sample = checked_sample(lab, "A", [1, 2])
    before = counts_now(lab, "A")
    editing.describe(lab, sample, {"diameter": "40"})
    SampleCounter(lab).count(lab.samples.get(sample.id), "better")
    assert (state_of(lab, "A").state, counts_now(lab, "A")) == ("counted", before)
    go_back(lab, sample)
    assert state_of(lab, "A").state == "checked"


def test_a_commands_count_and_decisions_are_taken_in_once(lab, tmp_path):
    for seed, name in enumerate("AB"):
        write_images(lab.samples.folder / name, seed, seed + 5)
    made_up_count(lab.samples.folder, whole := lab.root / "counts" / "mine")
    every = Review(whole).review_set.by_name
    file = write_decisions(whole, tmp_path / "d.json", dict.fromkeys(range(24), "Erica"), every)
    adopt_counts(lab)
    assert state_of(lab, "B").state == "counted"
    by_command = counts_in(reported(whole, file, options=["--no-page"]))
    adopt_counts(lab)
    assert by_command == {(name, t): n for name in "AB" for t, n in counts_now(lab, name).items()}
    assert state_of(lab, "B").state == "checked"

    SampleCounter(lab).count(sample_called(lab, "A"), "better")
    write_images(lab.samples.folder / "B", 9)
    shutil.copyfile(whole / "predictions.json", tmp_path / "same")
    shutil.copyfile(tmp_path / "same", whole / "predictions.json")  # as a copy of the folder does
    adopt_counts(lab)
    assert len(counts_of(sample_called(lab, "A"))) == 2
    assert "1 added" in state_of(lab, "B").note


def test_a_sample_is_checked_and_issued_by_commands_alone(lab, tmp_path):
    counted_sample(lab, "A", [1], kind="honey")
    (listed,) = pollen_jax("lab", "samples", lab.root, "--json").json()["samples"]
    issue = ("lab", "issue", lab.root, "A", "--by", "Ana")
    assert "not checked" in refusal(*issue)
    review = Review(listed["predictions"], author="Ben")
    while questions := review.questions():
        for asked in questions:
            review.answer(asked, review.guess(asked) if asked.kind == "grain" else [])
    review.save(tmp_path / "d.json")
    page = pollen_jax(*issue, "--decisions", tmp_path / "d.json").out.split(": ")[1].strip()
    assert "<b>Checked by:</b> Ben" in (lab.root / page).read_text()
    assert {decision.by for decision in read_decisions(lab.journal.path)} == {"Ben"}


def test_the_same_images_in_two_samples_share_no_decision(lab):
    issuing.issue(lab, checked_sample(lab, "A", [1]).id, "Ana")
    check(lab, counted_sample(lab, "B", [1]), names=lambda *_: "Erica")
    assert (state_of(lab, "A").state, counts_now(lab, "B")) == ("issued", {"Erica": 6})


def test_a_line_that_was_cut_short_spoils_no_other(lab):
    review_set = SampleReview(lab, counted_sample(lab, "A", [1])).session().review_set
    (one, two), path = decisions_on(review_set, {0: None, 1: "Ålnus"}), lab.journal.path
    Journal(path).append("a", [one])
    whole = path.read_bytes()
    for length in (1, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole + whole[:length])
        Journal(path).append("a", [two])
        assert read_decisions(path) == Journal(path).read("a", (), 0)[0] == [one, two]
    assert Journal(path, end=len(whole)).read("a", (), 0)[0] == [one]


@pytest.mark.parametrize(
    "text",
    ["13.05.2026", "13.5.26", "13/05/2026", "5/13/26", "2026-05-13", "13 May 2026", "2026.5.13"],
)
def test_a_date_that_can_mean_one_day_is_read(text):
    assert details.read_date(text, None) == datetime.date(2026, 5, 13)


@pytest.mark.parametrize(
    "text", ["31.02.2026", "05/06/2026", "26-05-13", "0026-05-13", "1.1.60", "May"]
)
def test_any_other_date_is_refused(text):
    with pytest.raises(InputError):
        details.read_date(text, None)
