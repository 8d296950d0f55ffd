"""A report says what its numbers rest on, and gives no more than that allows."""

import math
import re
from collections import Counter

import numpy as np
import pytest

from pollen_jax import Review
from pollen_jax.counting.predictions import Predictions
from pollen_jax.reports.basis import SampleCount
from pollen_jax.reports.cautions import Caution
from pollen_jax.reports.statistics import honey_classes, share
from pollen_jax.reports.validated import ValidatedError
from tests.reports.made_up import write_predictions
from tests.review.decided import checked_in_full, decisions_on, lines_in, reported, write_decisions
from tests.review.made_up import write_count

COUNTS = {"a/1.jpg": {"x": 46, "y": 50, "indeterminate": 4}, "b/1.jpg": {"x": 9}}
TOTALS = {t: {"labelled": 200, "counted": 200, "right": 180, "error": 0.0} for t in "xy"}
VALIDATION = {"grains": 400, "error": 0.0, "indeterminate": 0, "per_class": TOTALS}


def pages_of(out):
    texts = {path.stem: path.read_text("utf-8") for path in (out / "sample_pages").iterdir()}
    return {name: text.partition("<body>")[2] for name, text in texts.items()}


@pytest.mark.parametrize(
    "model",
    [
        {"validation": None},
        {"labels_from": "fields"},
        {"taught": {"x": 3}},
        {"validation_applies": False},
        {"warnings": {"a/1.jpg": ["Its size is odd. Confirm that with --scale 1."]}},
    ],
    ids=str,
)
def test_a_draft_has_its_boxes_and_nothing_to_sign(tmp_path, model):
    found = write_predictions(tmp_path / "f", COUNTS, **{"validation": VALIDATION} | model)
    (sheet := tmp_path / "s.csv").write_text("sample,images,examined percent\na,a,10\nb,b,10")
    out = reported(found, options=("--kind", "air", "--samples", sheet, "--no-page"))
    line, page = lines_in(out)["a", "x"], pages_of(out)["a"]
    assert (line["basis"], line["count"]) == ("draft", "46")
    assert not any(v for k, v in line.items() if k.endswith(("_low", "_high", "per_m3")))
    assert "Draft" in page
    assert not re.search("Signature|--scale|review page|m³", page)
    assert lines_in(out)["b", "x"]["basis"] == ("validated" if "warnings" in model else "draft")


def test_a_validated_count_is_as_it_is_with_wider_intervals_than_a_checked_one(tmp_path):
    found = write_predictions(tmp_path / "f", COUNTS, validation=VALIDATION)
    out = reported(found, options=("--kind", "honey"))
    before, page = lines_in(out), pages_of(out)["a"]
    assert all(text in page for text in ("Nobody has checked", "may bear a known name"))
    assert not re.search("Signature|<img", page)
    after = lines_in(reported(checked_in_full(found), options=("--kind", "honey")))
    unchecked, checked = before["a", "x"], after["a", "x"]
    assert (unchecked["basis"], checked["basis"]) == ("validated", "checked")
    assert unchecked["count"] == checked["count"] == checked["by_eye_low"] == checked["by_eye_high"]
    assert float(checked["percent_low"]) == pytest.approx(100 * share(46, 100).low, abs=1e-3)
    for key in ("by_eye", "count", "percent", "percent_of_all"):
        assert float(unchecked[f"{key}_low"]) < float(checked[f"{key}_low"])
        assert float(unchecked[f"{key}_high"]) > float(checked[f"{key}_high"])
    assert (checked["class"], after["a", "indeterminate"]["class"]) == (
        "predominant or secondary",
        "",
    )
    assert "not known" not in (out / "about.csv").read_text("utf-8") + pages_of(out)["a"]


