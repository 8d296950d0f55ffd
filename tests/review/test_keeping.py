"""No decision is lost: over reloads, tabs, files and reports."""

import json
import random
import shutil

import pytest

from pollen_jax.review.loading import load_predictions
from tests.browser import MAY_LEAVE, ReviewPage
from tests.helpers import pollen_jax
from tests.reports.made_up import write_predictions
from tests.review.decided import counts_in, reported, write_decisions

COUNTS = {"s/a.jpg": {"x": 8, "y": 4}, "s/b.jpg": {"x": 6, "y": 6}, "t/c.jpg": {"y": 10}}
EMPTY = (540, 20, 620, 100)  # Made-up grains lie further left.


@pytest.fixture
def found(tmp_path):
    reported(folder := write_predictions(tmp_path / "found", COUNTS))
    return folder


@pytest.fixture
def page(browser, found):
    return ReviewPage(browser, found / "report" / "review.html")


def test_work_after_a_save_outlasts_the_report_of_that_save(page, found, tmp_path):
    page.press("x", "x", "x", "h")
    page.drag(*EMPTY)
    page.choose("new")
    file = page.save(tmp_path / "decisions.json")
    page.open("open")
    page.press(*"x" * 10)
    reported(found, file)
    page.reload()
    assert page.reviewed() == 14
    assert page.text("#saved").startswith("10 changes not yet saved")
    assert page.counts() == counts_in(reported(found, page.save(file)))
    page.reload()
    assert (page.reviewed(), page.text("#saved")) == (14, "")


def test_two_tabs_add_up_and_undo_leaves_the_others_work(browser, page):
    second = ReviewPage(browser, page.tab.url)
    second.press(*["ArrowRight"] * 25)
    page.press(*"x" * 20)
    second.press("x")
    page.shows("#progress", "21 of 34")
    second.shows("#progress", "21 of 34")
    second.press(*["ArrowLeft"] * 7, "t")
    second.choose("theirs")
    page.shows("#taxa", "theirs")
    page.press("z")
    page.reload()
    assert page.reviewed() == 21


def test_a_colleagues_page_and_file_join_my_work_and_a_conflict_is_asked(page, found, tmp_path):
    first = min(range(34), key=lambda n: load_predictions(found).review_set.items[n].score)
    page.press("x", "x")
    mine = page.save(tmp_path / "mine.json")
    theirs = write_decisions(found, tmp_path / "theirs.json", {first: "theirs"})
    pollen_jax("report", found, "--out", tmp_path / "theirs", "--decisions", theirs)
    colleagues = ReviewPage(page.tab.context, tmp_path / "theirs" / "review.html")
    assert colleagues.reviewed() == 2
    assert "theirs or not a grain" in colleagues.text("#about")

    page.load(theirs)
    assert "conflict with yours on 1 grain" in page.text("#question")
    page.answer("Choose now")
    page.tab.click("#sides button:has-text('theirs')")
    page.load(mine)  # now an older file
    counts = page.counts()
    assert (sum(counts.values()), "In conflict0" in page.text("#lists")) == (33, True)
    assert counts == counts_in(reported(found, page.save(tmp_path / "both.json"), mine, theirs))


def test_two_people_who_box_one_missed_grain_add_one(chromium, page, found, tmp_path):
    with chromium.new_context() as elsewhere:
        for n, each in enumerate((ReviewPage(elsewhere, page.tab.url), page)):
            each.press("h")
            each.drag(*(edge + 4 * n for edge in EMPTY))
            each.choose("new")
            each.save(tmp_path / f"{n}.json")
    page.load(tmp_path / "0.json")
    counts = counts_in(reported(found, tmp_path / "0.json", tmp_path / "1.json"))
    assert (sum(counts.values()), counts) == (35, page.counts())


def test_a_refused_download_leaves_the_work_shown_as_unsaved(chromium, found):
    with chromium.new_context(accept_downloads=False) as refusing:
        page = ReviewPage(refusing, found / "report" / "review.html")
        page.press("x", "Control+s")
        page.reload()
        assert page.text("#saved").startswith("1 change not yet saved")


def test_a_browser_that_keeps_nothing_says_so(browser, found):
    browser.add_init_script("indexedDB.open = () => { throw new Error('denied') }")
    page = ReviewPage(browser, found / "report" / "review.html")
    page.press("x", "x")
    page.shows("#trouble", "cannot keep your decisions")
    assert page.reviewed() == 2


def test_a_damaged_or_foreign_file_changes_nothing(page, found, tmp_path):
    whole = write_decisions(found, file := tmp_path / "d.json", {0: None, 1: None}).read_text()
    texts = {
        whole[:-9]: "damaged",
        whole.replace('"about":"1"', '"about":"99"'): "damaged",
        '{"format": 1, "subject": "other"}': "other grains",
        '{"format": 4}': "later pollen-jax",
    }
    for text, cause in texts.items():
        file.write_text(text)
        page.load(file)
        assert cause in page.text("#question")
        page.answer("OK")
    assert page.reviewed() == 0


