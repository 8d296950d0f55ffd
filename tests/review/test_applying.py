"""Files of decisions in the commands."""

import json
import shutil

import pytest

from pollen_jax.review.decisions import Decisions
from pollen_jax.review.loading import load_predictions
from pollen_jax.review.outcome import outcome_of
from pollen_jax.review.review_set import Item, ReviewImage, ReviewSet
from tests.helpers import boxes_of, pollen_jax, refusal, rows_of
from tests.reports.made_up import write_predictions
from tests.review.decided import counts_in, decision, decisions_on, reported, write_decisions

COUNTS = {"s/a.jpg": {"x": 3}, "s/b.jpg": {"y": 2}}


@pytest.fixture
def found(tmp_path):
    return write_predictions(tmp_path / "found", COUNTS)


def test_a_report_keeps_its_decisions_and_labels_when_it_is_made_again(found, tmp_path):
    older = write_decisions(found, tmp_path / "older.json", {3: "x"})
    newer = write_decisions(found, tmp_path / "newer.json", {0: None}, ["s/a.jpg"])
    said, out = pollen_jax("report", found, "--decisions", newer).err, found / "report"
    assert f"Applied {newer}: 1 rejected; 1 images fully checked." in said
    assert f"are in {out / 'labels'}" in said
    labels = boxes_of(out / "labels")
    assert len(labels) == 2
    assert counts_in(reported(found)) == {("s", "x"): 2, ("s", "y"): 2}
    assert boxes_of(out / "labels") == labels
    assert counts_in(reported(found, older)) == {("s", "x"): 3, ("s", "y"): 1}
    assert boxes_of(out / "labels") == labels


def test_labels_of_other_images_are_moved_aside(found, tmp_path):
    out = reported(found, write_decisions(found, tmp_path / "a.json", {}, ["s/a.jpg"]))
    labels, other = (
        boxes_of(out / "labels"),
        write_predictions(tmp_path / "o", {"c.jpg": {"x": 1}}, size=(300, 200)),
    )
    file = write_decisions(other, tmp_path / "c.json", {}, ["c.jpg"])
    assert "other grains" in refusal("report", found, "--decisions", file)
    said = pollen_jax("report", other, "--out", out, "--decisions", file).err
    assert "1 decisions are for other images" in said
    assert (boxes_of(out / "earlier_labels"), len(boxes_of(out / "labels"))) == (labels, 1)


def test_a_conflict_is_counted_once_named_in_the_report_and_kept_out_of_the_labels(found, tmp_path):
    mine = write_decisions(found, tmp_path / "mine.json", {0: "y", 1: "x"}, ["s/a.jpg"])
    theirs = write_decisions(found, tmp_path / "theirs.json", {0: "z", 1: "x"})
    out = reported(found, theirs, mine)
    assert counts_in(out) == {("s", "x"): 2, ("s", "y"): 2, ("s", "z"): 1}
    assert "conflict on 1 of its grains" in rows_of(out / "report.csv")[0]["warning"]
    assert not (out / "labels").exists()


def test_a_later_file_of_format_1_takes_the_place_of_an_earlier_one(found, tmp_path):
    file, digest = tmp_path / "decisions.json", load_predictions(found).review_set.digest
    for taxa, left in (({0: None, 1: None, 2: "y"}, {"y": 3}), ({2: None}, {"x": 2, "y": 2})):
        file.write_text(json.dumps({"format": 1, "subject": digest, "taxa": taxa}))
        assert counts_in(reported(found, file)) == {("s", t): n for t, n in left.items()}


def test_a_recount_keeps_the_decisions_though_boxes_and_names_have_moved(found, tmp_path):
    taxa = {0: "z", 1: None, 2: "x", 3: "y", 4: "y"}
    file = write_decisions(found, tmp_path / "d.json", taxa, ["s/a.jpg", "s/b.jpg"])
    before = shutil.move(reported(found, file), tmp_path / "before")
    counts = {"all/s/a.jpg": {"y": 3}, "all/s/b.jpg": {"x": 3}}
    again = write_predictions(tmp_path / "again", counts, shift=3)
    said = pollen_jax("report", again, "--decisions", file).err
    assert "Check again: all/s/b.jpg" in said
    assert counts_in(again / "report") == {
        ("all/s", t): n for t, n in {"x": 2, "y": 2, "z": 1}.items()
    }
    assert [box[1:] for box in boxes_of(again / "report/labels")] == [
        box[1:] for box in boxes_of(before / "labels") if box[0] == "a.jpg"
    ]


def review_set_with(*lefts):
    image = ReviewImage("a.jpg", "digest", (500, 100), (0, 0, 500, 100), None)
    return ReviewSet([image], [Item("a.jpg", (x, 0, x + 50, 50), "x", 1) for x in lefts])


def test_what_a_recount_misses_stays_and_a_rejected_duplicate_takes_no_grain_with_it():
    first, second, third = (
        review_set_with(0, 100, 118),
        review_set_with(102, 301),
        review_set_with(1, 300),
    )
    drawn = decision(first, "a.jpg", "drawn 1", "grain", (300, 0, 350, 50), "drawn")
    made = [*decisions_on(first, {0: "named", 2: None}), drawn]
    grains = outcome_of(second, made).grains
    assert [(g.box[0], g.taxon) for g in grains] == [(102, "x"), (300, "drawn"), (0, "named")]

    later = decision(second, "a.jpg", "1", "grain", drawn.box, "renamed", replaces=(drawn.id,))
    outcome = outcome_of(third, [*made, later])
    assert ([g.taxon for g in outcome.grains], outcome.disputed) == (["named", "renamed"], {})


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text[:-20],
        lambda text: "",
        lambda text: "[]",
        lambda text: text.replace('"no grain"', '"maybe"'),
        lambda text: text.replace('"about":"0"', '"about":"99"'),
        lambda text: text.replace('"box":[', '"box":[NaN,'),
        lambda text: text.replace('"format":3', '"format":4'),
        lambda text: '{"format": 1, "subject": "s", "taxa": {"a": 3}}',
    ],
)
def test_a_damaged_file_gets_one_plain_line(found, tmp_path, spoil):
    file = write_decisions(found, tmp_path / "d.json", {0: None})
    file.write_text(spoil(file.read_text()))
    (line,) = refusal("report", found, "--decisions", file).splitlines()
    assert line.startswith(f"Error: {file}")
    assert not (found / "report").exists()


def test_a_journal_is_read_up_to_where_a_kill_has_cut_it(found, tmp_path):
    review_set = load_predictions(found).review_set
    lines = [Decisions(decisions=decisions_on(review_set, {n: None})).text() for n in range(3)]
    (file := tmp_path / "decisions.jsonl").write_text("\n".join(lines)[:-9])
    assert counts_in(reported(found, file)) == {("s", "x"): 1, ("s", "y"): 2}
