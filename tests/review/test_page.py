"""A decision lands where it was meant, and the page shows what follows from it."""

import shutil
from collections import Counter

import numpy as np
import pytest
import tifffile

from pollen_jax import Review
from pollen_jax.review.decision_files import read_decisions
from pollen_jax.review.loading import load_predictions
from tests.browser import FAULTS_OF_LAYOUT, ReviewPage, serious_findings
from tests.helpers import boxes_of, pollen_jax, read, rows_of
from tests.reports.made_up import write_predictions
from tests.review.decided import counts_in, reported

ALL = "all images"


@pytest.fixture
def review(browser, tmp_path):
    """Opens the page of made-up predictions, which are in `tmp_path / "found"`."""

    def opened(counts, *more, options=(), **named):
        folder = write_predictions(tmp_path / "found", counts, *more, **named)
        return ReviewPage(browser, reported(folder, options=options) / "review.html")

    return opened


def middle_of(item):
    return (item.box[0] + item.box[2]) / 2, (item.box[1] + item.box[3]) / 2


def test_three_corrections_change_the_tables_by_exactly_those(browser, demo, tmp_path):
    found = shutil.copytree(demo / "predictions", tmp_path / "found")
    pollen_jax("report", found, "--out", report := tmp_path / "report")
    expected, page = counts_in(report), ReviewPage(browser, report / "review.html")
    assert page.counts() == expected
    page.open("taxon spiny")
    page.press("Enter", "x", "x", "z", "t")  # The second rejection is undone.
    page.choose("Alnus glutinosa")
    page.press("h")
    page.drag(2, 2, 12, 14)
    if page.tab.is_visible("#question"):
        page.answer("another")
    page.choose("smo")
    page.press("f")
    expected[ALL, "spiny"] -= 2
    expected[ALL, "smooth"] += 1
    expected[ALL, "Alnus glutinosa"] = 1
    assert page.counts() == expected

    file = page.save(tmp_path / "decisions.json")
    pollen_jax("report", found, "--out", report, "--decisions", file)
    # The report has learnt from them, which a page on disk cannot.
    unlearnt = Review(found).outcome.grains
    assert Counter((ALL, grain.taxon) for grain in unlearnt) == expected
    assert counts_in(report) == {(ALL, t): n for t, n in Review(found).counts()[ALL].items()}
    (image,) = read(report / "labels")[0].images
    assert image.boxes[-1][:5] == (*(pytest.approx(e, abs=1) for e in (2, 2, 12, 14)), "smooth")

    # The manual's way to grow a set, here with a file name that both parts have.
    pollen_jax("convert", demo / "data", "--to", "coco", "--out", tmp_path / "all")
    shutil.copytree(report / "labels", tmp_path / "all" / "second")
    assert len(boxes_of(tmp_path / "all")) == len(boxes_of(demo / "data")) + len(image.boxes)


def test_deciding_on_a_box_in_the_image_stays_there(review, tmp_path):
    page = review({f"{n}.jpg": {"x": 1} for n in range(6)})
    page.press("h")
    name, items = page.text("#image-name"), load_predictions(tmp_path / "found").review_set.items
    page.click(*middle_of(next(item for item in items if item.image == name)))
    page.press("x")
    assert page.text("#image-name") == name
    page.press("f")
    assert {d.image for d in read_decisions(page.save(tmp_path / "d.json"))} == {name}


def test_only_the_part_in_sight_is_checked(review, tmp_path):
    page, found = review({"large.jpg": {"x": 12}}, size=(2800, 2800)), tmp_path / "found"
    page.window()
    page.press("f")  # The first grain is shown from near, so this only shows the whole part.
    assert page.reviewed() == 0
    for part in range(4):
        assert "0 of 1 image" in page.text("#progress")
        if part == 3:
            assert not (reported(found, page.save(tmp_path / "d.json")) / "labels").exists()
        page.window()
        page.press("f", "n")
    assert page.text("#progress") == "12 of 12 reviewed · 1 of 1 image checked"
    assert len(boxes_of(reported(found, page.save(tmp_path / "d.json")) / "labels")) == 12
    page.open("decided")
    page.press("u")
    assert page.text("#progress") == "11 of 12 reviewed · 0 of 1 image checked"


def test_an_image_without_a_picture_cannot_be_checked(browser, tmp_path):
    (write_predictions(tmp_path / "f", {"a.jpg": {"x": 1}}) / "0.jpg").unlink()
    page = ReviewPage(browser, reported(tmp_path / "f") / "review.html")
    page.tab.wait_for_selector("#no-picture:visible")
    page.press("h", "f")
    assert "0 of 1 image" in page.text("#progress")


