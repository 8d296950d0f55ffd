"""Whole runs of a tiny network. Most are compared with one unbroken run."""

import json
import math
import shutil
import signal
import socket
import subprocess
import time
from importlib.metadata import version

import filelock
import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest
from scipy import stats

from pollen_jax import load_detector
from pollen_jax.config import TrainConfig, load_config, shipped_configs
from pollen_jax.data.images.drawn import write_slides
from pollen_jax.data.pipeline.batches import Batches
from pollen_jax.files import write_csv
from pollen_jax.runs.folder import Run
from pollen_jax.training import cluster
from pollen_jax.training.fitting import fit_to_data
from pollen_jax.training.initial_weights import initial_weights
from pollen_jax.training.monitoring import PACE
from pollen_jax.training.optimizer import Schedule
from pollen_jax.training.step import initial_state, make_step, replicated, sharded
from tests.helpers import (
    ROOT,
    TINY,
    finish,
    launched,
    noise,
    pollen_jax,
    read,
    refusal,
    rows_of,
    start,
)


def command(data, out, *overrides):
    return ("train", "quick", "--data", data, "--out", out, *TINY, *overrides)


def state_of(folder):
    return Run.open(folder).checkpoint("latest").arrays


def metrics_of(folder):
    return [{k: v for k, v in m.items() if k not in PACE} for m in Run.open(folder).metrics()]


def assert_identical(a, b):
    jax.tree.map(np.testing.assert_array_equal, state_of(a), state_of(b))
    assert metrics_of(a) == metrics_of(b)
    assert Run.open(a).info == Run.open(b).info


def assert_close(a, b):
    for one, other in zip(metrics_of(a), metrics_of(b), strict=True):
        assert one == pytest.approx(other, rel=1e-3, abs=1e-4)
    # Adam would hide a gradient that is too large by the number of devices; its moments do not.
    ours, theirs = state_of(a)["opt_state"], state_of(b)["opt_state"]
    for path, moment in ours.items():
        np.testing.assert_allclose(moment, theirs[path], atol=0.02 * np.abs(moment).max() + 1e-9)


@pytest.fixture(scope="module")
def unbroken(slides, tmp_path_factory):
    pollen_jax(*command(slides, out := tmp_path_factory.mktemp("unbroken")))
    return out


@pytest.fixture
def copy(unbroken, tmp_path):
    return shutil.copytree(unbroken, tmp_path / "run")


def test_a_run_leaves_its_files_and_learns_its_sigmas(unbroken):
    names = {
        "config.yaml",
        "run.json",
        "metrics.jsonl",
        "checkpoints",
        "curves.png",
        "batch.jpg",
        "grains.jpg",
        "splits.csv",
        "thumbnails.jsonl",
    }
    assert {p.name for p in unbroken.glob("[!.]*")} == names
    last = Run.open(unbroken).metrics()[-1]
    assert last["step"] == 12
    assert abs(last["log_var_box"] - 1) > 0.05
    assert state_of(unbroken)["opt_state"]["log_var/class"] == last["log_var_class"] != 0
    assert min(last["gradient_norm"], last["images_per_second"]) > 0
    assert 0 <= last["data_wait"] < 1
    # One step warms up, and a cosine then falls from 1e-3 to 1e-5 over the other eleven.
    rates = [1e-5 + 99e-5 * (1 + math.cos(math.pi * done / 11)) / 2 for done in (9, 10)]
    assert last["learning_rate"] == pytest.approx(np.mean(rates), rel=1e-3)
    assert not any("log_var" in path for path in state_of(unbroken)["weights"])


def test_a_validated_checkpoint_is_calibrated_though_it_is_not_the_best(slides, copy):
    run = Run.open(copy)
    best = run.checkpoint("best")
    run.checkpoints("best").save(
        best._replace(validation=best.validation.model_copy(update={"val_map50": 1.0}))
    )
    pollen_jax(*command(slides, copy, "train.steps=13"))
    assert run.checkpoint("best").step == best.step
    assert run.checkpoint("latest").validation.val_map50 == run.metrics()[-1]["val_map50"]
    assert load_detector(copy).provenance.step == best.step


def test_a_later_change_to_the_views_voids_the_validation(slides, copy):
    assert load_detector(copy).provenance.validation_applies
    assert "finished already" in pollen_jax(*command(slides, copy, "detect.views=2")).err
    assert not load_detector(copy).provenance.validation_applies


def test_another_rate_length_or_seed_compiles_no_new_step():
    base = load_config("quick", TINY).updated({"model.anchor_sizes": (16, 32)})
    other = base.updated({"seed": 3, "train.steps": 99, "optimizer.rate": 0.5, "detect.views": 4})
    first, second = (make_step(c, "ab", "float32", jax.devices()) for c in (base, other))
    assert first is second
    assert first is not make_step(base.updated({"loss.gamma": 3}), "ab", "float32", jax.devices())