def test_what_a_page_of_format_1_left_in_the_browser_is_taken_up(page, found, tmp_path):
    digest = load_predictions(found).review_set.digest
    added = [{"image": "s/a.jpg", "box": EMPTY, "taxon": "new"}] * 2
    old = {"format": 1, "subject": digest, "taxa": {0: None, 1: "y"}, "added": added}
    old["checked_images"] = ["t/c.jpg"]
    (file := tmp_path / "old.json").write_text(json.dumps(old))
    stored = [f"pollen-jax {digest}", json.dumps({"decisions": old})]
    page.tab.evaluate("([key, text]) => localStorage.setItem(key, text)", stored)
    page.reload()
    assert "4 of 36 reviewed · 1 of 3" in page.text("#progress")
    assert page.counts() == counts_in(reported(found, file))
    page.reload()
    assert page.text("#saved") == ""  # Both sides have given them the same ids.


def test_unsaved_work_on_an_earlier_count_is_offered(page, found, tmp_path):
    page.press("x", "x")
    shutil.rmtree(found)
    reported(write_predictions(found, COUNTS, shift=2))
    page.reload()
    assert "2 decisions on another count" in page.text("#trouble")
    reported(found, page.save(tmp_path / "d.json"))
    page.reload()
    assert (page.reviewed(), page.tab.is_hidden("#trouble")) == (2, True)


@pytest.mark.parametrize("seed", range(2))
def test_random_work_in_two_tabs_ends_in_the_reports_counts(browser, page, found, tmp_path, seed):
    """Each tab works on its own sample, so a plain model of its decisions knows the truth."""
    rng, files, items = random.Random(seed), [], load_predictions(found).review_set.items
    tabs = {"s": page, "t": ReviewPage(browser, page.tab.url)}
    truth, undoable = {}, {"s": [], "t": []}
    for sample, tab in tabs.items():
        tab.tab.select_option("#sample", label=sample)
        tab.open("taxon y")
    for _ in range(45):
        tab = tabs[sample := rng.choice("st")]
        step = rng.choice([*["x", "name", "u", "move"] * 3, "z", "z", "save", "load", "reload"])
        focus = tab.tab.query_selector(".card.focus")
        if step == "move" or not focus:
            tab.open(rng.choice(["taxon y", "decided", "open"]))
            tab.press(*["ArrowRight"] * rng.randrange(3))
        elif step in ("x", "name", "u"):
            number = int(focus.get_attribute("data-grain"))
            taxon = {"x": None, "name": rng.choice("xyz"), "u": "open"}[step]
            tab.press("t" if step == "name" else step)
            if step == "name":
                tab.choose(taxon)
            if truth.get(number, "open") != taxon:
                undoable[sample].append((number, truth.get(number, "open")))
            truth[number] = taxon
        elif step == "z":
            tab.press("z")
            truth.update(undoable[sample][-1:])
            del undoable[sample][-1:]
        elif step == "save":
            files.append(tab.save(tmp_path / f"{len(files)}.json"))
            if rng.random() < 0.3:
                reported(found, rng.choice(files))
        elif step == "load" and files:
            tab.load(rng.choice(files))
        elif step == "reload":
            tab.reload()
            undoable[sample].clear()

    expected = {}
    for number, item in enumerate(items):
        if taxon := item.taxon if truth.get(number, "open") == "open" else truth[number]:
            expected[item.image[0], taxon] = expected.get((item.image[0], taxon), 0) + 1
    for tab in [*tabs.values(), page]:
        tab.reload()
    assert [tab.counts() for tab in tabs.values()] == [expected] * 2
    assert counts_in(reported(found, page.save(tmp_path / "last.json"), *files)) == expected


def test_firefox_keeps_decisions_over_a_reload_and_a_restart(found, tmp_path):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs Firefox")
    from marionette_driver import Wait
    from marionette_driver.marionette import Marionette

    def reviewed():
        firefox.navigate((found / "report" / "review.html").as_uri())
        Wait(firefox, 30).until(lambda _: firefox.find_elements("css selector", "body[data-ready]"))
        return firefox.find_element("id", "progress").text.split()[0]

    firefox = Marionette(bin=program, headless=True, gecko_log=str(tmp_path / "log"))
    try:
        firefox.start_session()
        assert reviewed() == "0"
        firefox.find_element("id", "cards").send_keys("xxx")
        Wait(firefox, 30).until(
            lambda _: firefox.execute_script(f"return {MAY_LEAVE}", sandbox=None)
        )
        Wait(firefox, 30).until(
            lambda _: firefox.find_elements("css selector", "#slide[data-picture=whole]")
        )
        assert reviewed() == "3"
        firefox.restart(in_app=True)
        assert reviewed() == "3"
    finally:
        firefox.cleanup()