def test_the_picker_and_held_keys_make_no_decision_by_accident(review):
    page = review({"a.jpg": {"alder": 30, "mimosa_distans": 1}})
    page.open("taxon alder")
    page.press("t", "Enter")
    assert page.reviewed() == 0
    page.choose(" Mimosa  Distans")
    for _ in range(20):
        page.tab.keyboard.down("x")
    page.tab.keyboard.up("x")
    assert page.counts() == {(ALL, "alder"): 28, (ALL, "mimosa_distans"): 2}


def test_keys_work_on_other_layouts(review):
    page = review({"a.jpg": {"x": 5}})
    rejecting = (("ч", "KeyX"), ("χ", "KeyX"), ("x", "KeyB"), ("X", "KeyX"))
    for pressed, (key, code) in enumerate(rejecting, start=1):
        page.tab.dispatch_event("#cards", "keydown", {"key": key, "code": code})
        assert page.counts() == {(ALL, "x"): 5 - pressed}, key


def test_a_box_over_a_counted_grain_is_asked_about_and_boxes_move_and_resize(review, tmp_path):
    page, found = review({"a.jpg": {"x": 1}}), tmp_path / "found"
    box = np.array(load_predictions(found).review_set.items[0].box)

    def saved_box():
        return read_decisions(page.save(tmp_path / "d.json"))[-1].box

    page.press("h", "n")
    page.drag(*(box := box + np.array([-6, -6, 6, 6])))
    page.answer("Give it this box")
    assert saved_box() == pytest.approx(box, abs=2)
    page.drag(*box[:2] + 30, box[0] + 70, box[1] + 50)
    box += np.array([40, 20, 40, 20])
    assert saved_box() == pytest.approx(box, abs=4)
    page.drag(*box[2:], *box[2:] + 25)
    assert saved_box() == pytest.approx(box + np.array([0, 0, 25, 25]), abs=6)
    assert page.counts() == {(ALL, "x"): 1}

    page.press("z", "z", "z", "y", "n")
    page.drag(*box - (45, 25, 45, 25))
    page.answer("another grain")
    page.choose("y")
    counts = counts_in(reported(found, page.save(tmp_path / "d.json")))
    assert counts == page.counts() == {(ALL, "x"): 1, (ALL, "y"): 1}


def test_zoom_pan_and_focal_planes(browser, run, tmp_path):
    (images := tmp_path / "images").mkdir()
    planes = np.stack([np.full((256, 256), grey, np.uint8) for grey in (60, 130, 200)])
    tifffile.imwrite(images / "z.tif", planes, imagej=True, metadata={"axes": "ZYX"})
    pollen_jax("predict", run, images, "--out", tmp_path / "found")
    page = ReviewPage(browser, reported(tmp_path / "found") / "review.html")
    patch = (
        "[...document.querySelector('#slide').getContext('2d').getImageData(99, 99, 99, 99).data]"
    )
    for plane in planes:
        page.press("w")
        page.window()
        assert np.median(page.tab.evaluate(patch)[::4]) == pytest.approx(plane[0, 0], abs=3)

    whole = page.window()
    page.press("i", "i")
    left, _, right, _ = page.window()
    assert right - left == pytest.approx((whole[2] - whole[0]) / 1.5**2)
    page.drag(130, 128, 110, 128, button="right")
    assert page.window()[0] == pytest.approx(left + 20, abs=1)


def test_each_samples_counts_shares_and_warnings_follow_the_decisions(review, tmp_path):
    counts = {"a.jpg": {"x": 226, "y": 274}, "b.jpg": {"x": 7, "spruce": 2}, "stray.jpg": {"x": 9}}
    (sheet := tmp_path / "s.csv").write_text("sample,images\nheather,a.jpg\nlime,b.jpg\n")
    (taxa := tmp_path / "t.csv").write_text("taxon,role\nspruce,outside\n")
    options = ("--kind", "honey", "--samples", sheet, "--taxa", taxa)
    page = review(counts, options=options)
    page.tab.select_option("#sample", label="heather")
    page.open("taxon x")
    assert "x22645.2" in page.text("#taxa")
    assert "in the sum" not in page.text("#warnings")
    page.press("x", "t")
    page.choose("y")
    assert "Only 499 grains" in page.text("#warnings")
    out = reported(tmp_path / "found", page.save(tmp_path / "d.json"), options=options)
    assert page.counts() == counts_in(out)
    for row in (row for row in rows_of(out / "report.csv") if row["class"]):
        shown = f"{row['count']}{float(row['percent']):.1f} %"
        assert shown in page.text("#panel-counts")

    page.open("taxon y")
    page.tab.select_option("#sort", "image")
    page.press("Control+a")
    assert page.text("#about") == "275 grains selected"


