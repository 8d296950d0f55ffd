"""The manual names what exists."""

import re

from pollen_jax import cli
from pollen_jax.config import Config
from tests.helpers import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def test_every_config_key_is_explained():
    assert [key for key in Config().flat() if f"`{key}`" not in page("configuration.md")] == []


def test_every_command_and_option_is_listed():
    commands = {name: cli.app[name] for name in cli.app if not name.startswith("-")}
    lab = commands.pop("lab")
    commands |= {f"lab {name}": lab[name] for name in lab if not name.startswith("-")}
    for command, app in commands.items():
        assert f"`{command} " in page("reference.md")
        options = {n for a in app.assemble_argument_collection() if a.show for n in a.names[:1]}
        assert [o for o in options if o.startswith("--") and o not in page("reference.md")] == []


def test_links_lead_somewhere():
    for path in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", path.read_text("utf-8")):
            assert (path.parent / target).exists(), f"{path.name}: {target}"
