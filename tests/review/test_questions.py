"""The questions on the page, and keys that must decide on nothing unseen."""

import pytest

from pollen_jax import Review
from pollen_jax.review.decision_files import read_decisions
from pollen_jax.review.decisions import Decisions
from tests.app.driving import ThreadedApp
from tests.browser import FAULTS_OF_LAYOUT, ReviewPage, serious_findings
from tests.reports.made_up import write_predictions
from tests.review.decided import counts_in, decisions_on, lines_in, reported
from tests.review.made_up import DEBRIS, write_count

ALL = "all images"
FIELDS = {f"{n}.jpg": {"Acer": 20, "Betula": 10, DEBRIS: 3} for n in range(4)}


@pytest.fixture
def page_of(browser, tmp_path):
    def opened(counts, **more):
        found = write_predictions(tmp_path / "found", {"a.jpg": counts}, **more)
        (page := ReviewPage(browser, reported(found) / "review.html")).window()
        return page

    return opened


def test_the_app_learns_and_checks_as_the_report_does(browser, tmp_path):
    found = tmp_path / "work" / "counts" / "count-1"
    person = write_count(found, FIELDS, missed=0.03)
    with ThreadedApp(tmp_path / "work") as app:
        app.do("give-name", by="Ana")
        app.ask("samples")  # which takes the count in
        page = ReviewPage(browser, f"{app.address}review?sample={app.id_of(ALL)}#questions")
        page.shows("#guide-progress", "Teaching")
        assert serious_findings(page.tab) == page.tab.evaluate(FAULTS_OF_LAYOUT) == []
        person.answer_on_page(page, found)
        page.shows("#guide-progress", "The sample is checked")
        live = page.counts()
        page.tab.click("#further")
        page.shows("#guide-progress", "narrow")
    out = reported(found, tmp_path / "work" / "decisions.jsonl")
    assert (counts_in(out), lines_in(out)[ALL, "Acer"]["basis"]) == (live, "checked")
    assert live[ALL, "Acer"] == pytest.approx(80, abs=8)
    assert person.asked["grain"] < 100


def test_the_page_on_disk_offers_a_check_that_begins_with_its_first_answer(browser, tmp_path):
    person = write_count(
        found := tmp_path / "found",
        FIELDS,
        lambda _, t: t.replace(DEBRIS, "Acer"),
        scores=(0.9, 0.3),
    )
    page = ReviewPage(browser, reported(found) / "review.html")
    file = tmp_path / "d.json"
    assert read_decisions(page.save(file)) == []
    page.press("s")
    person.answer_on_page(page, found)
    page.shows("#guide-progress", "All answered")
    review = Review(found, decisions=page.save(file))
    assert (review.questions(), review.counts()) == ([], {ALL: person.truth()})


def test_a_group_of_an_earlier_release_is_asked_about_and_a_drawn_box_begins_the_draw(
    browser, tmp_path
):
    found = write_predictions(tmp_path / "found", {"a.jpg": {"x": 40}})
    named = decisions_on(Review(found).review_set, dict.fromkeys(range(40), "y"))
    old = Decisions(decisions=[each.model_copy(update={"time": 5}) for each in named])
    (file := tmp_path / "d.json").write_text(old.text())
    page = ReviewPage(browser, reported(found, file) / "review.html")
    page.shows("#guide-progress", f"{len(Review(found).rounds_on_disk()[0].questions)} questions")
    page.press("s", "h")
    page.drag(560, 400, 600, 440)
    page.choose("y")
    assert [d.verdict for d in read_decisions(page.save(file))[40:]] == ["draw", "grain"]


def test_only_the_cards_on_the_screen_count_as_seen(page_of, tmp_path):
    page = page_of({"x": 99})
    page.tab.wait_for_selector("#sheet canvas[data-picture=whole]")
    page.press("Control+a", "Enter")
    seen = [decision.seen for decision in read_decisions(page.save(tmp_path / "d.json"))]
    assert (len(seen), 8 <= sum(seen) <= 30) == (99, True)


def test_keys_leave_hidden_cards_alone_and_work_again_after_another_tab(page_of):
    page = page_of({"x": 99})
    page.tab.click("#tab-counts")
    page.tab.click("#panel-counts")
    page.press("Control+a", "Enter", "x")
    assert page.reviewed() == 0
    page.tab.click("#tab-grains")
    page.press("Enter")
    assert page.reviewed() == 1


def test_a_genus_is_not_its_species_and_a_misspelling_is_asked_about_by_key(page_of):
    page = page_of({"Pinus sylvestris": 4, "Cinnamomum": 1})
    page.open("taxon Pinus sylvestris")
    for typed, keys in (
        ("Pinus", ()),
        ("Cinamomum", ["Enter"]),
        ("Cinamomum", ["ArrowRight", "Enter"]),
    ):
        page.press("t")
        page.choose(typed)
        assert page.tab.is_visible("#question") == bool(keys)
        page.press(*keys)
    counts = {"Pinus sylvestris": 1, "Pinus": 1, "Cinnamomum": 2, "Cinamomum": 1}
    assert page.counts() == {(ALL, taxon): count for taxon, count in counts.items()}


def test_an_image_is_not_checked_while_it_has_unnamed_grains(page_of):
    page = page_of({"indeterminate": 3, "x": 1}, groups=[1, 1, 1])
    page.press("h")
    page.window()
    page.press("f")
    assert page.text("#progress") == "0 of 4 reviewed · 0 of 1 image checked"
    page.press("Enter", "g")  # One is left indeterminate, and the group's name still reaches it.
    page.choose("y")
    page.press("h")
    page.window()
    page.press("f")
    assert page.text("#progress") == "4 of 4 reviewed · 1 of 1 image checked"
    assert page.counts() == {(ALL, "x"): 1, (ALL, "y"): 3}
