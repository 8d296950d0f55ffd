"""The second part of a detector, which names the finder's boxes. `base` says what a namer does.

A new kind is a file in this folder, and a line in `NAMERS`. `namer.kind` then chooses it.
"""

import pkgutil

from pollen_jax.config import Config
from pollen_jax.detection.namers.base import Namer
from pollen_jax.errors import InputError, did_you_mean

NAMERS = {
    "head": "head:HeadNamer",
    "crop": "crop:CropNamer",
    "frozen": "frozen:FrozenNamer",
}


def namer_class(config: Config) -> type[Namer]:
    if (kind := config.namer_kind) not in NAMERS:
        raise InputError(f"namer.kind: unknown '{kind}'. {did_you_mean(kind, NAMERS)}")
    return pkgutil.resolve_name(f"{__name__}.{NAMERS[kind]}")
