"""The `check-gpu` command."""

import functools
import math
import shutil
import tempfile
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax

from pollen_jax.checkup import agreement, speed
from pollen_jax.config import load_config
from pollen_jax.console import log
from pollen_jax.data.images.drawn import write_slides
from pollen_jax.data.opening import open_data
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.errors import InputError
from pollen_jax.files import write_json
from pollen_jax.machine import NO_GPU, fastest_precision
from pollen_jax.runs.folder import Run
from pollen_jax.structures import LabelledSet
from pollen_jax.threads import cores
from pollen_jax.training.fitting import fit_to_data
from pollen_jax.workflows.train import train_on

FORMAT = 1
KIND = "pollen-jax check-gpu"
# The largest gaps that pass. Another order of summing stays well under them, and TF32 does not.
LOSS_GAP, UPDATE_GAP = 1e-4, 5e-3
# For bfloat16, which keeps two or three digits.
ROUNDED_LOSS_GAP, ROUNDED_GRADIENT_GAP = 0.02, 0.25
# Of the way that the weights move in the repeated steps. A GPU never quite repeats itself.
RESUME_GAP, REPEATED_STEPS = 0.2, 3

_RANDOM_WEIGHTS = {"model.weights": None, "model.frozen_stages": 0}
_SMALL_NETWORK = {
    "model": {"backbone": "resnet10", "backbone_width": 8, "width": 16, "head_depth": 1},
    "input.crop": (64, 64),
}
_SMALL_BEST = {
    **_SMALL_NETWORK,
    "input.grain_pixels": 20,
    "namer": {"grains": 2, "pixels": 32, "views": 1},
    "detect": {"views": 1, "max_detections": 50},
    "optimizer.rate": 3e-3,
}

Findings = dict[str, Any]  # JSON, with the key "passed"


class Checks:
    """Each method is one check. With `small`, a CPU can get through them."""

    def __init__(self, data: LabelledSet, work: Path, small: bool, torch_python: str) -> None:
        self.data, self.work, self.small, self.torch_python = data, work, small, torch_python
        self.devices, self.cpu = jax.local_devices(), jax.local_devices(backend="cpu")[-1]
        best = load_config("best").updated(_RANDOM_WEIGHTS)
        shared = {"train.batch_size": math.lcm(8 if small else 16, len(self.devices))}
        self.small_best = best.updated(shared, _SMALL_BEST)
        self.best = self.small_best if small else best.updated(shared)

    def in_order(self) -> dict[str, Callable[[], Findings]]:
        return {
            "losses agree with the CPU's": self.losses,
            "an update agrees with the CPU's": self.update,
            "all devices agree with one": self.all_devices,
            "the precision of best agrees with float32": self.precision,
            "best learns": self.learning,
            "a resumed run agrees with an unbroken one": self.resuming,
            "speed": self.speed,
        }

    def losses(self) -> Findings:
        return _within(agreement.loss_gap(self.devices[0], self.cpu), LOSS_GAP)

    def update(self) -> Findings:
        return _within(self._update.gap(self.devices[:1], [self.cpu]), UPDATE_GAP)

    def all_devices(self) -> Findings:
        gap = self._update.gap(self.devices, self.devices[:1])
        return _within(gap, UPDATE_GAP) | {"devices": len(self.devices)}

    def precision(self) -> Findings:
        """On the network of `best` itself, since rounding adds up over its layers."""
        train, precision = self.data.part("train"), fastest_precision()
        update = (
            self._update if self.small else agreement.Update(fit_to_data(self.best, train), train)
        )
        loss, gradient = update.rounding_gaps(self.devices[:1], precision)
        findings = _within(gradient, ROUNDED_GRADIENT_GAP) | {"precision": precision}
        return findings | {"passed": findings["passed"] and loss <= ROUNDED_LOSS_GAP}

    def learning(self) -> Findings:
        first, *_, last = lines = self._unbroken.metrics()
        skipped = sum(line["skipped"] for line in lines)
        return {
            "passed": not skipped and last["loss"] < 0.9 * first["loss"],
            "first_loss": first["loss"],
            "skipped": skipped,
            **{k: last[k] for k in ("loss", "val_map50", "images_per_second", "data_wait")},
            "precision": self._unbroken.info.precision,
        }

    def resuming(self) -> Findings:
        unbroken = self._unbroken
        broken = Run.open(shutil.copytree(unbroken.path, self.work / "broken"))
        shutil.rmtree(broken.checkpoints("latest").folder / str(unbroken.config.train.steps))
        start = broken.checkpoint("latest").arrays["unaveraged"]
        train_on(unbroken.config, self.data, broken.path)
        found, wanted = (
            jax.tree.map(lambda a, b: a - b, run.checkpoint("latest").arrays["unaveraged"], start)
            for run in (broken, unbroken)
        )
        return _within(agreement.gap(found, wanted), RESUME_GAP)

    def speed(self) -> Findings:
        """As the paper's runs go: on one device, and in float32."""
        config = load_config("paper/bayesian_softmax").updated(
            _RANDOM_WEIGHTS, _SMALL_NETWORK if self.small else {"input.crop": (800, 800)}
        )
        repeats, ours = 2 if self.small else 20, dict[str, float]()
        findings: Findings = {"passed": True}
        for task, measure, precision in (
            ("training", speed.training_seconds, config.train.precision),
            ("inference", speed.inference_seconds, "float32"),
        ):
            ours[task] = measure(config, precision, repeats)
            findings[task] = {"precision": precision, "seconds_an_image": ours[task]}
            try:
                other = speed.torchvision_seconds(
                    self.torch_python, task, config, precision, repeats
                )
                findings[task]["torchvision"] = other
            except OSError as error:
                findings[task] |= {"torchvision": None, "why_not": str(error)}
        return findings | {"paper_run_hours": None if self.small else speed.paper_hours(**ours)}

    @functools.cached_property
    def _update(self) -> agreement.Update:
        train = self.data.part("train")
        return agreement.Update(fit_to_data(self.small_best, train), train)

    @functools.cached_property
    def _unbroken(self) -> Run:
        steps = 40 if self.small else 200
        schedule = {
            "steps": steps,
            "log_every": steps // 4,
            "checkpoint_every": steps - REPEATED_STEPS,
            "validate_every": steps,
        }
        return train_on(self.best.updated({"train": schedule}), self.data, self.work / "unbroken")


