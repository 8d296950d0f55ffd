import pytest

from pollen_jax.laboratory.opening import open_laboratory
from tests.laboratory.made_up import make_counts_up


@pytest.fixture
def lab(tmp_path, monkeypatch):
    make_counts_up(monkeypatch)
    return open_laboratory(tmp_path / "pöllen work", may_create=True)
