"""The manual names what exists, and its example runs."""

import re

from pollen_jax import cli, losses
from pollen_jax.config import Config
from pollen_jax.runs.folder import Run
from tests.helpers import ROOT, TINY, pollen_jax


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def test_every_config_key_is_explained():
    assert [key for key in Config().flat() if f"`{key}`" not in page("configuration.md")] == []


def test_every_command_and_option_is_listed():
    for command in (name for name in cli.app if not name.startswith("-")):
        assert f"`{command} " in page("reference.md")
        options = {
            n
            for a in cli.app[command].assemble_argument_collection()
            if a.show
            for n in a.names[:1]
        }
        assert [o for o in options if o.startswith("--") and o not in page("reference.md")] == []


def test_links_lead_somewhere():
    for path in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", path.read_text("utf-8")):
            assert (path.parent / target).exists(), f"{path.name}: {target}"


def test_the_example_of_adding_a_loss(slides, tmp_path, monkeypatch):
    monkeypatch.setitem(losses.CLASS_LOSSES, "poly", None)  # so that it is taken out again
    exec(re.search(r"```python\n(.*?)```", page("development.md"), re.DOTALL)[1], {})
    pollen_jax(
        "train", "quick", "--data", slides, "--out", tmp_path, *TINY, "loss.classification=poly"
    )
    first, *_, last = Run.open(tmp_path).metrics()
    assert 0 < last["class_loss"] < first["class_loss"]
