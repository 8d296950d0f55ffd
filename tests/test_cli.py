import os
import subprocess
import sys

import pytest

from pollen_jax.config import load_config, shipped_configs
from tests.helpers import ROOT, refusal


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("inspect nowhere", "nowhere: no such file"),
        ("train quik --data . --out x", "Did you mean 'quick'?"),
        ("train quick --data . --out x train.stpes=3", "Did you mean 'train.steps'?"),
        (
            "train quick --data . --out x train.steps=-3",
            "train.steps: Input should be greater than 0",
        ),
        ("train quick --data . --out x loss.classification=sigmoid", "set loss.alpha below 1"),
        ("train quick --data nowhere --out x", "nowhere: no such file"),
        ("train quick --out x", "--data"),
        ("train quick --data . --out x --process 1", "--coordinator"),
        ("evaluate . --data .", "no run folder"),
        ("convert . --to pdf --out x", "pdf"),
        ("polish", "polish"),
    ],
)
def test_a_mistake_exits_2_with_its_cause_and_leaves_nothing(
    tmp_path, monkeypatch, arguments, cause
):
    monkeypatch.chdir(tmp_path)
    assert cause in refusal(*arguments.split())
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", shipped_configs())
def test_a_resolved_config_reads_back_the_same(tmp_path, name):
    config = load_config(name, ["optimizer.rate=1e-4"])
    (tmp_path / "config.yaml").write_text(config.to_yaml())
    assert load_config(tmp_path / "config.yaml") == config
    assert config.optimizer.rate == 1e-4


def test_the_wheel_runs_outside_the_checkout_with_its_data_files(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    subprocess.run(
        [sys.executable, "-m", "zipfile", "-e", next(tmp_path.glob("*.whl")), tmp_path / "site"],
        check=True,
    )
    program = "from pollen_jax.config import *; print(shipped_configs()['paper/softmax'])"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    found = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, text=True
    )
    assert found.strip() == str(tmp_path / "site/pollen_jax/configs/paper/softmax.yaml")
