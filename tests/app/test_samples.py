"""Adding, removing, renaming, checking twice and setting up, in a browser."""

import numpy as np
import pytest
from PIL import Image

from pollen_jax.laboratory import editing, issuing
from pollen_jax.laboratory.counts import counts_of
from pollen_jax.review.decision_files import read_decisions
from tests.app.driving import Person, ThreadedApp
from tests.laboratory.made_up import check, made_up_count, sample_called, write_images


def test_a_new_sample_of_an_old_name_starts_with_nothing_and_the_old_comes_back(
    person, lab, tmp_path
):
    person.use("H-2")
    person.type("client of H-2", "Meier")
    person.use("Remove the sample")
    person.use("Undo")
    assert person.field("client of H-2").input_value() == "Meier"
    person.use("Remove the sample")
    person.add_folder(write_images(tmp_path / "H-2", 8))
    person.use("H-2")
    assert person.field("client of H-2").input_value() == ""
    person.go("removed")
    person.use("Put back H-2")
    assert person.field("client of H-2 (2)").input_value() == "Meier"
    person.type("The sample's name", "H-1")
    person.use("Rename")
    assert list(person.states().items()) == [
        ("H-1", "counted"),
        ("H-2", "added"),
        ("H-10", "counted"),
    ]
    person.type("Search", "meier")
    person.use("Search")
    assert person.tab.locator("tr[data-sample]").all_inner_texts()[0].startswith("H-1\t")
    assert person.tab.locator("tr[data-sample]").count() == 1


def test_a_name_that_differs_only_by_case_is_refused(person, tmp_path):
    person.pick("Add a folder…", write_images(tmp_path / "h-2", 8))
    assert "already a sample called H-2" in person.text(".refusal")
    person.use("H-10")
    person.type("The sample's name", "h-2")
    assert "already a sample called H-2" in person.refused("Rename")
    assert list(person.states()) == ["H-2", "H-10"]


def test_a_folder_of_samples_is_never_pooled_unasked(person, tmp_path):
    for seed, name in enumerate(("J-1", "J-2")):
        write_images(tmp_path / "week" / name, seed)
    (tmp_path / "week" / "notes.odt").write_text("notes")
    person.add_folder(tmp_path / "week")
    person.pick("Add a folder…", write_images(tmp_path / "week", 5))
    assert "both images and folders" in person.text(".refusal")
    person.type("or name one sample", "Pooled")
    person.add_folder(tmp_path / "week")
    assert list(person.states()) == ["H-2", "H-10", "J-1", "J-2", "Pooled"]


def test_a_report_is_issued_by_the_name_typed_last(person, lab):
    check(lab, sample := sample_called(lab, "H-2"))
    person.use("H-2")
    person.type("Your name", "Ben")
    person.use("Issue the report")
    assert lab.register.by_sample()[sample.id][0].by == "Ben"


def test_a_sample_without_its_last_image_says_so(person):
    person.use("H-2")
    person.tab.locator("img").first.scroll_into_view_if_needed()
    person.tab.wait_for_function("() => document.querySelector('img').naturalWidth")
    for name in ("0.jpg", "1.jpg"):
        person.use(f"Remove {name}")
    assert "It has no images" in person.text("#next")
    assert person.states()["H-2"] == "added"
    person.use("H-2")
    for name in ("0.jpg", "1.jpg"):
        person.use(f"Put back {name}")
    assert person.states()["H-2"] == "counted"


def test_an_upload_that_breaks_off_is_not_counted(person, tmp_path):
    person.tab.route("**/upload?*path=9.jpg", lambda route: route.abort())
    person.pick("Add a folder…", write_images(tmp_path / "new", 8, 9))
    assert "1 of 2 files were not added" in person.text(".refusal")
    person.go("samples")
    assert "have not arrived: 9.jpg" in person.text("#work")
    assert person.control("Count new").count() == 0


def test_a_commands_count_goes_stale_and_so_does_the_report_on_it(person, lab):
    made_up_count(lab.samples.folder, lab.root / "counts" / "mine", "other")
    person.go("samples")
    check(lab, sample := sample_called(lab, "H-2"))
    assert len(counts_of(sample)) == 2
    issuing.issue(lab, sample.id, "Ana")
    assert person.states()["H-2"] == "issued"
    write_images(sample.path, 9)
    assert person.states()["H-2"] == "added"
    person.use("H-2")
    assert "changed since the count: 1 added" in person.text("#next")
    assert person.tab.locator("#result").count() == 0