def test_the_finders_rate_factor_scales_its_update_and_not_the_namers(slides):
    train = read(slides)[0]
    config = fit_to_data(load_config("quick", TINY), train)
    devices, before = jax.devices()[:1], initial_weights(config, train.taxa)
    step, batch = make_step(config, train.taxa, "float32", devices), Batches(train, config)[0]

    def moves(factor):
        own = config.updated({"optimizer.finder_rate_factor": factor, "optimizer.rate": 0.1})
        state = replicated(initial_state(before, own), devices)
        state, _ = step(state, sharded(batch, devices), Schedule.of(own, 1))
        parts = state.trained, state.averaged
        return [{path: np.asarray(w) - before[path] for path, w in part.items()} for part in parts]

    (whole, whole_average), (quarter, quarter_average) = moves(1), moves(0.25)
    assert np.abs(whole["class_head/output/kernel"]).max() > 1e-3
    for path, move in whole.items():
        factor = 1 if path.startswith("namer/") else 0.25
        np.testing.assert_allclose(quarter[path], factor * move, atol=1e-6)
        # The average follows a quarter of that move at a quarter of the pace.
        expected = factor**2 * whole_average[path]
        np.testing.assert_allclose(quarter_average[path], expected, atol=1e-6)


def test_four_devices_make_the_update_of_one_which_can_go_on_from_it(slides, unbroken, tmp_path):
    said = finish(start(*command(slides, tmp_path), devices=7)).err
    assert "can use only 4 of the 7 devices" in said
    assert json.loads((tmp_path / "run.json").read_text())["devices"] == 4
    assert_close(tmp_path, unbroken)
    assert "Resuming from step 12" in pollen_jax(*command(slides, tmp_path, "train.steps=14")).err


@pytest.mark.parametrize(
    ("batch", "parts", "present", "used"),
    [(2, 1, 1, 1), (2, 1, 3, 2), (2, 1, 8, 2), (16, 1, 3, 2), (16, 4, 8, 4), (6, 1, 4, 3)],
)
def test_as_many_devices_train_as_divide_the_batch(monkeypatch, batch, parts, present, used):
    monkeypatch.setattr(jax, "local_devices", lambda _: list(range(present)))
    settings = TrainConfig(batch_size=batch, accumulate=parts)
    assert cluster.training_devices(settings) == list(range(used))


def test_a_process_that_the_batch_has_no_use_for_ends_without_joining(slides, tmp_path):
    job = ("--coordinator", "127.0.0.1:1", "--processes", 3, "--process", 2)
    assert "only 2 of 3 processes" in pollen_jax(*command(slides, tmp_path / "run"), *job).err
    assert not (tmp_path / "run").exists()


def test_the_papers_models_start_as_the_authors_do_and_train_in_float32():
    for name in (name for name in shipped_configs() if name.startswith("paper/")):
        config = load_config(name)
        assert (config.train.precision, config.model.head_init) == ("float32", "normal")
    small = load_config(
        name,
        [
            *TINY,
            "model.width=32",
            "model.head_depth=1",
            "model.top_level=3",
            "model.anchor_sizes=[32]",
        ],
    )
    for path, weight in initial_weights(small, "ab").items():
        if "head" in path and path.endswith("kernel"):
            assert stats.kstest(weight.ravel(), stats.norm(0, 0.01).cdf).pvalue > 1e-4


def test_kept_checkpoints_change_no_result_and_each_is_scored_apart(slides, unbroken, tmp_path):
    pollen_jax(*command(slides, tmp_path, "train.keep_every=4"))
    assert_identical(tmp_path, unbroken)
    for name, step in (
        ("4", 4),
        ("8", 8),
        ("latest", 12),
        ("best", Run.open(tmp_path).info.best.step),
    ):
        pollen_jax("evaluate", tmp_path, "--data", slides, "--checkpoint", name)
        folder = tmp_path / "evaluation" / f"test-{name}".removesuffix("-best")
        assert json.loads((folder / "scores.json").read_text())["step"] == step
    assert load_detector(tmp_path, 4).provenance.validation.step == 4
    assert "8, 9, 12" in refusal("evaluate", tmp_path, "--data", slides, "--checkpoint", 5)


def test_a_run_records_what_made_it_and_logs_its_validation(unbroken):
    run, head = Run.open(unbroken), subprocess.getoutput(f"git -C '{ROOT}' rev-parse HEAD")
    assert (run.info.version, run.info.precision) == (version("pollen-jax"), "float32")
    assert run.info.commit.startswith(head) if (ROOT / ".git").exists() else not run.info.commit
    last = run.metrics()[-1]
    by_taxon = [ap for key, ap in last.items() if key.startswith("val_ap50/")]
    assert np.mean(by_taxon) == pytest.approx(last["val_map50"])
    assert last["val_loss"] == pytest.approx(last["loss"], rel=0.5)  # It has hardly learnt.