def test_thirty_grains_of_one_wrong_taxon_take_three_actions(browser, tmp_path):
    found = write_predictions(tmp_path / "f", {f"{n}.jpg": {"x": 20, "y": 1} for n in range(10)})
    items, rng = load_predictions(found).review_set.items, np.random.default_rng(0)
    ranked = sorted(
        (n for n, i in enumerate(items) if i.taxon == "x"), key=lambda n: items[n].score
    )
    wrong = [ranked[0], *rng.choice(ranked[1:], 29, replace=False).tolist()]
    likeness = rng.normal(0, 5, (len(items), 24))
    likeness[wrong, 0] += 70
    np.save(found / "likeness.npy", likeness.astype(np.int8))
    page = ReviewPage(browser, reported(found) / "review.html")
    page.open("taxon x")
    page.press("l", "t")
    page.choose("y")
    assert {int(d.about) for d in read_decisions(page.save(tmp_path / "d.json"))} == set(wrong)
    page.press("Shift+ArrowRight", "a")
    assert page.counts() == {(ALL, "x"): 168, (ALL, "y"): 42}
    page.press("z", "z", "y")
    assert page.counts() == {(ALL, "x"): 170, (ALL, "y"): 40}


def test_one_queue_of_all_taxa_keeps_its_place_and_only_cards_in_sight_exist(review, tmp_path):
    page = review({f"{n}.jpg": {"a": 150, "b": 100} for n in range(40)})
    items = load_predictions(tmp_path / "found").review_set.items
    queue = sorted(range(len(items)), key=lambda n: items[n].score)
    is_in_sight = """() => {
      const [card, list] = ['.card.focus', '#cards'].map(
        (s) => document.querySelector(s).getBoundingClientRect());
      return card.top >= list.top && card.bottom <= list.bottom }"""

    def selected():
        assert page.tab.evaluate(is_in_sight)
        return int(page.tab.get_attribute(".card.focus", "data-grain"))

    page.press("ArrowRight")
    assert selected() == queue[1]
    page.open("taxon b")
    assert items[selected()].taxon == "b"
    page.press(*["ArrowDown"] * 30, "x")
    before = selected()
    page.reload()
    assert (selected(), page.tab.locator(".card").count() < 100) == (before, True)
    page.tab.click("#tab-images")
    page.tab.click("button.image:has-text('7.jpg')")
    assert page.text("#image-name") == "7.jpg"


def test_a_group_of_strange_grains_is_named_at_once_but_for_those_decided_on(review):
    page = review(
        {"a.jpg": {"indeterminate": 6, "birch": 2}}, {"a.jpg": ["Blurred."]}, [1, 2, 1, 1, 2, 0]
    )
    assert page.text("#image-warning") == "Blurred."
    page.press("x", "g")
    page.choose("Tilia")
    page.tab.locator(".name-group").last.dispatch_event("click")
    page.tab.keyboard.press("Escape")
    assert page.counts() == {(ALL, "birch"): 2, (ALL, "indeterminate"): 3, (ALL, "Tilia"): 2}


def test_names_stay_text(review):
    names = ("<!--<script>", "<img src=x onerror=x()>", "__proto__", "a'b\"&amp;")
    page = review({f"{name}.jpg": {name: 1} for name in names})
    assert page.counts() == {(ALL, name): 1 for name in names}
    for tab in ("images", "about"):
        page.tab.click(f"#tab-{tab}")
    assert page.text("#image-name").removesuffix(".jpg") in names
    assert page.tab.locator("img[onerror]").count() == 0


def test_nothing_is_cut_off_or_out_of_reach(review):
    taxa = {f"Chamaenerion angustifolium type {n}": 3 for n in range(25)}
    counts = {f"honey {n}/a long name of an image {n}.jpg": taxa for n in range(3)}
    page = review(
        counts, {name: ["Blurred. " * 30] for name in counts}, options=("--kind", "honey")
    )
    page.press("x", "t")
    page.choose("type 7")
    for width, height in ((1280, 800), (1366, 650), (1920, 950)):
        page.tab.set_viewport_size({"width": width, "height": height})
        page.window()
        assert page.tab.evaluate(FAULTS_OF_LAYOUT) == []
    page.press("t")
    assert serious_findings(page.tab) == []
    page.press("Escape")
    for tab in ("grains", "counts", "images", "about"):
        page.tab.click(f"#tab-{tab}")
        assert serious_findings(page.tab) == []
