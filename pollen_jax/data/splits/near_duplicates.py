"""Finding near-duplicates: one field of view refocused, shifted, flipped, turned or recompressed.

Coarse signatures propose a few neighbours for each image, and so does the pattern of its grains,
each with a map from one image to the other. A pair must then show the same thing at its labelled
grains, so a shared background alone joins nothing.

A map here is affine, [3, 3], on places that are given as fractions of their image's sides.
"""

import bisect
import itertools
import re
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from pollen_jax.data.splits.grain_patterns import same_patterns
from pollen_jax.ops.boxes import centres, sizes
from pollen_jax.structures import Floats, LabelledImage, Pixels, corners

SIDE = 96  # of a thumbnail
SIGNATURE_SIDE = 24
RINGS, ANGLES, HARMONICS = 16, 120, 12  # of the disc in an image's middle, unrolled
DISC = 0.44  # its radius, as a share of the shorter side
MAX_SHIFT = 8  # thumbnail pixels: a twelfth of the image
MAX_ZOOM = 1.35
RIM = 3  # thumbnail pixels that are left out, since a shift may have filled them with anything
NEIGHBOURS = 6
MIN_SIGNATURE_LIKENESS = 0.4
MIN_LIKENESS = 0.8
MIN_LIKENESS_TO_REFINE, MIN_REFINED_LIKENESS = 0.55, 0.9
MIN_LIKENESS_OF_FEW = 0.965  # one or two grains look like many others of their taxon
MIN_LIKENESS_OF_RELABELLED = 0.997  # and with other taxa, only the very picture is a copy
MIN_LIKENESS_OF_NAMESAKES = 0.75
FEW = 3
TILTS = (0, -10, 10, -20, 20)  # degrees
MOST_COPIES = 50  # More images of one name were called something like image.jpg.
MIN_AGREEING_SHARE = 2 / 3  # of the grains; the others may have moved out of focus

FLIPS = [  # and quarter turns
    np.diag([x, y]) @ np.roll(np.eye(2, dtype=int), swap, axis=0)
    for swap, x, y in itertools.product((0, 1), (1, -1), (1, -1))
]
_TO_PIXELS = np.array([[SIDE, 0, -0.5], [0, SIDE, -0.5], [0, 0, 1]])

Proposal = tuple[int, int, Floats]  # the indices of two images, and the map between them


def thumbnail(pixels: Pixels) -> Pixels:
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    return np.asarray(cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA))


def near_duplicate_pairs(
    images: Sequence[LabelledImage], leading: int | None = None
) -> list[tuple[int, int]]:
    """Indices into checked `images`: enough pairs to connect each group of near-duplicates.

    With `leading`, only pairs with one of that many first images are looked for.
    """
    first_with: dict[str, int] = {}
    copies = [(first_with.setdefault(i.digest, n), n) for n, i in enumerate(images) if i.digest]
    pairs = [(a, b) for a, b in copies if a != b]
    indices = [n for n in first_with.values() if images[n].thumbnail is not None]
    if len(distinct := [images[n] for n in indices]) < 2:
        return pairs
    leading = len(indices) if leading is None else bisect.bisect_left(indices, leading)
    joined = DisjointSet(range(len(images)))
    for propose, is_true in (
        (_flipped_alike, _agree_as_wholes),
        (_in_one_pattern, _agree_at_grains),
        (_turned_alike, _agree_at_grains),
        (_named_alike, _agree_roughly),
    ):
        for a, b, matrix in propose(distinct, leading):
            pair = indices[a], indices[b]
            if not joined.connected(*pair) and is_true(distinct[a], distinct[b], matrix):
                joined.merge(*pair)
                pairs.append(pair)
    return pairs


def _named_alike(images: Sequence[LabelledImage], leading: int) -> Iterator[Proposal]:
    """Roboflow's copies share their name up to `.rf.`. Each flip and a few tilts are proposed."""
    namesakes: dict[str, list[int]] = {}
    for index, image in enumerate(images):
        if copy := re.fullmatch(r"(?:.*/)?(.+)\.rf\.\w+\.\w+", image.name):
            namesakes.setdefault(copy[1], []).append(index)
    for group in (group for group in namesakes.values() if len(group) <= MOST_COPIES):
        pairs = [(a, b) for a, b in itertools.combinations(group, 2) if a < leading]
        for tilt, (a, b), flip in itertools.product(TILTS, pairs, FLIPS):
            yield a, b, _about_middle(flip @ _turn(np.radians(tilt)))


def _turn(angle: float) -> Floats:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def _flipped_alike(images: Sequence[LabelledImage], leading: int) -> Iterator[Proposal]:
    shape = (SIGNATURE_SIDE, SIGNATURE_SIDE)
    small = [cv2.resize(_detail(i, blur=3), shape, interpolation=cv2.INTER_AREA) for i in images]
    signatures = _distinctive(np.stack(small))
    views = [
        (signatures.swapaxes(1, 2) if flip[0, 1] else signatures)[:leading, ::y, ::x]
        for flip in FLIPS
        for x, y in [flip.sum(axis=1)]
    ]
    return ((a, b, _about_middle(FLIPS[view])) for a, b, view in _nearest(views, signatures))


