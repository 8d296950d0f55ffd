"""What the review page is given, on disk and in the app alike."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pollen_jax.counting.coverage import rings_of
from pollen_jax.review.decision_files import earlier_digest
from pollen_jax.review.outcome import Outcome
from pollen_jax.review.review_set import ReviewSet
from pollen_jax.structures import INDETERMINATE


class PageSample(NamedTuple):
    name: str
    images: Sequence[str]
    warnings: Sequence[str] = ()  # those that no decision can change
    least: Mapping[str, int] = {}  # by role, the grains under which the page warns


class PageContext(NamedTuple):
    """What the page shows beside the grains: its title, samples, warnings and tables."""

    title: str
    command: str  # that the user runs to apply a saved file of decisions
    roles: Mapping[str, str]  # of every taxon
    samples: Sequence[PageSample] = ()
    facts: Sequence[tuple[str, str]] = ()
    warnings: Sequence[str] = ()  # those that touch every count
    taxon_warnings: Sequence[tuple[str, str]] = ()
    tables: Sequence[tuple[str, Sequence[Sequence[str]]]] = ()  # a title, and rows under a header
    likeness: np.ndarray | None = None  # int8 [items, D]
    other_taxa: Sequence[str] = ()  # to choose from, though the count has none of them
    guidance: Mapping[str, Any] | None = None  # An audit has none.


def page_data(review_set: ReviewSet, outcome: Outcome, context: PageContext) -> dict[str, Any]:
    numbers = {image.name: number for number, image in enumerate(review_set.images)}
    sample_numbers = {name: n for n, sample in enumerate(context.samples) for name in sample.images}
    names_and_digests = " ".join(f"{image.name} {image.digest}" for image in review_set.images)
    likeness = b"" if context.likeness is None else context.likeness.tobytes()
    return context._asdict() | {
        "digest": review_set.digest,
        "earlier_digest": earlier_digest(review_set),
        # The browser keeps the decisions of every count of these images under one name.
        "storage_key": hashlib.sha256(names_and_digests.encode()).hexdigest()[:16],
        "is_audit": review_set.is_audit,
        "roles": list(({INDETERMINATE: "sum"} | dict(context.roles)).items()),
        "samples": [
            s._asdict() | {"images": None, "least": dict(s.least)} for s in context.samples
        ],
        "likeness": base64.b64encode(likeness).decode(),
        "images": [
            {
                "name": image.name,
                "digest": image.digest,
                "size": image.size,
                "region": image.region,
                "parts": review_set.parts_of(image),
                "ceded": [ring.tolist() for ring in rings_of(image.ceded)],
                "planes": image.planes,
                "warning": " ".join(image.warnings),
                "microns": image.microns_per_pixel,
                "sample": sample_numbers.get(image.name),
            }
            for image in review_set.images
        ],
        "items": [(numbers[item.image], *item[1:]) for item in review_set.items],
        "decisions": [
            d.as_json() | ({"seen": False} if d.id in outcome.unseen else {})
            for d in outcome.decisions
        ],
        "carried": [
            (id_, numbers[image], about) for id_, (image, about) in outcome.carried.items()
        ],
    }