def test_a_second_person_sees_no_first_answer(person, lab):
    check(lab, sample_called(lab, "H-2"), names=lambda *_: "Erica")
    person.go("samples")
    person.use("Second check of H-2")
    person.type("Who is checking?", "ana")
    person.use("Begin")
    assert "Someone else must repeat it" in person.text()
    person.type("Who is checking?", "Ben")
    person.use("Begin")
    (page := person.review()).open("open")
    assert page.reviewed() == 0
    assert "Erica" not in person.text("nav")
    # An answer on a picture that has yet to load does not count as a look at it.
    person.tab.wait_for_selector("#sheet canvas:not([data-picture=whole])", state="detached")
    # The last answer is still on its way when the link is followed.
    person.tab.evaluate("""() => {
        const send = fetch, pause = () => new Promise((go) => setTimeout(go, 500));
        fetch = async (to, how) => (how?.method === "POST" && (await pause()), send(to, how));
    }""")
    page.press("Enter", "t")
    page.choose("eri")
    person.use("To the result")
    assert "Of the 2 objects that both looked at, they gave 1 the same" in person.text("#second")
    assert {decision.by for decision in read_decisions(lab.second_checks.path)} == {"Ben"}
    assert lab.settings().person == "Ana"


def test_taxa_are_merged_and_compared_with_a_count_by_eye(person, lab):
    check(lab, sample_called(lab, "H-2"))
    person.use("Taxa")
    person.type("Taxon", "Vicia")
    person.type("Its new name", "Tilia")
    person.use("Rename or merge")
    person.type("Tilia in honey", "out")
    person.looks()
    person.go("samples")
    person.use("H-2")
    assert "Tilia outside" in person.text("#numbers")
    assert "Vicia" not in person.text()
    person.unfold("Compare with your count by eye")
    person.type("Brassica by eye", "7")
    person.type("Tilia by eye", "1.000")
    verdicts = person.tab.locator("#by-eye td[data-live]").all_inner_texts()
    assert verdicts == ["agree", "differ by more than chance"]
    person.looks()


def test_an_objective_is_measured_on_a_micrometer(person, lab, tmp_path):
    scale = np.full((1500, 2400), 220, np.uint8)
    scale[600:900, 200:2201:40] = 0  # 10 µm apart
    Image.fromarray(scale).save(tmp_path / "scale.tif")
    person.use("Laboratory")
    person.unfold("Measure it")
    person.field("The photograph").set_input_files(tmp_path / "scale.tif")
    (canvas := person.tab.locator("canvas")).wait_for()
    zoom = canvas.bounding_box()["width"] / 2400
    for x in (200, 2200):
        canvas.click(position={"x": x * zoom, "y": 700 * zoom})
    person.type("Microns between the marks", "500")
    person.type("The objective's name", "40×")
    person.looks()
    person.use("Save the measurement")
    assert lab.settings().objectives["40×"].microns_per_pixel == pytest.approx(0.25, rel=0.003)
    editing.describe(lab, sample_called(lab, "H-2"), {"objective": "40×"})
    person.go("samples")
    person.use("Count H-2")
    person.use("H-2")
    assert "measured on a photograph of 2400 × 1500" in person.text("#result")


def test_a_backup_is_downloaded_and_restored(browser, person, lab, tmp_path):
    check(lab, sample := sample_called(lab, "H-2"))
    address = f"issued/{issuing.issue(lab, sample.id, 'Ana').folder_name}/report.html"
    states = person.states()
    person.use("Laboratory")
    file = person.download("Download a backup", tmp_path / "backup.zip")
    assert person.app.ask("restore", file.read_bytes(), "PUT")[0] == 400
    with ThreadedApp(tmp_path / "other") as other:
        second = Person(browser, other)
        with second.tab.expect_navigation():
            second.pick("Restore a backup…", file)
        assert second.states() == states == {"H-10": "counted", "H-2": "issued"}
        assert other.ask(address) == person.app.ask(address)
