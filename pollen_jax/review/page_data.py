"""What the review page is given, on disk and in the app alike."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pollen_jax.review.outcome import Outcome
from pollen_jax.review.subject import Subject
from pollen_jax.structures import INDETERMINATE


class ShownSample(NamedTuple):
    name: str
    images: Sequence[str]
    warnings: Sequence[str] = ()  # those that no decision can change
    least: Mapping[str, int] = {}  # by role, the grains under which the page warns


class Setting(NamedTuple):
    """All that stands around the grains."""

    title: str
    command: str  # that takes the decisions
    roles: Mapping[str, str]  # of every taxon
    samples: Sequence[ShownSample] = ()
    has_classes: bool = False  # as honey has
    facts: Sequence[tuple[str, str]] = ()
    warnings: Sequence[str] = ()  # those that touch every count
    taxon_warnings: Sequence[tuple[str, str]] = ()
    tables: Sequence[tuple[str, Sequence[Sequence[str]]]] = ()  # a title, and rows under a header
    likeness: np.ndarray | None = None  # int8 [items, D]


def page_data(subject: Subject, outcome: Outcome, setting: Setting) -> dict[str, Any]:
    numbers = {image.name: number for number, image in enumerate(subject.images)}
    owners = {name: n for n, sample in enumerate(setting.samples) for name in sample.images}
    identity = " ".join(f"{image.name} {image.digest}" for image in subject.images)
    likeness = b"" if setting.likeness is None else setting.likeness.tobytes()
    return setting._asdict() | {
        "count": subject.count,
        # The browser keeps the decisions of every count of these images under one name.
        "shelf": hashlib.sha256(identity.encode()).hexdigest()[:16],
        "is_audit": subject.is_audit,
        "roles": list(({INDETERMINATE: "sum"} | dict(setting.roles)).items()),
        "samples": [
            s._asdict() | {"images": None, "least": dict(s.least)} for s in setting.samples
        ],
        "likeness": base64.b64encode(likeness).decode(),
        "images": [
            {
                "name": image.name,
                "digest": image.digest,
                "size": image.size,
                "region": image.region,
                "parts": subject.parts_of(image),
                "planes": image.planes,
                "warning": " ".join(image.warnings),
                "microns": image.microns_per_pixel,
                "sample": owners.get(image.name),
            }
            for image in subject.images
        ],
        "items": [(numbers[item.image], *item[1:]) for item in subject.items],
        "decisions": [d.model_dump(exclude_defaults=True) for d in outcome.decisions],
        "carried": [
            (id_, numbers[image], about) for id_, (image, about) in outcome.carried.items()
        ],
    }
