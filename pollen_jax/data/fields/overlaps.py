"""Finding the photographs that overlap, and how one lies on the other."""

import cmath
import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import shapely
from scipy.cluster.hierarchy import DisjointSet

from pollen_jax.console import tracked
from pollen_jax.data.fields.aligning import MOST_SLANT, alignments
from pollen_jax.data.fields.comparing import FAINT, Overlay, mapped, zoom_of
from pollen_jax.data.fields.keypoints import Features, features_of, votes
from pollen_jax.data.fields.previews import Preview
from pollen_jax.structures import Floats
from pollen_jax.threads import in_threads

ALL_PAIRS = 12  # Up to so many images, each is tried with every other.
CANDIDATES = {True: 5, False: 2}  # for each image among more: by upright keypoints, and by turned
LEAST_VOTES = 1.2
LEAST_LONE_CELLS = 16  # of an overlap that holds a single object
LEAST_OVERLAP, CORNER = 0.001, 0.05  # of the smaller image
WALK = 3  # An overlap is inferred over images up to this many frames away.

Graph = dict[int, dict[int, Floats]]  # from each image to its neighbours, with a link's matrix
_Candidate = tuple[tuple[int, int], list[bool]]  # two images, and whether to try upright keypoints


class Link(NamedTuple):
    first: int
    second: int
    matrix: Floats  # [3, 3] from the first image's coordinates to the second's


class Match(NamedTuple):
    is_sure: bool  # It rests on more than one object.
    likeness: float
    matrix: Floats


def overlaps_among(previews: Sequence[Preview]) -> list[Link]:
    """`previews` are in the order of their names, and each shows another frame."""
    described = in_threads(features_of, previews)
    features = list(tracked(described, len(previews), "Looking for overlaps"))
    pairs, matches = _candidates(features), {}
    # These are many small steps, in which threads would only wait for each other.
    for (a, b), kinds in tracked(pairs, len(pairs), "Matching overlaps"):
        if match := _matched(previews[a], previews[b], features[a], features[b], kinds):
            matches[a, b] = match
    return _completed(graph_of(_believed(matches, len(previews))), previews)


def _matched(
    first: Preview,
    second: Preview,
    ours: Features,
    theirs: Features,
    kinds: Sequence[bool],
) -> Match | None:
    """`kinds` say whether to try upright keypoints, turned ones, or both."""
    found: list[Match] = []
    for is_upright in kinds:
        for warp in alignments(ours, theirs, second, is_upright):
            matrix = second.to_image @ warp @ np.linalg.inv(first.to_image)
            found += filter(None, [_verified(Overlay(first, second, matrix))])
            if found and found[-1].is_sure:
                return found[-1]
    return max(found, key=lambda each: each.likeness, default=None)


def graph_of(links: Iterable[Link]) -> Graph:
    graph: Graph = defaultdict(dict)
    for first, second, matrix in links:
        graph[first][second], graph[second][first] = matrix, np.linalg.inv(matrix)
    return graph


def _candidates(keypoints: Sequence[Features]) -> list[_Candidate]:
    if len(keypoints) <= ALL_PAIRS:
        return [(pair, [True, False]) for pair in itertools.combinations(range(len(keypoints)), 2)]
    pairs = {pair: {True} for pair in itertools.pairwise(range(len(keypoints)))}
    by_kind = in_threads(votes, list(zip(*keypoints, strict=True)))
    for is_upright, own in zip((True, False), by_kind, strict=True):
        taken = Counter[int]()
        for pair in sorted(own, key=own.__getitem__, reverse=True):
            if own[pair] >= LEAST_VOTES and min(taken[n] for n in pair) < CANDIDATES[is_upright]:
                pairs.setdefault(pair, set()).add(is_upright)
                taken.update(pair)
    return [(pair, sorted(kinds, reverse=True)) for pair, kinds in sorted(pairs.items())]


