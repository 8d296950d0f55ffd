import json

import jax
import pytest

from pollen_jax.workflows.check_gpu import Checks
from tests.helpers import finish, pollen_jax, refusal, start

BARE_MACHINE = """
import socket, sys
sys.modules.update(dict.fromkeys(["tensorflow_datasets", "pycocotools", "array_record"]))
socket.getaddrinfo = None
"""
# Averaging over the devices where they should add up is right on one device alone.
WRONG_SUM = """
import jax
from pollen_jax.workflows.check_gpu import Checks
psum = jax.lax.psum
jax.lax.psum = lambda pair, axis: (jax.lax.pmean(pair[0], axis), psum(pair[1], axis))
Checks.in_order = lambda self: {"all": self.all_devices}
"""


@pytest.mark.slow
def test_it_passes_on_four_devices_with_no_network_and_no_tfds(tmp_path):
    out = tmp_path / "check.json"
    said = finish(start("check-gpu", "--small", "--out", out, devices=4, prelude=BARE_MACHINE))
    result = json.loads(out.read_text())
    assert (result["verdict"], len(result["checks"]), len(result["devices"])) == ("pass", 7, 4)
    assert "Resuming from step 37" in said.err
    assert result["checks"]["speed"]["training"]["seconds_an_image"] > 0


@pytest.mark.slow
def test_it_fails_when_the_devices_are_summed_wrongly(tmp_path):
    out = tmp_path / "check.json"
    finish(start("check-gpu", "--small", "--out", out, devices=4, prelude=WRONG_SUM), 1)
    result = json.loads(out.read_text())
    assert result["verdict"] == "fail"
    assert result["checks"]["all"]["gap"] > 0.5


def test_an_error_fails_its_check_and_no_other(tmp_path, monkeypatch):
    checks = {"broken": lambda: 1 / 0, "sound": lambda: {"passed": True}}
    monkeypatch.setattr(Checks, "in_order", lambda _: checks)
    said = pollen_jax("check-gpu", "--small", "--out", tmp_path / "check.json", status=1)
    assert "ZeroDivisionError" in said.err
    assert json.loads((tmp_path / "check.json").read_text())["checks"]["sound"]["passed"]


def test_a_machine_without_a_gpu_fails_and_a_users_file_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    for _ in range(2):
        assert "no GPU" in pollen_jax("check-gpu", "--out", tmp_path / "a.json", status=1).err
    (tmp_path / "mine.json").write_text("{}")
    assert "Name another file" in refusal("check-gpu", "--out", tmp_path / "mine.json")