def start_two(data, folders):
    with socket.create_server(("127.0.0.1", 0)) as free:
        job = ("--coordinator", f"127.0.0.1:{free.getsockname()[1]}", "--processes", 2)
    commands = [(*command(data, out), *job, "--process", n) for n, out in enumerate(folders)]
    return [start(*each, devices=1) for each in commands]


@pytest.mark.slow
def test_two_processes_resume_from_one_step_after_a_kill_while_saving(slides, unbroken, tmp_path):
    run = tmp_path / "run"
    job = start_two(slides, [run, run])
    while not any(run.glob("checkpoints/latest/[69].*tmp*")) and job[0].poll() is None:
        time.sleep(0.001)
    for process in job:
        process.kill()
        finish(process, -9)
    step = Run.open(run).checkpoints("latest").steps()[0]
    assert step < 12

    # The second host sees another state of the folder, as a network's file system may show it.
    stale = shutil.copytree(unbroken, tmp_path / "stale")
    for process in start_two(slides, [run, stale]):
        assert f"Resuming from step {step} " in finish(process).err
    assert_close(run, unbroken)
    counts = [Run.open(each).info.best.val_counts["grains"] for each in (run, unbroken)]
    assert counts[0] == counts[1]


def test_accumulating_makes_the_update_of_a_whole_batch(slides, unbroken, tmp_path):
    pollen_jax(
        *command(
            slides, tmp_path, "train.accumulate=2", "train.tensorboard=true", "train.profile=true"
        )
    )
    assert_close(tmp_path, unbroken)
    assert b"log_var_box" in next(tmp_path.glob("tensorboard/events*")).read_bytes()
    assert next(tmp_path.glob("profile/**/*.xplane.pb")).stat().st_size


@pytest.mark.parametrize(
    ("number", "status", "moment"),
    [
        (signal.SIGTERM, 143, "metrics.jsonl"),
        pytest.param(signal.SIGINT, 130, "batch.jpg", marks=pytest.mark.slow),
        (signal.SIGKILL, -9, "checkpoints/latest/6*"),
    ],
)
def test_a_stopped_run_ends_where_an_unbroken_one_does(
    slides, unbroken, tmp_path, number, status, moment
):
    process = launched("train.sh", "quick", slides, tmp_path, *TINY)
    while not any(tmp_path.glob(moment)) and process.poll() is None:
        time.sleep(0.002)
    process.send_signal(number)
    assert "Traceback" not in finish(process, status).err
    assert "Resuming" in pollen_jax(*command(slides, tmp_path)).err
    assert_identical(tmp_path, unbroken)


def test_a_damaged_latest_checkpoint_costs_no_earlier_one(slides, unbroken, copy):
    largest = max(
        (p for p in copy.glob("checkpoints/latest/12/**/*") if p.is_file()),
        key=lambda p: p.stat().st_size,
    )
    largest.write_bytes(largest.read_bytes()[::-1])
    with (copy / "metrics.jsonl").open("a") as file:
        file.write('{"step": 1')
    assert "Resuming from step 9" in pollen_jax(*command(slides, copy)).err
    assert_identical(copy, unbroken)