def check_gpu(out: Path, small: bool, torch_python: str) -> dict[str, Any]:
    """The file is written after each check, so a job that is cut short leaves what it has."""
    if out.exists() and not (out.is_file() and KIND.encode() in out.read_bytes()[:200]):
        raise InputError(f"{out} exists, and is no result of this command. Name another file.")
    checks: dict[str, Findings] = {}
    result = {
        "format": FORMAT,
        "kind": KIND,
        "verdict": "unfinished",
        "size": "small" if small else "full",
        "devices": [device.device_kind for device in jax.local_devices()],
        "cores": cores(),
        "versions": {name: version(name) for name in ("jax", "flax", "optax", "orbax-checkpoint")},
        "checks": checks,
    }
    write_json(out, result)
    if jax.default_backend() == "cpu" and not small:
        checks["JAX finds a GPU"] = {"passed": False, "error": f"{NO_GPU} Then add --small."}
    else:
        with tempfile.TemporaryDirectory() as folder:
            write_slides(slides := Path(folder, "slides"), 16 if small else 100)
            with open_data(slides, DataOptions(), Problems(), split=True) as data:
                for name, check in (
                    Checks(data, Path(folder), small, torch_python).in_order().items()
                ):
                    log.info(f"Checking: {name}")
                    checks[name] = _outcome(check)
                    write_json(out, result)
    result["verdict"] = "pass" if all(found["passed"] for found in checks.values()) else "fail"
    write_json(out, result)
    return result


def _outcome(check: Callable[[], Findings]) -> Findings:
    start = time.monotonic()
    try:
        findings = check()
    except Exception as error:  # Whatever a driver or a compiler raises is a finding.
        findings = {"passed": False, "error": f"{type(error).__name__}: {error}"[:2000]}
    return findings | {"seconds": round(time.monotonic() - start, 1)}


def _within(gap: float, limit: float) -> Findings:
    return {"passed": gap <= limit, "gap": gap if math.isfinite(gap) else None, "limit": limit}
