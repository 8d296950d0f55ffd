"""A check ends, and its ranges hold, whatever the model and the person do."""

import json

import numpy as np
import pytest
from scipy import stats

from pollen_jax import Review
from pollen_jax.review.decisions import Decisions
from pollen_jax.review.loading import load_predictions
from tests.helpers import pollen_jax, refusal, rows_of
from tests.review.decided import counts_in, decision, decisions_on, lines_in, reported
from tests.review.made_up import DEBRIS, write_count

ALL, TAXA = "all images", ("Acer", "Betula", "Carex")
FIELD = {"Acer": 24, "Betula": 12, "Carex": 1, DEBRIS: 3}
FIELDS = {f"{n}.jpg": FIELD for n in range(12)}
TWO_SAMPLES = {f"{'ab'[n % 2]}/{n}.jpg": FIELD for n in range(16)}


def right(_, true):
    return "Acer" if true == DEBRIS else true


def often_wrong(rng, true):
    return true if true == "Betula" and rng.random() < 0.7 else "Acer"


def holds(review, truth, sample=ALL):
    ranges = ((review.check(sample).by_eye([taxon]), truth[taxon]) for taxon in TAXA)
    return [low <= true <= high for (low, high), true in ranges]


def test_the_ranges_hold_for_a_model_that_is_sure_and_wrong_and_cannot_learn(tmp_path):
    person = write_count(found := tmp_path / "found", FIELDS, often_wrong, missed=0.08, blur=9)
    reviews = [person.answer(Review(found, seed)) for seed in range(8)]
    assert np.mean([holds(review, person.truth()) for review in reviews]) >= 0.9
    for taxon, true in person.truth().items():
        mean = np.mean([review.counts()[ALL].get(taxon, 0) for review in reviews])
        assert mean == pytest.approx(true, abs=8)


def test_a_check_ends_early_with_the_machines_error_the_smaller(tmp_path):
    person = write_count(found := tmp_path / "found", FIELDS, right, scores=(0.95, 0.3))
    review = person.answer(Review(found))
    assert person.asked["grain"] < 160
    review.save(file := tmp_path / "d.json")
    out = reported(found, file, options=("--kind", "honey"))
    assert counts_in(out) == {(ALL, taxon): n for taxon, n in review.counts()[ALL].items()}
    for taxon in ("Acer", "Betula", "pollen sum"):
        line = lines_in(out)[ALL, taxon]
        count, low, high = (float(line[key]) for key in ("count", "by_eye_low", "by_eye_high"))
        exact = stats.gamma.ppf((0.025, 0.975), (count, count + 1))
        assert (line["basis"], 0 < high - low <= np.ptp(exact)) == ("checked", True)
        assert float(line["count_high"]) == pytest.approx(
            count + np.hypot(high - count, exact[1] - count), abs=0.01
        )
    unseen = int(rows_of(out / "checks.csv")[0]["unseen taxon at most"])
    page = (out / "sample_pages" / "all_images.html").read_text("utf-8")
    assert (unseen > 3, f"amount to {unseen} grains" in page, "Signature" in page) == (True,) * 3

    before = np.ptp(review.check(ALL).by_eye(["Carex"]))
    person.answer(review, 100, further=True)
    assert np.ptp(review.check(ALL).by_eye(["Carex"])) < before
    person.answer(review, further=True)
    assert review.check(ALL).by_eye(["Acer"]) == (person.truth()["Acer"],) * 2


def test_an_ended_check_outlasts_other_samples_answers_and_a_recount(tmp_path):
    person = write_count(found := tmp_path / "found", TWO_SAMPLES, often_wrong, blur=0.4)
    review = person.answer(Review(found), sample="a")
    review.save(file := tmp_path / "d.json")
    before = lines_in(reported(found, file, options=("--no-page",)))
    assert {key[0]: line["basis"] for key, line in before.items()} == {"a": "checked", "b": "draft"}
    for question in review.questions("b"):
        review.answer(question, "Quercus" if question.kind == "grain" else [])
    person.answer(review).save(file)

    more = TWO_SAMPLES | {"c/0.jpg": FIELD}
    write_count(again := tmp_path / "again", more, often_wrong, blur=0.4)
    for count in (found, again):
        after = lines_in(reported(count, file, options=("--no-page",)))
        assert all(after[key] == line for key, line in before.items() if key[0] == "a")


def test_a_sheet_may_divide_the_images_otherwise_than_the_check_did(tmp_path):
    person = write_count(found := tmp_path / "found", FIELDS, often_wrong, blur=9)
    person.answer(Review(found)).save(file := tmp_path / "d.json")
    (sheet := tmp_path / "s.csv").write_text("sample,images\nA,1*.jpg\nB,2.jpg\n")
    review = Review(found, samples=sheet, decisions=file)
    assert review.questions("B")
    person.answer(review)
    assert len(review.outcome.draws) == 1
    assert sum(holds(review, person.truth(review.samples["A"]), "A")) >= 2


def test_mending_every_mistake_after_the_check_does_not_correct_them_twice(tmp_path):
    person = write_count(found := tmp_path / "found", FIELDS, often_wrong, blur=9)
    review = person.answer(Review(found))
    items, answers = review.review_set.items, review.outcome.answers
    true = {n: person.taxon_of(i.image, i.box) for n, i in enumerate(items) if n not in answers}
    review.add(decisions_on(review.review_set, {n: t for n, t in true.items() if t != "Acer"}))
    counts, truth = review.check(ALL).counts, person.truth()
    assert truth["Betula"] <= counts["Betula"] <= truth["Betula"] + 12
    assert all(holds(review, truth))


