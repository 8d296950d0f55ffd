"""Running commands, and writing small labelled sets."""

import contextlib
import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from pollen_jax import cli
from pollen_jax.data.images.drawn import draw_slide
from pollen_jax.data.opening import open_data
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.ops.boxes import iou
from pollen_jax.structures import Box, LabelledImage, corners

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}

# The smallest network that still has every part.
TINY = (
    *("model.backbone=resnet10", "model.backbone_width=4", "model.weights=null", "model.width=8"),
    *("model.frozen_stages=0", "input.grain_pixels=null", "input.scale=0.25", "input.crop=[64,64]"),
    *(
        "train.batch_size=4",
        "train.log_every=2",
        "train.checkpoint_every=3",
        "train.precision=float32",
    ),
    *("train.validate_every=6", "train.steps=12", "detect.views=1", "detect.max_detections=20"),
    *("namer.pixels=32", "namer.views=1"),
)


class Output(NamedTuple):
    out: str
    err: str

    def json(self):
        return json.loads(self.out)


def pollen_jax(*arguments, status=0):
    """Run a command in this process."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        assert cli.run(list(map(str, arguments))) == status, err.getvalue()
    return Output(out.getvalue(), err.getvalue())


def refusal(*arguments):
    return pollen_jax(*arguments, status=2).err


def start(*arguments, devices=None, prelude=""):
    """Run a command in a process of its own, after the code `prelude`.

    With `devices`, it runs on that many devices of the CPU, even where there is a GPU.
    """
    environment = dict(os.environ)
    if devices:
        flags = f"{os.getenv('XLA_FLAGS', '')} --xla_force_host_platform_device_count={devices}"
        environment |= {"XLA_FLAGS": flags, "JAX_PLATFORMS": "cpu"}
    program = f"{prelude}\nfrom pollen_jax.__main__ import main; main()"
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.Popen(command, env=environment, cwd=ROOT, **PIPES)


def launched(script, *arguments, **environment):
    """Start one of the scripts in launch/."""
    environment = os.environ | {"POLLEN_PYTHON": sys.executable} | environment
    command = [ROOT / "launch" / script, *map(str, arguments)]
    return subprocess.Popen(command, env=environment, **PIPES)


def finish(process, status=0, seconds=400):
    output = Output(*process.communicate(timeout=seconds))
    assert process.returncode == status, output.err
    return output


def expectations(folder):
    """What the reference files in this folder must read as, by their names."""
    file = SHARED / folder / "expected.json"
    return json.loads(file.read_text("utf-8")) if file.exists() else {"absent": {}}


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def noise(seed, size=(160, 120)):
    """Coarse, so that it survives JPEG, and unlike any other seed's."""
    coarse = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def write_files(folder, files):
    """Text, bytes or JSON by relative path; None stands for a picture."""
    for seed, (name, content) in enumerate(files.items()):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            noise(seed).save(path)
        elif isinstance(content, bytes):
            path.write_bytes(content)
        else:
            path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return folder


def write_pictures(folder, taxon, count, seed=0, margin=0):
    """Drawn grains of one taxon, each cut out on its own."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng([seed, *taxon.encode()])
    for number in range(count):
        pixels, (box,) = draw_slide(rng, 1, taxa=[taxon])
        x1, y1, x2, y2 = np.add(box[:4], (0, 0, 2 * margin, 2 * margin))
        padded = np.pad(pixels, ((margin, margin), (margin, margin), (0, 0)), "edge")
        Image.fromarray(padded[y1:y2, x1:x2]).save(folder / f"{number}.png")


def found_in(folder, image=None):
    """The boxes in a folder of predictions."""
    rows = [row for row in rows_of(folder / "detections.csv") if image in (None, row["image"])]
    return np.reshape([[float(r[k]) for k in ("x1", "y1", "x2", "y2")] for r in rows], (-1, 4))


def f1(found, boxes):
    """At IoU 0.5, for boxes that do not overlap one another."""
    right = (iou(found[:, None], corners(boxes)) >= 0.5).any(axis=0).sum()
    return 2 * right / (len(found) + len(boxes))


def read(path, split=False, **options):
    problems = Problems()
    with open_data(path, DataOptions(**options), problems, split=split) as data:
        return data, problems


def boxes_of(path, **options):
    data, problems = read(path, **options)
    assert not problems.errors
    return sorted((image.name, *box[:5]) for image in data.images for box in image.boxes)


def labelled(*boxes):
    return LabelledImage("a.jpg", None, tuple(Box(*box) for box in boxes), size=(1000, 1000))


def random_boxes(rng, count, side=300.0):
    corner = rng.uniform(0, side, (count, 2))
    return np.hstack([corner, corner + rng.uniform(8, 110, (count, 2))])
