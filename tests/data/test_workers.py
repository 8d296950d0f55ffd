"""The processes that make batches, as a user's script without a main guard starts them."""

import subprocess
import sys

import pytest

from tests.helpers import PIPES, ROOT, TINY, finish

SCRIPT = """
import multiprocessing, sys, threading, time
import jax, numpy as np
from pollen_jax import InputError, load_data
from pollen_jax.config import load_config
from pollen_jax.data.pipeline.batches import Batches
from pollen_jax.data.pipeline.workers import prefetched
from pollen_jax.training.fitting import fit_to_data

print("began")
data = load_data(sys.argv[1])
config = load_config("quick", [*sys.argv[2:], "train.steps=9999"])
batches = Batches(data, fit_to_data(config, data))


def kill_one():
    while len(workers := multiprocessing.active_children()) < 2:
        time.sleep(0.001)
    workers[0].kill()


for is_early in (True, False):
    try:
        if is_early:
            threading.Thread(target=kill_one).start()
        with prefetched(batches, 3, workers=2) as made:
            for step, batch in enumerate(made, 3):
                jax.tree.map(np.testing.assert_array_equal, batch, batches[step])
                if step == 12:
                    kill_one()
    except InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="There a process cannot ignore being ended.")
def test_a_killed_worker_is_an_error_and_no_hang(slides, tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    process = subprocess.Popen([sys.executable, script, slides, *TINY], cwd=ROOT, **PIPES)
    said = finish(process, seconds=120).out
    assert (said.count("began"), said.count("A worker that makes batches has died")) == (1, 2)