def test_a_full_disk_costs_no_checkpoint(slides, unbroken, copy, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(ocp.PyTreeCheckpointHandler, "save", full)
    monkeypatch.setattr(ocp.PyTreeCheckpointHandler, "async_save", full)
    assert "No space left" in refusal(*command(slides, copy, "train.steps=14"))
    jax.tree.map(np.testing.assert_array_equal, state_of(copy), state_of(unbroken))
    assert Run.open(copy).checkpoints("latest").steps() == [12, 9]


def test_what_cannot_be_resumed_is_refused_with_the_difference(slides, unbroken, copy, tmp_path):
    assert "seed was 0 and is now 1" in refusal(*command(slides, copy, "seed=1"))
    noise(0, (256, 256)).save(
        shutil.copytree(slides, tmp_path / "other") / "images" / "slide_003.jpg"
    )
    assert "other pixels (slide_003.jpg)" in refusal(*command(tmp_path / "other", copy))
    with filelock.FileLock(copy / ".lock"):
        assert "Another process" in refusal(*command(slides, copy))
    said = pollen_jax(*command(slides, copy, "train.steps=5", "model.weights=imagenet")).err
    assert "finished already" in said
    assert "model.weights was None and is now imagenet; train.steps was 12" in said
    assert Run.open(copy).config == Run.open(unbroken).config
    assert_identical(copy, unbroken)


def test_a_diverging_run_stops_with_the_cause_and_finite_state(slides, tmp_path):
    assert "not finite" in refusal(*command(slides, tmp_path, "optimizer.rate=1e30"))
    state, lines = state_of(tmp_path), Run.open(tmp_path).metrics()
    assert all(np.isfinite(array).all() for array in jax.tree.leaves(state))
    assert lines[-1]["skipped"] == 2
    assert "training diverged" in load_detector(tmp_path).provenance.doubts[0]
    assert lines[-1]["log_var_box"] == lines[0]["log_var_box"]


def test_early_stopping(slides, tmp_path):
    settings = ("train.validate_every=2", "train.patience=2", "train.min_gain=0.9")
    assert "Stopped early" in pollen_jax(*command(slides, tmp_path, *settings)).err
    assert [line["step"] for line in Run.open(tmp_path).metrics()] == [2, 4, 6]


def test_starting_from_another_run_keeps_the_taxa_that_it_knows(slides, unbroken, tmp_path):
    (tmp_path / "taxa.csv").write_text("furrowed,willow\nporate,ignore")
    settings = (
        f"model.weights={unbroken}",
        "optimizer.rate=1e-12",
        "train.steps=1",
        "--taxa",
        tmp_path / "taxa.csv",
    )
    said = pollen_jax(*command(slides, tmp_path / "new", *settings)).err
    assert "will not know them: furrowed, porate." in said
    columns = []
    for run in (Run.open(unbroken), Run.open(tmp_path / "new")):
        kernel = run.checkpoint().arrays["weights"]["namer/output/kernel"]
        finders = run.checkpoint().arrays["weights"]["class_head/output/kernel"]
        columns.append(np.r_[kernel[:, run.info.taxa.index("spiny")], finders.ravel()])
    np.testing.assert_allclose(*columns, atol=1e-7)


def test_a_warm_start_on_a_grown_set_tests_on_nothing_that_was_seen(slides, unbroken, tmp_path):
    def images(run, *splits):
        return {row["image"] for row in rows_of(run / "splits.csv") if row["split"] in splits}

    write_slides(grown := tmp_path / "grown", 16, seed=5)
    settings = (f"model.weights={shutil.copytree(unbroken, tmp_path / 'old')}", "--split-seed", 3)
    pollen_jax(*command(grown, warm := tmp_path / "warm", *settings))
    for split in ("train", "val", "test"):
        assert images(unbroken, split) <= images(warm, split)
    assert len(images(warm, "train", "val", "test")) == 16
    shutil.rmtree(tmp_path / "old")
    assert "finished already" in pollen_jax(*command(grown, warm, *settings)).err


def test_one_taxon_a_tiny_grain_and_batches_without_any(tmp_path):
    (data := tmp_path / "data").mkdir()
    for number in range(10):
        noise(number, (100 + 30 * number, 90)).save(data / f"{number}.png")
    write_csv(
        data / "bboxes.csv",
        [("0.png", 20, 20, 30, 30, "x"), *((f"{n}.png", *[""] * 5) for n in range(1, 10))],
    )
    assert "at least 2 taxa" in refusal(
        "train", "paper/softmax", "--data", data, "--out", tmp_path / "run"
    )
    pollen_jax(
        *command(
            data, tmp_path / "run", "train.log_every=1", "train.batch_size=1", "augment.paste=0"
        )
    )
    lines = Run.open(tmp_path / "run").metrics()
    assert all(math.isfinite(line["loss"]) for line in lines)
    assert {line["positives"] > 0 for line in lines} == {True, False}


@pytest.mark.parametrize("name", ["bayesian_softmax", "sigmoid"])
def test_the_papers_models_train_and_are_scored(slides, tmp_path, name):
    small = (
        *("model.head_depth=1", "model.top_level=4", "model.anchor_sizes=null", "model.width=16"),
        *("train.steps=300", "train.validate_every=300", "train.checkpoint_every=300"),
        *("optimizer.rate=3e-3", "optimizer.schedule=cosine", "train.log_every=100"),
    )
    pollen_jax("train", f"paper/{name}", "--data", slides, "--out", tmp_path, *TINY, *small)
    scores = pollen_jax("evaluate", tmp_path, "--data", slides, "--split", "train", "--json")
    scores = scores.json()
    assert scores["map50"] > 0.05  # An untrained network scores under 0.01.
    if "bayesian" in name:  # Adam moves s by its rate at each step, and the cosine halves that.
        assert scores["log_var"]["box"] == pytest.approx(1 - 300 * 1e-5 / 2, abs=5e-4)
    else:
        assert "log_var" not in scores


def test_a_folder_of_the_users_is_left_alone(slides, tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    assert "is no run" in refusal(*command(slides, tmp_path))
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("config.yaml", "mine")]
