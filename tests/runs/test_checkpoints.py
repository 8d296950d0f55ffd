import pathlib

import numpy as np
import orbax.checkpoint as ocp
import pytest

from pollen_jax.errors import InputError
from pollen_jax.runs import checkpoints
from pollen_jax.runs.checkpoints import Checkpoint, Checkpoints


def made_up(step):
    rng = np.random.default_rng(step)
    return Checkpoint(step, {"weights": {f"a/{n}": rng.random(3000) for n in range(30)}})


@pytest.fixture
def series(tmp_path):
    kept = Checkpoints(tmp_path / "latest")
    for step in (1, 2, 3):
        kept.save(made_up(step))
    return kept


def failing(monkeypatch, times):
    restore, left = ocp.Checkpointer.restore, iter(range(times))

    def unless_failing(*arguments):
        if next(left, None) is not None:
            raise ValueError("UNAVAILABLE")
        return restore(*arguments)

    monkeypatch.setattr(ocp.Checkpointer, "restore", unless_failing)
    monkeypatch.setattr(checkpoints, "PAUSE_SECONDS", 0)


def test_the_last_two_are_kept_and_one_read_error_costs_nothing(series, monkeypatch):
    failing(monkeypatch, 1)
    assert series.steps() == [3, 2]
    np.testing.assert_equal(tuple(series.newest()), tuple(made_up(3)))


def test_one_that_only_seemed_damaged_is_never_removed(series, monkeypatch, tmp_path):
    failing(monkeypatch, 2)
    assert series.newest().step == 2
    for step in (3, 4, 5):
        series.save(made_up(10 + step)._replace(step=step))
    (aside,) = (tmp_path / "set_aside").iterdir()
    np.testing.assert_equal(Checkpoints(aside).newest().arrays, made_up(3).arrays)


def test_a_run_whose_checkpoints_all_fail_does_not_start_again(series, monkeypatch):
    failing(monkeypatch, 4)
    with pytest.raises(InputError, match="nothing was changed"):
        series.newest()


def test_a_failing_disk_is_not_taken_for_damage(series, monkeypatch):
    def stale(path):
        raise OSError(116, "Stale file handle", path)

    failing(monkeypatch, 2)
    monkeypatch.setattr(pathlib.Path, "read_bytes", stale)
    with pytest.raises(OSError, match="Stale"):
        series.newest()


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: data[::-1]])
def test_a_damaged_one_is_passed_over_without_a_traceback(series, capfd, damage):
    files = (path for path in (series.folder / "3").rglob("*") if path.is_file())
    largest = max(files, key=lambda path: path.stat().st_size)
    largest.write_bytes(damage(largest.read_bytes()))
    assert series.newest().step == 2
    assert len(capfd.readouterr().err.splitlines()) <= 1