def _turned_alike(images: Sequence[LabelledImage], leading: int) -> Iterator[Proposal]:
    """About the middle by any angle, which does not change the strength of a ring's harmonics."""
    spectra = np.stack([np.fft.rfft(_unrolled(image)).astype(np.complex64) for image in images])
    signatures = _distinctive(abs(spectra[..., 1:HARMONICS]))
    for a, b, _ in _nearest([signatures[:leading]], signatures):
        products = [(spectra[b] * each).sum(axis=0) for each in (spectra[a].conj(), spectra[a])]
        likeness = np.fft.irfft(products)  # [mirrored or not, angle]
        if likeness.max() > _least_likeness(images[a], images[b]):
            is_mirrored, steps = divmod(int(likeness.argmax()), ANGLES)
            turn = _turn(2 * np.pi * steps / ANGLES) @ np.diag([1, -1 if is_mirrored else 1])
            yield a, b, _about_middle(np.diag(_radii(images[b])) @ turn / _radii(images[a]))


def _in_one_pattern(images: Sequence[LabelledImage], leading: int) -> Iterator[Proposal]:
    for a, b, in_pixels in same_patterns(images, leading):
        matrix = np.vstack([in_pixels, [0, 0, 1]]) * (*images[a].size, 1)
        yield a, b, matrix / np.array([*images[b].size, 1])[:, None]


