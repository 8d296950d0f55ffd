import json

import pytest

from pollen_jax.config import load_config
from pollen_jax.workflows import demo
from tests.helpers import TINY, finish, pollen_jax, rows_of, start


def test_the_demo_goes_from_drawn_slides_to_a_report(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "load_config", lambda _: load_config("quick", TINY))
    monkeypatch.setattr(demo, "SLIDES", 12)
    monkeypatch.setattr(demo, "NEW_SLIDES", 2)
    assert "mAP50" in pollen_jax("demo", "--out", tmp_path).out
    assert len(list((tmp_path / "predictions" / "pictures").iterdir())) == 2
    assert rows_of(tmp_path / "report" / "report.csv")[-1]["taxon"] == "pollen sum"


@pytest.mark.slow
def test_the_demo_learns_its_slides(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "0")  # It trains for long.
    monkeypatch.delenv("XLA_FLAGS", raising=False)
    finish(start("demo", "--out", tmp_path), seconds=900)
    assert json.loads((tmp_path / "run/evaluation/test/scores.json").read_text())["map50"] >= 0.8
