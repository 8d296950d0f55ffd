"""However many devices and processes share a count, it has the files that one device writes."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
from PIL import Image

from pollen_jax import InputError
from pollen_jax.counting import count, search
from pollen_jax.counting.options import PredictOptions
from pollen_jax.counting.workspace import Workspace
from pollen_jax.data.images import slides
from pollen_jax.data.images.drawn import draw_slide
from pollen_jax.detection.loading import load_detector
from pollen_jax.files import locked, try_lock
from pollen_jax.threads import share_out
from pollen_jax.workflows.predict import predict
from tests.helpers import finish, pollen_jax, refusal, start

BLOCK_SIDE = 500
# Each process says on which device it has searched a region.
PRELUDE = f"""
import os, signal, sys
from pollen_jax.counting import search
from pollen_jax.data.images import slides
from pollen_jax.detection.detector import Detector
slides.WHOLE_PIXELS, search.BLOCK_SIDE = 0, {BLOCK_SIDE}
plain = Detector._grains
def grains(self, *arguments):
    sys.stdout.write(f"searched on {{next(iter(self.finder.weights.values())).device.id}}\\n")
    return plain(self, *arguments)
Detector._grains = grains
"""
DIES_IN_A_BLOCK = "search.detection_files.save = lambda *_: os.kill(os.getpid(), signal.SIGKILL)"
REGIONS = 6 + 8


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("images"), np.random.default_rng(0)
    large = draw_slide(rng, 100, (1400, 900))[0]
    tifffile.imwrite(folder / "a.tif", large, tile=(256, 256), compression="zlib")
    for number in range(8):
        Image.fromarray(draw_slide(rng, 5)[0]).save(folder / f"b{number}.png")
    return folder


@pytest.fixture
def alone(demo, images, tmp_path, monkeypatch):
    monkeypatch.setattr(slides, "WHOLE_PIXELS", 0)
    monkeypatch.setattr(search, "BLOCK_SIDE", BLOCK_SIDE)
    monkeypatch.setattr(count, "POLL_SECONDS", 0.05)
    pollen_jax("predict", demo / "run", images, "--out", tmp_path / "alone")
    return files_in(tmp_path / "alone")


def files_in(out):
    """But for the folder's own name, and the manifest that hashes it."""
    files = {str(p.relative_to(out)): p.read_bytes() for p in out.rglob("*") if p.is_file()}
    described = json.loads(files["predictions.json"]) | {"folder": ""}
    return files | {"predictions.json": described, ".pollen-jax.json": ""}


def test_four_devices_take_over_from_a_killed_process(demo, images, alone, tmp_path):
    command = ("predict", demo / "run", images, "--out", out := tmp_path / "out", "--shared")
    finish(start(*command, prelude=PRELUDE + DIES_IN_A_BLOCK), status=-signal.SIGKILL)
    said = finish(start(*command, devices=4, prelude=PRELUDE)).out
    assert {f"searched on {device}" for device in range(4)} <= set(said.splitlines())
    assert said.count("searched") == REGIONS
    assert files_in(out) == alone


@pytest.mark.slow
def test_three_processes_of_which_one_is_killed(demo, images, alone, tmp_path):
    command = ("predict", demo / "run", images, "--out", out := tmp_path / "out", "--shared")
    dies_later = "import time; time.sleep(25); os.kill(os.getpid(), signal.SIGKILL)"
    stalls = f"search.detection_files.save = lambda *_: exec({dies_later!r})"
    leader = start(*command, prelude=PRELUDE + stalls)
    while not (out / ".unfinished").exists():
        assert leader.poll() is None
    helpers = [start(*command, prelude=PRELUDE) for _ in range(2)]
    finish(leader, status=-signal.SIGKILL)
    assert sum(finish(helper).out.count("searched") for helper in helpers) == REGIONS
    assert files_in(out) == alone


def test_helpers_do_each_piece_once_and_a_latecomer_nothing(
    demo, images, alone, tmp_path, monkeypatch
):
    detector, out, claimed = load_detector(demo / "run"), tmp_path / "out", []
    plain = Workspace.claim

    def claim(self, name, is_done):
        claimed.extend([name] * (is_ours := plain(self, name, is_done)))
        return is_ours

    def counted(_):
        return predict(detector, [images], out, PredictOptions(shared=True))

    monkeypatch.setattr(Workspace, "claim", claim)
    with ThreadPoolExecutor(3) as pool:
        results = [*pool.map(counted, range(3)), counted("late")]
    assert len(claimed) == REGIONS + 2  # The large image is also divided, and joined.
    assert len({result.model_dump_json() for result in results}) == 1
    assert files_in(out) == alone


def test_a_shared_count_is_done_again_when_anything_has_changed(demo, tmp_path):
    (folder := tmp_path / "images").mkdir()
    command = ("predict", demo / "run", folder, "--out", tmp_path / "out", "--shared")
    for grains in (3, 5):
        Image.fromarray(draw_slide(np.random.default_rng(7), grains)[0]).save(folder / "a.png")
        assert f"Counted {grains} grains" in pollen_jax(*command).out
    (tmp_path / "out" / "counts.csv").unlink()
    pollen_jax(*command)
    assert (tmp_path / "out" / "counts.csv").exists()
    assert "Counted 0 grains" in pollen_jax(*command, "--threshold", 1).out


def test_only_a_failed_image_is_tried_again(demo, images, alone, tmp_path, monkeypatch):
    command = ("predict", demo / "run", images, "--out", tmp_path / "out", "--shared")
    opened, plain = [], search.open_slide

    def open_slide(files):
        opened.append(name := files.paths[0].name)
        if name == "b3.png" and opened.count(name) == 1:
            raise InputError("It does not fit in the free memory.")
        return plain(files)

    monkeypatch.setattr(search, "open_slide", open_slide)
    assert "1 of 9 images are not counted" in refusal(*command)
    pollen_jax(*command)
    assert opened[9:] == ["b3.png"]
    assert files_in(tmp_path / "out") == alone


def test_a_helper_does_not_undo_a_later_count(tmp_path, monkeypatch):
    monkeypatch.setattr(count, "POLL_SECONDS", 0)
    work, leader = Workspace(tmp_path, "earlier"), try_lock(tmp_path / count.LEADERS_LOCK)
    work.open()

    def outlast_both_counts():
        work.remove()
        leader.release()

    with pytest.raises(InputError, match="A later count"):
        count._shared(work, pytest.fail, SimpleNamespace(run=outlast_both_counts))


def test_a_count_that_is_not_shared_is_refused_beside_another(demo, images, tmp_path):
    with locked(tmp_path, count.LEADERS_LOCK):
        assert "Another process" in refusal("predict", demo / "run", images, "--out", tmp_path)


def test_a_failing_worker_stops_the_others_and_is_heard():
    def failing(items):
        raise ValueError(next(items))

    def endless(items):
        for _ in items:
            pass

    for workers in ([endless, failing], [failing, endless]):
        with pytest.raises(ValueError, match="0"):
            share_out(iter(int, 1), workers)