def _distinctive(signatures: Floats) -> Floats:
    """[N, h, w], each of unit length. Dust and shading that most images share say nothing."""
    if len(signatures) >= 10:
        signatures = signatures - np.median(signatures[:: 1 + len(signatures) // 1000], axis=0)
    return signatures / np.linalg.norm(signatures, axis=(1, 2), keepdims=True).clip(min=1e-6)


def _nearest(views: Sequence[Floats], signatures: Floats) -> Iterator[tuple[int, int, int]]:
    """For each image, a few later ones, and which of its `views` is most like each.

    The one step that is quadratic, but it is a matrix product.
    """
    for start in range(0, len(views[0]), 128):
        block = np.stack([view[start : start + 128] for view in views], axis=1)
        products = np.tensordot(block, signatures[start:], ((2, 3), (1, 2)))
        for row, likeness in enumerate(products.max(axis=1)):
            likeness[: row + 1] = 0
            near = np.flatnonzero(likeness > MIN_SIGNATURE_LIKENESS)
            if len(near) > NEIGHBOURS:
                near = near[np.argpartition(-likeness[near], NEIGHBOURS)[:NEIGHBOURS]]
            for other in near.tolist():
                yield start + row, start + other, int(products[row, :, other].argmax())


def _about_middle(linear: Floats) -> Floats:
    return np.vstack([np.column_stack([linear, 0.5 - 0.5 * linear.sum(axis=1)]), [0, 0, 1]])


def _radii(image: LabelledImage) -> Floats:
    """[2] Of the disc, as fractions of the width and the height."""
    return DISC * min(image.size) / np.array(image.size)


def _unrolled(image: LabelledImage) -> Floats:
    """[RINGS, ANGLES], of unit length. Without each ring's mean, which round grains all share."""
    angles, rings = np.linspace(0, 2 * np.pi, ANGLES, False), np.linspace(0.1, 1, RINGS)[:, None]
    x, y = (
        (SIDE * (0.5 + radius * rings * wave(angles)) - 0.5).astype(np.float32)
        for radius, wave in zip(_radii(image), (np.cos, np.sin), strict=True)
    )
    unrolled = cv2.remap(_detail(image, coarse=11), x, y, cv2.INTER_LINEAR)
    unrolled = (unrolled - unrolled.mean(axis=1, keepdims=True)) * np.sqrt(rings)
    return unrolled / (np.linalg.norm(unrolled) + 1e-6)


def _detail(image: LabelledImage, blur: float = 1.5, coarse: int = 25) -> Floats:
    """Without what focus changes (the finest detail) and what lighting does (the coarsest)."""
    inner = np.asarray(image.thumbnail, np.float32)[RIM:-RIM, RIM:-RIM]
    grey = cv2.copyMakeBorder(inner, RIM, RIM, RIM, RIM, cv2.BORDER_REPLICATE)
    return np.asarray(cv2.GaussianBlur(grey, (0, 0), blur) - cv2.blur(grey, (coarse, coarse)))


def _warp(matrix: Floats) -> Floats:
    """[2, 3] The same map on thumbnails' pixels."""
    return (_TO_PIXELS @ matrix @ np.linalg.inv(_TO_PIXELS))[:2].astype(np.float32)


def _as_seen(detail: Floats, matrix: Floats, beyond: float = np.nan) -> Floats:
    """In the frame of the image that `matrix` maps from."""
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    seen = cv2.warpAffine(detail, _warp(matrix), (SIDE, SIDE), flags=flags, borderValue=(beyond,))
    return np.asarray(seen, np.float32)


def _differ_in_taxa(first: LabelledImage, second: LabelledImage) -> bool:
    taxa = [{box.taxon for box in image.boxes} for image in (first, second)]
    return all(taxa) and taxa[0].isdisjoint(taxa[1])


def _least_likeness(first: LabelledImage, second: LabelledImage) -> float:
    if not 0 < max(len(first.boxes), len(second.boxes)) < FEW:
        return MIN_LIKENESS
    return MIN_LIKENESS_OF_RELABELLED if _differ_in_taxa(first, second) else MIN_LIKENESS_OF_FEW


def _shifted(a: Floats, b: Floats, matrix: Floats) -> tuple[float, Floats]:
    """How well two details correlate after `matrix` and the best small shift, and that map."""
    inner = np.s_[MAX_SHIFT:-MAX_SHIFT]
    shifts = cv2.matchTemplate(_as_seen(b, matrix, 0), a[inner, inner], cv2.TM_CCOEFF_NORMED)
    _, likeness, _, (x, y) = cv2.minMaxLoc(shifts)
    shift = [[1, 0, (x - MAX_SHIFT) / SIDE], [0, 1, (y - MAX_SHIFT) / SIDE], [0, 0, 1]]
    return likeness, matrix @ np.array(shift)


def _agree_roughly(first: LabelledImage, second: LabelledImage, matrix: Floats) -> bool:
    """For namesakes. Different fields may be those too, as a camera's numbers start again."""
    if _differ_in_taxa(first, second):
        return False
    a, b = _detail(first), _detail(second)
    likeness, matrix = _shifted(a, b, matrix)
    if likeness < MIN_SIGNATURE_LIKENESS:
        return False
    likeness, matrix = max((likeness, matrix), _refined(a, b, matrix), key=lambda pair: pair[0])
    return likeness > MIN_LIKENESS or (
        likeness > MIN_LIKENESS_OF_NAMESAKES and _agree_at_grains(first, second, matrix)
    )


def _agree_as_wholes(first: LabelledImage, second: LabelledImage, matrix: Floats) -> bool:
    """After `matrix`, and a small shift or crop on top of it."""
    a, b, least = _detail(first), _detail(second), _least_likeness(first, second)
    likeness, matrix = _shifted(a, b, matrix)
    if not first.boxes and not second.boxes:  # Only their debris can tell.
        return likeness > least
    if likeness > least and _agree_at_grains(first, second, matrix):
        return True
    # A single grain could be stretched onto any other.
    if likeness < MIN_LIKENESS_TO_REFINE or len(first.boxes) + len(second.boxes) <= 2:
        return False
    likeness, matrix = _refined(a, b, matrix)
    return likeness > max(least, MIN_REFINED_LIKENESS) and _agree_at_grains(first, second, matrix)


def _refined(a: Floats, b: Floats, matrix: Floats) -> tuple[float, Floats]:
    """The nearby map under which two details correlate best, and that correlation."""
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 25, 2e-3)
    try:
        likeness, warp = cv2.findTransformECC(a, b, _warp(matrix), cv2.MOTION_AFFINE, stop)
    except cv2.error:  # It has not converged.
        return 0, matrix
    most, least = np.linalg.svd(warp[:, :2], compute_uv=False)
    if max(most, 1 / least, most / least) > MAX_ZOOM:
        return 0, matrix
    return likeness, np.linalg.inv(_TO_PIXELS) @ np.vstack([warp, [0, 0, 1]]) @ _TO_PIXELS


def _agree_at_grains(first: LabelledImage, second: LabelledImage, matrix: Floats) -> bool:
    a, b = _detail(first), _as_seen(_detail(second), matrix)
    patches = np.vstack([_patches(first, np.eye(3)), _patches(second, np.linalg.pinv(matrix))])
    pairs = [(a[y1:y2, x1:x2], b[y1:y2, x1:x2]) for x1, y1, x2, y2 in patches.clip(0, SIDE)]
    shared = [
        (own[seen], other[seen]) for own, other in pairs if (seen := ~np.isnan(other)).sum() > 8
    ]
    agreeing = [_likeness(*pair) > MIN_LIKENESS for pair in shared]
    return bool(agreeing and np.mean(agreeing) >= MIN_AGREEING_SHARE)


def _patches(image: LabelledImage, matrix: Floats) -> np.ndarray:
    """Each box in thumbnail pixels after `matrix`, with a margin that takes in its outline."""
    boxes, linear = corners(image.boxes) / np.tile(image.size, 2), matrix[:2, :2]
    middles = SIDE * (centres(boxes) @ linear.T + matrix[:2, 2])
    halves = SIDE * np.sqrt(sizes(boxes) ** 2 @ linear.T**2) / 2 + 3
    return np.hstack([middles - halves, middles + halves]).round().astype(int)


def _likeness(a: Floats, b: Floats) -> float:
    """Correlation, which is only believed if neither patch is nearly blank beside the other."""
    a, b = a - a.mean(), b - b.mean()
    weak, strong = sorted((float(np.linalg.norm(a)), float(np.linalg.norm(b))))
    return float((a * b).sum()) / (weak * strong) if weak > max(strong / 3, 1.0) else 0.0
