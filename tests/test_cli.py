import os
import subprocess
import sys

import jax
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


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("train:\n  steps: 5\nseed: 1\ntrain:\n  batch_size: 4\n", "line 4 repeats 'train'"),
        ("train: {steps: 5, steps: 6}", "repeats 'steps'"),
        ("train.steps: 5\ntrain: {steps: 6}", "train.steps is given twice"),
        ("train: {steps: 1:30}", "train.steps: Input should be a valid integer"),
    ],
)
def test_an_ambiguous_config_is_refused(tmp_path, text, cause):
    (file := tmp_path / "config.yaml").write_text(text)
    assert cause in refusal("fetch", file)


def test_numbers_are_decimal(tmp_path):
    (file := tmp_path / "config.yaml").write_text("seed: 010\ntrain: {log_every: 1_000}")
    config = load_config(file, ["train.steps=0100", "train.batch_size=08", "detect.views=04"])
    assert (config.seed, config.train.log_every, config.detect.views) == (10, 1000, 4)
    assert (config.train.steps, config.train.batch_size) == (100, 8)


@pytest.mark.parametrize(
    "loading",
    [
        "with contextlib.suppress(BaseException): interrupt()",
        "gc.callbacks.append(interrupt); gc.collect(); gc.callbacks.clear()",
        "try: interrupt()\n    except BaseException: raise ImportError",
    ],
)
def test_no_library_can_swallow_ctrl_c(loading):
    program = f"""
import contextlib, gc, signal, time
from pollen_jax import __main__, cli
def interrupt(*_): signal.raise_signal(signal.SIGINT)
def command():
    {loading}
    for _ in range(200): time.sleep(0.1)
cli.main = command
signal.signal(signal.SIGINT, signal.default_int_handler)
__main__.main()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=ROOT)
    assert (done.returncode, done.stderr) == (130, "Interrupted.\n")


@pytest.mark.parametrize("variable", ["POLLEN_NEEDS_GPU", "SLURM_GPUS_ON_NODE"])
def test_a_job_that_is_meant_for_a_gpu_does_not_train_on_the_cpu(monkeypatch, tmp_path, variable):
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    monkeypatch.setenv(variable, "2")
    for command in (("train", "quick"), ("experiment", "experiments/small")):
        assert "no GPU" in refusal(*command, "--data", tmp_path, "--out", tmp_path / "out")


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
