"""Finding near-duplicates: one field of view refocused, shifted a little or recompressed.

Coarse signatures propose a few neighbours for each image, and so does the pattern of its grains. A
pair is then aligned, and must show the same thing at its labelled grains, so a shared background
alone joins nothing.
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from pollen_jax.data.splits.grain_patterns import same_patterns
from pollen_jax.structures import Floats, LabelledImage, Pixels, corners

SIDE = 96  # of a thumbnail
SIGNATURE_SIDE = 24
MAX_SHIFT = 5  # thumbnail pixels: a twentieth of the image
RIM = 3  # thumbnail pixels that are left out, since a shift may have filled them with anything
NEIGHBOURS = 6
MIN_SIGNATURE_LIKENESS = 0.5
MIN_LIKENESS = 0.8
MIN_LIKENESS_OF_FEW = 0.965  # one or two grains look like many others of their taxon
MIN_AGREEING_SHARE = 2 / 3  # of the grains; the others may have moved out of focus


def thumbnail(pixels: Pixels) -> Pixels:
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    return np.asarray(cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA))


def near_duplicate_pairs(images: Sequence[LabelledImage]) -> list[tuple[int, int]]:
    """Indices into checked `images`: enough pairs to connect each group of near-duplicates."""
    first_with: dict[str, int] = {}
    copies = [
        (first_with.setdefault(image.digest, i), i)
        for i, image in enumerate(images)
        if image.digest
    ]
    distinct = [i for i in first_with.values() if images[i].thumbnail is not None]
    candidates = {
        (distinct[min(pair)], distinct[max(pair)])
        for pair in _neighbours([images[i] for i in distinct])
    }
    pairs = [(a, b) for a, b in sorted(candidates) if _are_near_duplicates(images[a], images[b])]
    for first, second, shift in same_patterns([images[i] for i in distinct]):
        a, b = distinct[first], distinct[second]
        if _agree_at_grains(images[a], images[b], (shift * SIDE).round().astype(int)):
            pairs.append((a, b))
    return [(a, b) for a, b in copies if a != b] + pairs


def _neighbours(images: Sequence[LabelledImage]) -> Iterator[tuple[int, int]]:
    if len(images) < 2:
        return
    signatures = np.stack([_signature(image) for image in images])
    if len(images) >= 10:  # dust and shading that most images share say nothing
        signatures -= np.median(signatures[:: 1 + len(images) // 1000], axis=0)
    signatures /= np.linalg.norm(signatures, axis=1, keepdims=True).clip(min=1e-6)
    # The one step that is quadratic, but as a matrix product it takes seconds for 24,000 images.
    for start in range(0, len(images), 256):
        for index, likeness in enumerate(signatures[start : start + 256] @ signatures.T, start):
            likeness[index] = 0
            near = np.flatnonzero(likeness > MIN_SIGNATURE_LIKENESS)
            for other in near[np.argsort(-likeness[near])[:NEIGHBOURS]]:
                yield index, int(other)


def _signature(image: LabelledImage) -> Floats:
    shape = (SIGNATURE_SIDE, SIGNATURE_SIDE)
    small = cv2.resize(_detail(image, blur=2.5), shape, interpolation=cv2.INTER_AREA)
    return np.asarray(small, np.float32).ravel()


def _detail(image: LabelledImage, blur: float = 1.5) -> Floats:
    """Without what focus changes (the finest detail) and what lighting does (the coarsest)."""
    grey = np.pad(np.asarray(image.thumbnail, np.float32)[RIM:-RIM, RIM:-RIM], RIM, "edge")
    return np.asarray(cv2.GaussianBlur(grey, (0, 0), blur) - cv2.blur(grey, (25, 25)))


def _are_near_duplicates(first: LabelledImage, second: LabelledImage) -> bool:
    few = max(len(first.boxes), len(second.boxes)) < 3
    taxa = [{box.taxon for box in image.boxes} for image in (first, second)]
    if few and all(taxa) and taxa[0].isdisjoint(taxa[1]):
        return False
    a, b = _detail(first), _detail(second)
    inner = slice(MAX_SHIFT, -MAX_SHIFT)
    _, best, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(b, a[inner, inner], cv2.TM_CCOEFF_NORMED))
    if not first.boxes and not second.boxes:  # only their debris can tell
        return best > MIN_LIKENESS
    if best < (MIN_LIKENESS_OF_FEW if few else MIN_LIKENESS):
        return False

    return _agree_at_grains(first, second, np.array([x, y]) - MAX_SHIFT)


def _agree_at_grains(first: LabelledImage, second: LabelledImage, shift: np.ndarray) -> bool:
    """What is at p in the first thumbnail is at p + `shift` [2] in the second."""
    a, b = _detail(first), _detail(second)
    patches = np.vstack([_patches(first), _patches(second) - np.tile(shift, 2)])
    low, high = np.maximum(0, -shift), np.minimum(SIDE, SIDE - shift)
    dx, dy = shift
    likeness = [
        _likeness(a[y1:y2, x1:x2], b[y1 + dy : y2 + dy, x1 + dx : x2 + dx])
        for x1, y1, x2, y2 in patches.clip(np.tile(low, 2), np.tile(high, 2))
        if min(x2 - x1, y2 - y1) > 2
    ]
    agreeing = np.greater(likeness, MIN_LIKENESS)
    return bool(len(agreeing) and agreeing.mean() >= MIN_AGREEING_SHARE)


def _patches(image: LabelledImage) -> np.ndarray:
    """Each box in thumbnail pixels, with a margin that takes in the grain's outline."""
    boxes = corners(image.boxes) * SIDE / np.tile(image.size, 2)
    return (boxes + np.array([-3, -3, 3, 3])).round().astype(int)


def _likeness(a: Floats, b: Floats) -> float:
    """Correlation, which is only believed if neither patch is nearly blank beside the other."""
    a, b = a - a.mean(), b - b.mean()
    weak, strong = sorted((float(np.linalg.norm(a)), float(np.linalg.norm(b))))
    return float((a * b).sum()) / (weak * strong) if weak > max(strong / 3, 1.0) else 0.0
