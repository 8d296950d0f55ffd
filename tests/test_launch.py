"""Each script in launch/, on the CPU. Slurm is played by a few lines of shell."""

import importlib.util
import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from importlib import metadata

import pytest

from tests.helpers import ROOT, TINY, finish, launched, read, rows_of
from tests.kaggle import write_kaggle_zip


def launch(script, *arguments, status=0, **environment):
    out, err = finish(launched(script, *arguments, **environment), status)
    return out + err * bool(status)


def test_prepare(tmp_path):
    launch("prepare.sh", write_kaggle_zip(tmp_path / "kaggle set.zip"), tmp_path / "out")
    assert [
        len(read(tmp_path / "out" / s)[0].taxa) for s in ("pollen20l", "pollen13l", "honey8")
    ] == [20, 13, 8]
    splits = [
        {tuple(row.values()) for row in rows_of(tmp_path / "out" / s / "splits.csv")}
        for s in ("honey8", "pollen20l")
    ]
    assert splits[0] < splits[1]


@pytest.mark.skipif(bool(importlib.util.find_spec("tensorflow")), reason="The extra is installed.")
def test_building_with_tfds_says_what_to_install(tmp_path):
    assert "pip install '.[tfds]'" in launch("build_tfds.sh", tmp_path, status=2)


def test_a_script_says_how_to_call_it():  # tests/training trains with this one.
    assert "launch/train.sh CONFIG" in launch("train.sh", status=2)


def test_evaluate(run, demo):
    assert json.loads(launch("evaluate.sh", run, demo / "data", "--json"))["map50"] > 0.9


@pytest.mark.slow
def test_reproduce_as_an_array_does_each_run_once(tmp_path, slurm):
    archive, out = write_kaggle_zip(tmp_path / "kaggle.zip"), tmp_path / "out"
    small = (*TINY, "model.head_depth=1", "train.steps=2", "seeds=[0]", "subsets=[pollen13l]")
    tasks = [
        launched("reproduce.sh", "--slurm", archive, out, *small, **slurm),
        launched("reproduce.sh", archive, out, *small, SLURM_ARRAY_TASK_ID="7"),
    ]
    assert sum(finish(task).err.count("Training on") for task in tasks) == 4
    table = (out / "tables" / "pollen13l.md").read_text("utf-8")
    assert all(text in table for text in ("Betula", "96.69 ± 0.15", "plain random split", "1 of 1"))


@pytest.mark.slow
def test_a_count_as_an_array(demo, tmp_path, slurm):
    arguments = ("predict", demo / "run", demo / "new_slides", "--out", tmp_path / "out")
    tasks = [launched("slurm_count.sh", *arguments, **slurm) for _ in range(2)]
    said = [finish(task) for task in tasks]
    assert said[0].out == said[1].out
    assert sum("Another process has finished" in each.err for each in said) == 1


@pytest.fixture
def slurm(tmp_path):
    commands = {
        "sbatch": (
            'while [[ $1 == --* ]]; do shift; done; echo $$ > "$LOG/job"; SLURM_JOB_ID=7 exec "$@"'
        ),
        # One task, which has no other to join.
        "srun": 'echo $$ > "$LOG/step"; exec "${@/#--distributed/seed=0}"',
        "scancel": 'kill -"${1#--signal=}" "$(cat "$LOG/step")"',
        "scontrol": 'echo "$@" > "$LOG/scontrol"',
    }
    (folder := tmp_path / "slurm").mkdir()
    for name, body in commands.items():
        (folder / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
        (folder / name).chmod(0o755)
    return {
        "PATH": f"{folder}:{os.environ['PATH']}",
        "LOG": str(folder),
        "POLLEN_PYTHON": sys.executable,
    }


@pytest.mark.slow
def test_a_slurm_job_saves_and_requeues_at_its_time_limit(slides, tmp_path, slurm):
    run, settings = (
        tmp_path / "run",
        (
            *TINY,
            "train.steps=100000",
            "train.checkpoint_every=100000",
            "train.validate_every=100000",
        ),
    )
    job = subprocess.Popen(
        [ROOT / "launch/slurm.sh", "quick", slides, run, *settings], env=os.environ | slurm
    )
    while not (run / "batch.jpg").exists() and job.poll() is None:
        time.sleep(0.1)
    os.kill(int((tmp_path / "slurm" / "job").read_text()), signal.SIGUSR1)
    assert job.wait(timeout=200) == 0
    assert (tmp_path / "slurm" / "scontrol").read_text() == "requeue 7\n"
    assert len(list(run.glob("checkpoints/latest/*"))) == 1
    assert (tmp_path / "run.data" / "splits.csv").exists()


def test_tasks_that_start_together_install_once(tmp_path):
    shutil.copytree(ROOT / "launch", tmp_path / "launch")
    (tmp_path / "pyproject.toml").touch()
    (python := tmp_path / ".venv" / "bin" / "python").parent.mkdir(parents=True)
    python.write_text(f'#!/usr/bin/env bash\necho "$2" >> {tmp_path}/calls; sleep 0.5\n')
    python.chmod(0o755)
    environment = {k: v for k, v in os.environ.items() if k != "POLLEN_PYTHON"}
    tasks = [subprocess.Popen([tmp_path / "launch/demo.sh"], env=environment) for _ in range(4)]
    assert [task.wait(60) for task in tasks] == [0] * 4
    assert (tmp_path / "calls").read_text().split() == ["pip", *["pollen_jax"] * 4]


def test_no_installed_path_is_too_long_for_windows(tmp_path):
    """For a user whose name has 20 letters, which is the most."""
    install = runpy.run_path(ROOT / "launch" / "install.py")
    assert install["has_room"](rf"C:\Users\{'u' * 20}\AppData\Local\pollen-jax")
    orbax = metadata.distribution("orbax-checkpoint")
    others = (each for each in metadata.distributions() if each.name != orbax.name)
    names = [
        file.as_posix() for each in others for file in each.files or () if file.suffix != ".pyc"
    ]
    assert max(map(len, names)) <= install["MOST_INNER_PATH"]

    own = [file.as_posix() for file in orbax.files if file.suffix != ".pyc"]
    with zipfile.ZipFile(tmp_path / "whole.whl", "w") as wheel:
        for name in own:
            wheel.writestr(name, orbax.read_text("RECORD") if name.endswith("/RECORD") else "")
    install["without_long_paths"](tmp_path / "whole.whl", tmp_path / "short.whl")
    with zipfile.ZipFile(tmp_path / "short.whl") as wheel:
        kept = wheel.namelist()
        record = wheel.read(next(name for name in kept if name.endswith("/RECORD"))).decode()
    assert max(map(len, kept)) <= install["MOST_INNER_PATH"]
    assert {name for name in own if name.endswith(".py")} <= set(kept)
    assert [name for name in set(own) - set(kept) if name in record] == []
