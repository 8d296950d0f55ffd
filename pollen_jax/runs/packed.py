"""A run's finder in one small file, which holds only what training changed.

Each kernel is stored as its difference from the pretrained one, in 8 bits with a step for each
output channel. So the file can ship with the package, while the backbone is downloaded.
"""

import json
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from pollen_jax.config import Config
from pollen_jax.errors import InputError
from pollen_jax.files import replacing
from pollen_jax.models.layers import Weights
from pollen_jax.runs.downloads import IMAGENET, published_file
from pollen_jax.runs.folder import Run
from pollen_jax.runs.pretrained import pretrained_backbone
from pollen_jax.runs.records import RunInfo

_STEP = ":step"  # ends the path of a kernel's steps


class Unpacked(NamedTuple):
    config: Config
    info: RunInfo
    weights: Weights


def pack(run: Run, file: Path) -> None:
    weights = run.checkpoint().arrays["weights"]
    base = pretrained_backbone(run.config.model, weights)
    tensors = {}
    for path, weight in weights.items():
        change = np.asarray(weight - base.get(path, 0), np.float32)
        if path in base and np.allclose(change, 0, atol=1e-5 * np.abs(base[path]).max()):
            continue  # It was frozen.
        if change.ndim > 1:
            steps = np.abs(change).reshape(-1, change.shape[-1]).max(axis=0).clip(min=1e-12) / 127
            tensors[path + _STEP], change = steps, np.round(change / steps).astype(np.int8)
        tensors[path] = np.ascontiguousarray(change)
    facts = {
        "config": run.config.flat(),
        "info": run.info.model_dump(mode="json", exclude={"appearance", "best"}),
        "backbone": {path: weight.shape for path, weight in base.items()},
        "checksum": _checksum(base),
    }
    with replacing(file) as draft:
        draft.write_bytes(safetensors.numpy.save(tensors, {"facts": json.dumps(facts)}))


def packed_config(file: Path) -> Config:
    """Unlike `unpack`, it downloads nothing."""
    return Config().updated(_facts_in(file)["config"])


def _facts_in(file: Path) -> dict[str, Any]:
    with safetensors.safe_open(file, "numpy") as opened:
        return json.loads(opened.metadata()["facts"])


def unpack(file: Path) -> Unpacked:
    facts, config, tensors = _facts_in(file), packed_config(file), safetensors.numpy.load_file(file)
    backbone = published_file(IMAGENET[config.model.backbone])
    weights = pretrained_backbone(
        config.model.model_copy(update={"weights": str(backbone)}),
        {path: np.empty(shape) for path, shape in facts["backbone"].items()},
    )
    if _checksum(weights) != facts["checksum"]:
        raise InputError(
            f"{backbone} is not the backbone that {file.name} was trained from. Remove it, so "
            "that it is downloaded again. If that does not help, upgrade pollen-jax."
        )
    for path in (path for path in tensors if not path.endswith(_STEP)):
        change = tensors[path] * tensors.get(path + _STEP, np.float32(1))
        weights[path] = weights.get(path, 0) + change
    return Unpacked(config, RunInfo.model_validate(facts["info"]), weights)


def _checksum(backbone: Weights) -> int:
    """Of the kernels alone. The other weights are computed, so their last bit may vary."""
    kernels = sorted(path for path in backbone if path.endswith("kernel"))
    return zlib.crc32(b"".join(np.asarray(backbone[path]).tobytes() for path in kernels))