def test_names_that_answers_have_changed_are_no_longer_the_validated_ones(tmp_path):
    fields = {"a/1.jpg": {"x": 20, "y": 20}, "b/1.jpg": {"x": 20}}
    write_count(found := tmp_path / "f", fields, lambda _, true: true, validation=VALIDATION)
    file = write_decisions(found, tmp_path / "d.json", dict.fromkeys(range(20, 26), "z"))
    out = reported(found, file)
    assert [lines_in(out)[sample, "x"]["basis"] for sample in "ab"] == ["draft", "validated"]
    pages = pages_of(out)
    assert ("6 changed" in pages["a"], "no decisions" in pages["b"]) == (True, True)
    assert re.findall("<figcaption>(.*?)<", pages["a"] + pages["b"]) == ["z"]


def test_a_count_is_not_validated_against_what_a_person_has_found_or_said(tmp_path):
    def basis(name, act, **more):
        fields = {f"{n}.jpg": {"x": 60, "y": 9} for n in range(4)}
        person = write_count(tmp_path / name, fields, lambda _, t: t, validation=VALIDATION, **more)
        act(review := Review(tmp_path / name), person)
        return SampleCount(review, "all images", is_whole=True).basis

    def name_unseen(review, _):
        named = decisions_on(review.review_set, dict.fromkeys(range(276), "y"))
        review.add(each.model_copy(update={"seen": False}) for each in named)

    def begin_check(review, person):
        while not review.outcome.draws:
            person.answer(review, 4)

    assert basis("right", begin_check) == "validated"
    assert basis("missing", begin_check, missed=0.3) == "draft"
    assert basis("grouped", name_unseen) == "draft"
    torn = write_predictions(tmp_path / "torn", COUNTS | {"a/2.jpg": None}, validation=VALIDATION)
    assert lines_in(reported(torn, options=["--no-page"]))["a", "x"]["basis"] == "draft"


@pytest.mark.parametrize("is_recorded", [True, False])
def test_validated_ranges_hold_in_any_mix(is_recorded):
    rng, taxa, held, widths = np.random.default_rng(0), ("x", "y", "z"), [], []
    rates = np.array([[0.75, 0.2, 0, 0.05], [0.05, 0.9, 0, 0.05], [0.01, 0, 0.98, 0.01]])
    for _ in range(100):
        cells = rng.multinomial(80, rates)
        totals = {
            t: {"labelled": 80, "counted": cells[:, n].sum(), "right": cells[n, n]}
            for n, t in enumerate(taxa)
        }
        confusion = [(taxa[a], (*taxa, None)[b], n) for (a, b), n in np.ndenumerate(cells)]
        predictions = Predictions.model_construct(
            taxa=taxa, validation={"per_class": totals}, confusion=confusion * is_recorded
        )
        truth = rng.multinomial(400, rng.dirichlet([0.5] * 3))
        counts = Counter(dict(zip(taxa, rng.multinomial(truth, rates).sum(axis=0), strict=False)))
        error = ValidatedError(predictions, counts, [])
        for taxon, true in zip(taxa, truth, strict=True):
            below, above = error.of({taxon: 1})
            held.append(
                counts[taxon] - math.ceil(below) <= true <= counts[taxon] + math.ceil(above)
            )
            widths.append(below + above)
    assert np.mean(held) >= 0.95
    assert np.median(widths) < 100


@pytest.mark.parametrize(
    ("count", "classes"),
    [
        (0, []),
        (5, ["minor"]),
        (15, ["important minor", "minor"]),
        (150, ["secondary"]),
        (225, ["secondary", "predominant"]),
        (500, ["predominant"]),
    ],
)
def test_a_class_whose_interval_crosses_a_border_names_both(count, classes):
    assert honey_classes(count, 500, share(count, 500).times(100)) == classes


def test_a_client_reads_what_is_wrong_but_not_what_to_type():
    def shown(text):
        return Caution(text, "a").for_client()

    assert shown("Its grains are larger: check the scale.") == "Its grains are larger."
    assert shown("9 are indeterminate. Name them on the review page.") == "9 are indeterminate."
    assert shown("Raise detect.max_detections.") == "The counting program has a doubt."
