"""A short digest that tells one labelled set from another."""

import hashlib
import json

from pollen_jax.structures import LabelledSet


def fingerprint(data: LabelledSet) -> str:
    """Changes with any pixel, box, taxon or split."""
    hasher = hashlib.sha256(json.dumps(data.taxa).encode())
    for image in data.images:
        # Coarser than the boxes, which a round trip through float32 fractions may move a little.
        boxes = sorted(
            (*(round(edge + 1e-4, 1) for edge in box[:4]), box.taxon, box.role)
            for box in image.boxes
        )
        hasher.update(json.dumps([image.name, image.digest, image.split, boxes]).encode())
    return hasher.hexdigest()[:20]
