"""What the app refuses."""

import json
from urllib.parse import quote

from pollen_jax.app.folder import WorkingFolder
from tests.app.driving import Person, ThreadedApp
from tests.helpers import refusal, write_files

MARKUP = "<img src=x onerror=alert(1)>"


def test_requests_from_elsewhere_are_refused(work):
    with ThreadedApp(work) as app:
        assert app.host.startswith("127.0.0.1:")
        change = {"key": "analyst", "value": "intruder"}
        for path, body in (("start", None), ("static/app.js", None), ("settings", change)):
            assert app.ask(f"/{path}", body)[0] == 403
            assert app.ask(f"/{'x' * 32}/{path}", body)[0] == 403
            assert app.ask(path, body, Host="pollen.example")[0] == 403
            for origin in ("http://pollen.example", "http://127.0.0.1:1", "null"):
                assert app.ask(path, body, Origin=origin)[0] == 403
        assert WorkingFolder(work).settings().analyst == ""
        assert app.ask("settings", change, Origin=f"http://{app.host}")[0] == 200
        assert "Another" in refusal("app", work, "--no-browser")


def test_paths_stay_in_the_working_folder(work, tmp_path):
    outside = write_files(tmp_path / "outside", {"secret.txt": "secret"})
    for name in ("samples", "counts"):
        (work / name).mkdir(parents=True)
        (work / name / "link").symlink_to(outside)
    (work / "counts" / "file").symlink_to(outside / "secret.txt")
    ways = ("{}/../../outside/{}", "{}/link/{}", "{}/..\\..\\outside\\{}", f"{outside}/{{1}}")
    with ThreadedApp(work) as app:
        for way in ways:
            read, written = way.format("counts", "secret.txt"), way.format("samples", "new.txt")
            assert app.ask(f"files/{quote(read, safe='')}")[0] == 403
            assert app.ask(f"upload?path={quote(written)}", b"text", "PUT")[0] == 403
            assert app.ask("remove", {"path": way.format("samples", "secret.txt")})[0] == 403
        assert app.ask("files/counts/file")[0] == 403
        assert app.ask("upload?path=recipes/own.yaml", b"text", "PUT")[0] == 403
        assert app.ask("jobs/train", {"source": str(outside), "recipe": "short"})[0] == 400
    assert [file.name for file in outside.iterdir()] == ["secret.txt"]


def test_no_file_is_replaced_or_deleted(work):
    with ThreadedApp(work) as app:
        for content, status in ((b"first", 200), (b"first", 200), (b"second", 400)):
            assert app.ask("upload?path=samples/a/1.jpg", content, "PUT")[0] == status
        assert app.ask("remove", {"path": "samples/a"})[0] == 200
    assert (work / "removed" / "samples" / "a" / "1.jpg").read_bytes() == b"first"

    (work / "app.json").write_text('{"name": "another program"}')
    assert "app.json" in refusal("app", work, "--no-browser")
    assert json.loads((work / "app.json").read_text()) == {"name": "another program"}


def test_bad_requests_get_a_message(app):
    digest = json.loads(app.ask("grains")[1])["digest"]
    picture = f"picture?digest={digest}&image=0&layer=0&x1=0&y1=0&y2=9&scale=1&x2="
    assert app.ask(f"{picture}9")[0] == 200
    for path, body in (
        (f"{picture}99999", None),
        (f"{picture}nine", None),
        ("decisions", b"{"),
        ("decisions", {"decisions": [{"id": "1"}]}),
        ("settings", {"key": "kind", "value": "wine"}),
        ("jobs/count", {"diameter": "wide"}),
        ("jobs/improve", b"[]"),
        ("jobs/nothing", {}),
    ):
        assert app.ask(path, body)[0] == 400, path


def test_names_stay_text(browser, app):
    (app.folder / "samples" / MARKUP).mkdir(parents=True)
    app.ask("settings", {"key": "analyst", "value": f'">{MARKUP}'})
    person = Person(browser, app)
    person.go("review")
    person.review().press("t")
    person.review().choose(MARKUP)
    person.review().shows("#saved", "All saved")
    for screen in ("review", "slides", "details"):
        person.go(screen)
        person.tab.get_by_text(MARKUP).first.wait_for()
        assert person.tab.locator("img").count() == 0