def _verified(overlay: Overlay) -> Match | None:
    """By the pixels of all that the two would share."""
    # One object may agree, and the rest be off by a rotation that one object cannot show.
    if (medium := overlay.at(2)).likeness < 0.4 and medium.cells < max(6, medium.all_cells / 10):
        return None
    if medium.likeness < 0.95 and (closer := overlay.refined(2)).at(2).likeness > medium.likeness:
        overlay, medium = closer, closer.at(2)
    if medium.likeness < 0.55 or (medium.likeness < 0.97 and overlay.differs_in_bodies()):
        return None
    if overlay.is_ambiguous():
        return None
    # A narrow overlap fits a slight rotation or zoom as well as none, and those would add up.
    if (plain := overlay.straightened()).at(2).likeness > medium.likeness - 0.01:
        overlay = plain
    # Shading alone agrees too, but faintly.
    if medium.objects >= 3 and medium.likeness > 0.75 and medium.contrast > 3 * FAINT:
        return Match(True, medium.likeness, overlay.matrix)
    fine = overlay.at(1)
    # One round grain may pass for two objects, and fit another if it may turn and zoom.
    is_rich = fine.objects >= 3 and fine.cells >= 40
    is_pair = fine.objects >= 2 and (medium.objects >= 2 or overlay.matrix[0, 0] == 1)
    if (is_rich and fine.likeness > 0.7) or (is_pair and fine.likeness > 0.9):
        return Match(True, fine.likeness, overlay.matrix)
    # Through an eyepiece, the lens bends each photograph in its own way.
    if fine.objects >= 3 and fine.cells >= 150 and fine.likeness > 0.5:
        return Match(True, fine.likeness, overlay.matrix)
    change = cmath.log(complex(*overlay.matrix[:2, 0]))
    is_plain_shift = abs(change.real) < 0.04 and abs(change.imag) < MOST_SLANT
    if is_plain_shift and fine.cells >= LEAST_LONE_CELLS and fine.likeness > 0.92 + abs(change) / 3:
        return Match(False, fine.likeness, overlay.matrix)
    return None


def _believed(matches: dict[tuple[int, int], Match], images: int) -> list[Link]:
    """One grain may pass for another. So a match of one object needs a further sign: the two were
    taken one after the other, or one of them is known to be part of a scan."""
    scanned = {image for pair, match in matches.items() if match.is_sure for image in pair}
    links, groups = [], DisjointSet(range(images))
    for (a, b), match in sorted(matches.items(), key=lambda each: each[1][:2], reverse=True):
        if match.is_sure or (not groups.connected(a, b) and (b - a == 1 or {a, b} & scanned)):
            groups.merge(a, b)
            links.append(Link(a, b, match.matrix))
    return links


def _completed(graph: Graph, previews: Sequence[Preview]) -> list[Link]:
    """With the overlaps that follow from the others, such as a corner's or one of empty glass."""
    links = []
    for start in sorted(graph):
        for other, guess in _walk(start, graph, previews):
            if other > start:
                is_known = other in graph[start]
                matrix = guess if is_known else confirmed(previews[start], previews[other], guess)
                links += [] if matrix is None else [Link(start, other, matrix)]
    return links


def confirmed(first: Preview, second: Preview, matrix: Floats) -> Floats | None:
    """An overlap that follows from others, unless the pixels contradict it."""
    if (share := max(common(first, second, matrix))) < CORNER:  # They cannot tell.
        return matrix if share else None
    overlay = Overlay(first, second, matrix)
    if overlay.at(2).likeness > 0.9 or overlay.at(2).contrast < 3 * FAINT:
        return matrix
    overlay = max(overlay, overlay.refined(2), key=lambda each: each.at(2).likeness)
    return overlay.matrix if overlay.at(2).likeness > 0.3 else None


def _walk(start: int, graph: Graph, previews: Sequence[Preview]) -> Iterator[tuple[int, Floats]]:
    """Each image that may touch `start`, with the matrix to it along the shortest way."""
    middle, queue, seen = np.divide(previews[start].size, 2), [(start, np.eye(3))], {start}
    for image, matrix in queue:
        for other, step in graph[image].items():
            if other not in seen:
                seen.add(other)
                onward, half = step @ matrix, np.divide(previews[other].size, 2)
                reach = np.hypot(*half) + np.hypot(*middle) * zoom_of(onward)
                distance = np.hypot(*(mapped(onward, middle) - half)) / reach
                if distance < 1:
                    yield other, onward
                if distance < WALK / 1.4:
                    queue.append((other, onward))


def common(first: Preview, second: Preview, matrix: Floats) -> tuple[float, float]:
    """The share of each of two images that the other covers. A sliver is none."""
    a, b = shapely.transform(first.polygon, functools.partial(mapped, matrix)), second.polygon
    shared = a.intersection(b).area
    shares = shared / a.area, shared / b.area
    return shares if max(shares) > LEAST_OVERLAP else (0, 0)
