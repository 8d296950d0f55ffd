import jax.numpy as jnp
import numpy as np
import pytest
from pycocotools import mask

from pollen_jax.config import LossConfig, ModelConfig
from pollen_jax.ops.anchors import anchors_by_level, neighbouring_anchors
from pollen_jax.ops.boxes import centres, decode, encode, iou, sizes
from pollen_jax.ops.matching import match
from pollen_jax.ops.suppression import (
    suppress,
    suppress_within_taxa,
    touches_edge,
    voted,
    with_nesting_resolved,
    without_fragments,
)
from pollen_jax.structures import BACKGROUND, IGNORED
from tests.helpers import random_boxes

LEVELS = anchors_by_level(ModelConfig(), 256, 256)
ANCHORS = np.concatenate(LEVELS)


def test_iou_is_that_of_pycocotools():
    boxes = random_boxes(np.random.default_rng(0), 40)
    sized = np.hstack([boxes[:, :2], sizes(boxes)])
    np.testing.assert_allclose(
        iou(boxes[:, None], boxes), mask.iou(sized, sized, [0] * 40), atol=1e-9
    )


def test_offsets_are_in_fifths_of_the_anchor():
    anchor, box = jnp.array([0.0, 0, 10, 20]), jnp.array([1.0, 1, 12, 16])
    np.testing.assert_allclose(encode(box, anchor), [0.5, 0.25, 1, -1])
    np.testing.assert_allclose(decode(encode(box, anchor), anchor), box)


def test_the_papers_anchors():
    assert sum(map(len, anchors_by_level(ModelConfig(), 800, 800))) == 120_087
    assert LEVELS[0][3].tolist() == [-12, -12, 20, 20]


def test_an_anchors_neighbours_have_its_shape_and_lie_one_cell_away():
    model = ModelConfig()
    anchors = np.concatenate(levels := anchors_by_level(model, 200, 330))
    near = anchors[neighbouring_anchors(model, 200, 330)]
    assert np.abs(sizes(near) - sizes(anchors)[:, None]).max() < 1e-3
    strides = np.repeat(model.strides, list(map(len, levels)))
    steps = ((centres(near) - centres(anchors)[:, None]) / strides[:, None, None]).round()
    assert np.abs(steps).max() == 1
    inner = steps[9 * (42 + 1)].tolist()  # The first level has 42 columns.
    assert sorted(inner) == [[x, y] for x in (-1, 0, 1) for y in (-1, 0, 1)]


def test_boxes_vote_by_their_scores_and_not_for_another_grain():
    boxes = jnp.array([[0.0, 0, 10, 10], [1, 1, 11, 11], [8, 0, 18, 10], [40, 40, 50, 50]])
    result = voted(boxes, jnp.array([0.9, 0.3, 0.8, 0]), np.tile(np.arange(4), (4, 1)))
    np.testing.assert_allclose(result, [*[[0.25, 0.25, 10.25, 10.25]] * 2, *boxes[2:]], atol=1e-5)


def test_the_papers_matching():
    box = np.float32([[100, 90, 150, 150]])
    labels, overlap = (
        match(LEVELS, jnp.array(box), jnp.array([4]), LossConfig(), 9).labels,
        iou(ANCHORS, box),
    )
    np.testing.assert_array_equal(
        labels, np.select([overlap >= 0.5, overlap >= 0.4], [4, IGNORED], BACKGROUND)
    )


@pytest.mark.parametrize("matcher", ["iou", "atss"])
def test_a_tiny_grain_is_learnt_and_an_ignored_box_or_padding_is_not(matcher):
    boxes = jnp.array([[30.0, 30, 40, 40], [150, 150, 220, 220], [0, 0, 0, 0]])
    targets = match(
        LEVELS, boxes, jnp.array([2, IGNORED, BACKGROUND]), LossConfig(matcher=matcher), 9
    )
    assert {tuple(box) for box in np.array(targets.boxes[targets.labels >= 0])} == {
        (30, 30, 40, 40)
    }
    assert set(targets.labels[iou(ANCHORS, np.array(boxes[1])) > 0.5].tolist()) == {IGNORED}


@pytest.mark.parametrize("matcher", ["iou", "atss"])
@pytest.mark.parametrize("side", [6, 14, 40, 120])
def test_no_anchor_that_would_learn_a_grain_is_background_once_it_is_ignored(matcher, side):
    box = jnp.array([[51.0, 62, 51 + side, 62 + side]])
    learnt, ignored = (
        match(LEVELS, box, jnp.array([label]), LossConfig(matcher=matcher), 9).labels
        for label in (0, IGNORED)
    )
    assert set(ignored[learnt == 0].tolist()) == {IGNORED}


@pytest.mark.parametrize("seed", range(5))
def test_both_suppressions_are_the_greedy_one(seed):
    rng = np.random.default_rng(seed)
    boxes, scores = random_boxes(rng, 150, 120), rng.random((150, 3))
    expected = []
    for anchor, taxon in sorted(
        np.argwhere(scores > 0.05).tolist(), key=lambda pair: -scores[tuple(pair)]
    ):
        if all(t != taxon or iou(boxes[a], boxes[anchor]) <= 0.5 for a, t in expected):
            expected.append((anchor, taxon))
    anchors, taxa, kept_scores = suppress_within_taxa(
        jnp.array(boxes), jnp.array(scores), min_score=0.05, max_iou=0.5, limit=450
    )
    assert (
        list(zip(anchors.tolist(), taxa.tolist(), strict=True))[: (kept_scores > 0).sum()]
        == expected
    )
    on_host = suppress(boxes.repeat(3, axis=0), scores.ravel(), 0.5, np.tile(np.arange(3), 150))
    assert [divmod(index, 3) for index in on_host.tolist()][: len(expected)] == expected


def test_the_pieces_of_a_cut_grain_count_once_and_its_neighbours_stay():
    boxes = np.array(
        [
            [0, 50, 30, 130],  # a grain that the left edge cuts
            [0, 52, 28, 85],  # its upper half
            [1, 98, 25, 128],  # its lower half
            [0, 120, 20, 160],  # another, which touches it
            [100, 100, 200, 200],  # a large grain
            [102, 102, 120, 120],  # a small, whole one in the corner of that one's box
        ],
        float,
    )
    scores = np.array([0.9, 0.8, 0.7, 0.6, 0.9, 0.8])
    assert len(suppress(boxes, scores, 0.5)) == 6
    is_cut = touches_edge(boxes, (0, 0, 300, 300))
    assert np.flatnonzero(without_fragments(boxes, scores, is_cut)).tolist() == [0, 3, 4, 5]


@pytest.mark.parametrize(
    ("given", "resolved"),
    [
        ([0.9, 0.7, 0.6, 0.8], [0.9, 0.1, 0.1, 0.8]),  # a grain with two air sacs
        ([0.6, 0.9, 0.8, 0.8], [0.1, 0.9, 0.8, 0.8]),  # a clump of two grains
    ],
)
def test_a_box_and_its_parts_are_not_both_grains_but_one_in_its_corner_is(given, resolved):
    boxes = np.array([[0, 0, 100, 100], [2, 30, 48, 76], [52, 30, 98, 76], [0, 0, 16, 16.0]])
    assert with_nesting_resolved(boxes, np.array(given)) == pytest.approx(resolved)
