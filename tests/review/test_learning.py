"""Answers rename the other boxes, and nothing else."""

from collections import Counter

import numpy as np
import pytest

from pollen_jax import InputError, Review
from tests.reports.made_up import write_predictions
from tests.review.decided import counts_in, reported, write_decisions
from tests.review.made_up import DEBRIS, write_count

ALL = "all images"
FIELDS = {f"{n}.jpg": {"Acer": 20, "Betula": 8, "Carex": 2, DEBRIS: 10} for n in range(5)}


def numbers_of(taxon, review, person):
    items = review.review_set.items
    return [n for n, item in enumerate(items) if person.taxon_of(item.image, item.box) == taxon]


def test_twenty_answers_name_every_box_and_the_report_agrees(tmp_path):
    person = write_count(found := tmp_path / "found", FIELDS)
    assert Review(found).counts() == {ALL: {"indeterminate": 200}}
    review = person.answer(Review(found), 20)
    assert review.counts() == {ALL: person.truth()}
    review.save(file := tmp_path / "decisions.json")
    assert counts_in(reported(found, file)) == {(ALL, t): n for t, n in person.truth().items()}
    assert Review(found).counts() == review.counts()  # It goes on from what the report applied.


def test_a_grain_unlike_every_example_stays_indeterminate_and_is_asked_about(tmp_path):
    person = write_count(found := tmp_path / "found", FIELDS)
    taxa = dict.fromkeys(numbers_of("Acer", Review(found), person)[:25], "Acer")
    review = Review(found, decisions=write_decisions(found, tmp_path / "d.json", taxa))
    assert review.counts() == {ALL: {"Acer": 100, "indeterminate": 100}}
    first = review.questions()[0]
    assert review.guess(first) == "indeterminate"


def test_it_starts_from_the_runs_names_and_raises_less_likely_boxes(tmp_path):
    def names(_, true):
        return "Betula" if true == "Betula" else "Acer"

    person = write_count(found := tmp_path / "found", FIELDS, names, scores=(0.9, 0.3))
    assert Review(found).counts() == {ALL: {"Acer": 110, "Betula": 40}}
    sedges, debris = (numbers_of(taxon, Review(found), person)[:3] for taxon in ("Carex", None))
    taxa = dict.fromkeys(sedges, "Carex") | dict.fromkeys(debris, "Spore")
    taxa[numbers_of("Betula", Review(found), person)[0]] = None
    taxa |= dict.fromkeys(numbers_of("Betula", Review(found), person)[1:5], "Betula")
    review = Review(found, decisions=write_decisions(found, tmp_path / "d.json", taxa))
    assert review.counts() == {ALL: {"Acer": 100, "Betula": 39, "Carex": 10, "Spore": 50}}


def test_an_answer_stands_against_all_others_and_their_order_does_not_matter(tmp_path):
    person = write_count(found := tmp_path / "found", FIELDS, blur=0.3)
    review = person.answer(Review(found), 20)
    odd = review.questions()[0]
    review.answer(odd, "Acer")
    review.answer(odd, "Quercus")
    person.answer(review, 20)
    assert review.guess(odd) == "Quercus"
    backwards = Review(found)
    backwards.add(reversed(review.outcome.decisions))
    np.testing.assert_array_equal(backwards.names.probabilities, review.names.probabilities)


def test_a_count_without_embeddings_is_not_renamed_but_can_be_checked(tmp_path):
    found = write_predictions(tmp_path / "found", {"a.jpg": {"x": 30}})
    review = Review(
        found, decisions=write_decisions(found, tmp_path / "d", dict.fromkeys(range(9), "y"))
    )
    assert review.counts() == {ALL: {"x": 21, "y": 9}}
    assert review.next_round().stage == "checking"


def test_missing_embeddings_are_refused_since_the_names_would_differ(tmp_path):
    write_count(found := tmp_path / "found", FIELDS)
    (found / "embeddings.npy").write_bytes((found / "embeddings.npy").read_bytes()[:999])
    with pytest.raises(InputError, match="missing or damaged"):
        Review(found).counts()


def test_unsuitable_answers_and_files_are_refused_and_lose_nothing(tmp_path):
    person = write_count(found := tmp_path / "found", FIELDS)
    review = Review(found)
    for answer in ("", " ", 3, [((0, 0, 9, 9), "Acer")], "x" * 201):
        with pytest.raises(InputError, match="about a grain"):
            review.answer(review.questions()[0], answer)
    while (question := review.questions()[0]).kind != "area":
        person.answer(review, 10)
    before = len(review.outcome.decisions)
    for answer in (None, "Acer", [((0, 0, 9), "Acer")], [((-50, -50, -9, -9), "Acer")]):
        with pytest.raises(InputError, match="area"):
            review.answer(question, answer)
    assert len(review.outcome.decisions) == before
    with pytest.raises(InputError, match="no sample 'all'"):
        review.questions("all")

    (notes := tmp_path / "notes.json").write_text("mine")
    with pytest.raises(InputError, match="not ours"):
        review.save(notes)
    review.save(file := tmp_path / "d.json")
    review.save(file)
    Review(found).save(file)
    assert Review(found, decisions=tmp_path / "earlier_d.json").counts() == review.counts()
    assert (notes.read_text(), Counter(p.suffix for p in tmp_path.iterdir())[".json"]) == (
        "mine",
        3,
    )
