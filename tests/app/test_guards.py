"""What the app refuses."""

import json
import re
from pathlib import Path
from urllib.parse import quote

from pollen_jax.app.words import for_app
from pollen_jax.laboratory import issuing
from pollen_jax.laboratory.folder import Laboratory
from tests.app.driving import ThreadedApp
from tests.helpers import ROOT, refusal, write_files
from tests.laboratory.made_up import check, counted_sample

MARKUP = "<img src=x onerror=alert(1)>"


def test_requests_from_elsewhere_are_refused(work):
    with ThreadedApp(work) as app:
        assert app.host.startswith("127.0.0.1:")
        change = {"cells": [{"table": "laboratory", "column": "person", "value": "intruder"}]}
        for path, body in (("samples", None), ("backup", None), ("cells", change)):
            assert app.ask(f"/{path}", body)[0] == 403
            assert app.ask(f"/{'x' * 32}/{path}", body)[0] == 403
            assert app.ask(path, body, Host="pollen.example")[0] == 403
            for origin in ("http://pollen.example", "http://127.0.0.1:1", "null"):
                assert app.ask(path, body, Origin=origin)[0] == 403
        assert Laboratory(work).settings().person == ""
        assert app.ask("cells", change, Origin=f"http://{app.host}")[0] == 200
        assert "Another" in refusal("app", work, "--no-browser")


def test_paths_stay_in_the_working_folder(app, tmp_path):
    outside, sample = write_files(tmp_path / "outside", {"secret.txt": "secret"}), app.id_of("H-2")
    for name in ("samples/H-2", "counts", "reference"):
        (app.folder / name).mkdir(exist_ok=True)
        (app.folder / name / "link").symlink_to(outside)
    (app.folder / "counts" / "file").symlink_to(outside / "secret.txt")
    for way in ("../../outside/{}", "link/{}", "..\\..\\outside\\{}", f"{outside}/{{}}"):
        old, new = way.format("secret.txt"), quote(way.format("new.txt"))
        assert app.ask(f"files/{quote(f'counts/{old}', safe='')}")[0] == 403
        assert app.ask(f"upload?sample={sample}&path={new}", b"text", "PUT")[0] == 403
        assert app.ask(f"upload?path=reference/{new}", b"text", "PUT")[0] == 403
        assert app.ask("do/remove-examples", {"path": f"reference/{old}"})[0] == 403
        assert app.ask("do/remove-image", {"sample": sample, "file": old})[0] in (400, 403)
        assert app.ask("do/put-back", {"key": old})[0] == 400
    assert app.ask("files/counts/file")[0] == 403
    assert app.ask("upload?path=recipes/own.yaml", b"text", "PUT")[0] == 403
    form = {"source": str(outside), "recipe": "short", "kind": "air"}
    assert app.ask("jobs/train", form)[0] == 400
    assert "secret.txt" not in app.ask("backup")[1]
    assert [file.name for file in outside.iterdir()] == ["secret.txt"]


def test_no_file_is_replaced_or_deleted(work):
    with ThreadedApp(work) as app:
        app.do("add-samples", kind="air", files='{"a": ["1.jpg"]}')
        for content, status in ((b"first", 200), (b"first", 200), (b"second", 400)):
            assert (
                app.ask(f"upload?sample={app.id_of('a')}&path=1.jpg", content, "PUT")[0] == status
            )
        app.do("remove-sample", sample=app.id_of("a"))
    assert (work / "removed" / "samples" / "a" / "1.jpg").read_bytes() == b"first"

    (work / "app.json").write_text('{"name": "another program"}')
    assert "app.json" in refusal("app", work, "--no-browser")
    assert json.loads((work / "app.json").read_text()) == {"name": "another program"}


def test_bad_requests_get_a_message(app):
    sample = app.id_of("H-2")
    picture = f"picture?sample={sample}&image=0&layer=0&x1=0&y1=0&y2=9&scale=1&x2="
    assert app.ask(f"{picture}9")[0] == 200
    for path, body in (
        (f"{picture}99999", None),
        (f"{picture}nine", None),
        (f"{picture}9&version=earlier", None),
        ("grains?sample=none", None),
        (f"decisions?sample={sample}", b"{"),
        (f"decisions?sample={sample}", {"decisions": [{"id": "1"}]}),
        ("do/describe", {"sample": sample, "kind": "wine"}),
        ("do/describe", {"sample": sample, "diameter": "wide"}),
        ("do/describe", {"sample": sample, "stack_pattern": "_z[0-9]+"}),
        ("do/type-objective", {"name": "40×", "microns": "250"}),
        ("do/issue", {"sample": sample, "by": "Ana"}),
        ("do/make-table", {}),
        ("jobs/teach", b"[]"),
        ("jobs/nothing", {}),
    ):
        status, said = app.ask(path, body)
        assert (status, "--" in said) == (400, False), (path, said)


def test_no_message_of_a_count_keeps_an_option_that_the_app_has_a_control_for():
    options = "--scale|--diameter|--stack-pattern|--microns-per-pixel"
    files = ("detection/scale.py", "data/images/stacks.py", "workflows/find.py")
    for file in files:
        source = re.sub(r'"\s+f?"', "", (ROOT / "pollen_jax" / file).read_text())
        assert re.search(options, source)
        assert not re.search(options, for_app(source, Path("/work")))


def test_names_stay_text(person, lab):
    sample = counted_sample(lab, MARKUP, [9], client=f'">{MARKUP}')
    check(lab, sample, MARKUP, names=lambda *_: MARKUP)
    report = issuing.issue(lab, sample.id, MARKUP)
    screens = ("samples", "taxa", "reports", "details?search=img", f"report?number={report.number}")
    own = (f"sample?id={sample.id}", f"review?sample={sample.id}")
    for screen in (*screens, *own, f"issued/{report.folder_name}/report.html"):
        person.go(screen)
        person.tab.get_by_text(MARKUP).first.wait_for()
        assert person.tab.locator("img[src=x]").count() == 0
