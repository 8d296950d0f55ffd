import pytest
from PIL import Image

from pollen_jax.reports import figures


@pytest.fixture(autouse=True)
def _blank_figure(monkeypatch):
    """Drawing the figure is most of a small report's time, and tests/reports covers it."""
    monkeypatch.setattr(
        figures, "draw", lambda kind, lines, path, tally: Image.new("RGB", (800, 400)).save(path)
    )
