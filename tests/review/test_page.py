import shutil
from collections import Counter

from tests.browser import choose, counts_on, opened, save
from tests.helpers import boxes_of, pollen_jax, read, rows_of
from tests.reports.made_up import write_predictions


def counts_in(folder):
    return Counter(
        {
            row["taxon"]: int(row["count"])
            for row in rows_of(folder / "report.csv")
            if row["role"] != "total"
        }
    )


def test_three_corrections_change_the_tables_by_exactly_those(demo, tmp_path):
    report = shutil.copytree(demo / "report", tmp_path / "report")
    expected = counts_in(report)
    with opened(report / "review.html") as page:
        assert counts_on(page) == expected
        page.click("#counts tr:has-text('spiny')")
        for key in ("Enter", "x", "x", "z", "t"):  # the second rejection is undone
            page.keyboard.press(key)
        choose(page, "Alnus glutinosa")

        page.wait_for_timeout(200)
        slide = page.locator("#slide").bounding_box()
        page.mouse.move(slide["x"] + slide["width"] / 4, slide["y"] + slide["height"] / 4)
        page.mouse.down()
        page.mouse.move(slide["x"] + slide["width"] / 2, slide["y"] + slide["height"] / 2)
        page.mouse.up()
        choose(page, "smo")
        page.keyboard.press("f")

        expected.update({"spiny": -2, "Alnus glutinosa": 1, "smooth": 1})
        assert counts_on(page) == expected
        page.reload()
        assert counts_on(page) == expected
        decisions = save(page, tmp_path / "decisions.json")

    pollen_jax("report", demo / "predictions", "--out", report, "--decisions", decisions)
    assert counts_in(report) == expected
    (image,) = read(report / "labels")[0].images
    assert image.boxes[-1].taxon == "smooth"
    assert [round(edge / 2) for edge in image.boxes[-1][:4]] == [32, 32, 64, 64]
    with opened(report / "review.html") as page:
        assert counts_on(page) == expected

    # The manual's way to grow a set, here with a file name that both parts have.
    pollen_jax("convert", demo / "data", "--to", "coco", "--out", tmp_path / "all")
    shutil.copytree(report / "labels", tmp_path / "all" / "second")
    assert len(boxes_of(tmp_path / "all")) == len(boxes_of(demo / "data")) + len(image.boxes)


def test_names_stay_text(tmp_path):
    names = ("</script><b>x", "<img src=x onerror=x()>", "__proto__", "a'b\"&amp;")
    folder = write_predictions(tmp_path / "found", {f"{name}.jpg": {name: 1} for name in names})
    pollen_jax("report", folder)
    with opened(folder / "report" / "review.html") as page:
        assert counts_on(page) == {**dict.fromkeys(names, 1), "indeterminate": 0}
        assert page.text_content("#image-name") == f"{names[0]}.jpg"
        assert page.locator("b, img[onerror]").count() == 0


def test_only_the_cards_in_sight_are_painted_among_ten_thousand(tmp_path):
    folder = write_predictions(
        tmp_path / "found", {f"{n}.jpg": {"a": 150, "b": 100} for n in range(40)}
    )
    pollen_jax("report", folder)
    with opened(folder / "report" / "review.html") as page:
        page.click("#counts tr:has-text('b')")
        page.keyboard.press("x")
        page.wait_for_selector(".card.selected canvas")
        assert counts_on(page) == {"a": 6000, "b": 3999, "indeterminate": 0}
        assert page.locator(".card").count() == 10_000
        assert page.locator(".card canvas").count() < 300


def test_a_group_of_strange_grains_is_named_at_once_but_for_those_decided_on(tmp_path):
    counts = {"a.jpg": {"indeterminate": 6, "birch": 2}}
    folder = write_predictions(tmp_path / "f", counts, {"a.jpg": ["Blurred."]}, [1, 2, 1, 1, 2, 0])
    pollen_jax("report", folder)
    with opened(folder / "report" / "review.html") as page:
        assert page.text_content("#image-warning") == "Blurred."
        page.keyboard.press("x")
        page.locator(".name-group").first.click()
        choose(page, "Tilia")
        page.wait_for_selector("#counts tr:has-text('Tilia')")
        assert counts_on(page) == {"birch": 2, "indeterminate": 3, "Tilia": 2}