@pytest.mark.parametrize("how", [{"seen": False}, {"time": 5}], ids=["format 3", "format 2"])
def test_a_group_that_was_named_unseen_is_no_evidence(tmp_path, how):
    person = write_count(found := tmp_path / "found", FIELDS)
    review = Review(found)
    named = decisions_on(review.review_set, dict.fromkeys(range(480), "Acer"))
    review.add(each.model_copy(update=how) for each in named)
    assert review.counts() == {ALL: {"Acer": 480}}
    assert all(holds(person.answer(review), person.truth()))


def test_an_answer_that_is_taken_back_is_asked_again(tmp_path):
    person = write_count(found := tmp_path / "found", FIELDS)
    review = person.answer(Review(found))
    first = review.outcome.decisions[0]
    place = first.image, first.about, "open", first.box
    review.add([decision(review.review_set, *place, replaces=(first.id,))])
    assert not review.check(ALL).has_ended
    assert [question.about for question in review.questions()] == [first.about]


def test_an_empty_sample_is_searched_and_bounded(tmp_path):
    person = write_count(found := tmp_path / "found", {f"{n}.jpg": {} for n in range(4)})
    review = person.answer(Review(found))
    assert (review.counts(), 0 < person.asked["area"] < 24) == ({ALL: {}}, True)
    assert 0 < review.check(ALL).unseen_taxon <= 3


def test_a_report_into_a_new_folder_keeps_the_decisions(tmp_path):
    person = write_count(found := tmp_path / "found", FIELDS)
    person.answer(Review(found)).save(file := tmp_path / "d.json")
    pollen_jax("report", found, "--decisions", file, "--out", tmp_path / "a", "--no-page")
    pollen_jax("report", found, "--out", tmp_path / "b", "--no-page")
    assert lines_in(tmp_path / "b") == lines_in(tmp_path / "a")
    assert lines_in(tmp_path / "b")[ALL, "Acer"]["basis"] == "checked"


def test_a_grain_that_was_boxed_with_a_margin_counts_once_in_a_recount(tmp_path):
    fields = {"a.jpg": {"Acer": 5}}
    person = write_count(first := tmp_path / "first", fields, right, missed=1)
    review_set, (box, _) = load_predictions(first).review_set, person.labels["a.jpg"][0]
    wide = tuple(np.add(box, (-10, -10, 10, 10)))
    drawn = decision(review_set, "a.jpg", "drawn 1", "grain", wide, "Acer")
    (file := tmp_path / "d.json").write_text(Decisions(decisions=[drawn]).text())
    write_count(second := tmp_path / "second", fields, right)
    assert Review(second, decisions=file).counts() == {ALL: {"Acer": 5}}


def test_a_damaged_draw_is_refused(tmp_path):
    person = write_count(found := tmp_path / "found", FIELDS, right)
    person.answer(Review(found)).save(file := tmp_path / "d.json")
    content = json.loads(file.read_text())
    units = next(d for d in content["decisions"] if "draw" in d)["draw"]["strata"][0]["units"]
    for unit, cause in (([0, 999], "does not exist"), (units[1], "damaged"), ([99, 0], "damaged")):
        units[0] = unit
        file.write_text(json.dumps(content))
        assert cause in refusal("report", found, "--decisions", file)


def test_a_recount_adds_no_grain_that_nobody_saw(tmp_path, caplog):
    write_count(first := tmp_path / "first", {"a.jpg": {"Acer": 30}})
    named = decisions_on(load_predictions(first).review_set, dict.fromkeys(range(30), "Acer"))
    named = [each.model_copy(update={"seen": n < 4}) for n, each in enumerate(named)]
    (file := tmp_path / "d.json").write_text(Decisions(decisions=named).text())
    write_count(second := tmp_path / "second", {"a.jpg": {"Acer": 30}}, missed=1)
    assert Review(second, decisions=file).counts() == {ALL: {"Acer": 4}}
    assert "26 grains that were named only along with a group" in caplog.text


def test_an_area_can_be_answered_again_and_a_neighbour_stays_another_grain(tmp_path):
    person = write_count(found := tmp_path / "found", FIELDS, right, scores=(0.99, 0.01))
    review = Review(found)
    areas = (q for q in review.rounds_on_disk()[0].questions if q.kind == "area")
    area = next(q for q in areas if len(person.grains_in(q.image, q.box)) > 3)
    before, grains = review.counts()[ALL], person.grains_in(area.image, area.box)
    extra = tuple(np.add(grains[0][0], (-4, -4, 4, 4)))
    review.answer(area, [(box, "Typo") for box, _ in [*grains, (extra, "")]])
    review.answer(area, grains)
    assert review.counts()[ALL] == before

    review.answer(area, [*grains, (extra, "Quercus")])
    own = [d for d in review.outcome.decisions if d.taxon == "Quercus"]
    (file := tmp_path / "d.json").write_text(Decisions(decisions=own).text())
    write_count(again := tmp_path / "again", FIELDS, lambda *_: "Acer", scores=(0.99, 0.01))
    assert sum(Review(again, decisions=file).counts()[ALL].values()) == sum(before.values()) + 1
