import cv2
import numpy as np
import pytest

from pollen_jax.config import load_config
from pollen_jax.data.images.slides import WholeImage
from pollen_jax.detection import slicer
from pollen_jax.detection.finder_network import RawPredictions
from pollen_jax.detection.slicer import Region, Tiling, search
from pollen_jax.ops.boxes import iou
from pollen_jax.ops.suppression import suppress, without_fragments


@pytest.mark.parametrize("border", [0, 16, 256])
@pytest.mark.parametrize("seed", range(8))
def test_a_grain_is_whole_in_the_tile_that_owns_it_and_maps_back_to_its_place(seed, border):
    rng = np.random.default_rng(seed)
    scale, size = rng.uniform(0.4, 2), rng.integers(100, 1500, 2)
    settings = load_config("quick", [f"input.scale={scale}", f"detect.border={border}"])
    tiling = Tiling.of(settings, largest_grain=40, usual_size=(640, 480))
    # Every other grain lies in the slide's first corner.
    left, top = rng.integers(0, size - 40) * (seed % 2)
    box = np.array([left, top, left + 40, top + 40])
    pixels = np.full((*size[::-1], 3), 200, np.uint8)
    pixels[top : top + 40, left : left + 40] = 0
    slide = WholeImage(pixels)

    owners = [tile for tile in tiling.tiles(Region(slide)) if tile.owns(box)]
    assert owners
    for tile in owners:
        rows, columns = np.nonzero(tile.read(slide)[..., 0] < 100)
        seen = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
        assert tile.to_slide(seen) == pytest.approx(box, abs=1 / scale)
        assert seen.min() >= border
        assert (seen[2:] <= np.array(tile.canvas) - border).all()


@pytest.mark.parametrize("seed", range(40))
def test_a_frame_is_one_tile_only_where_that_is_less_work(seed):
    width, height = np.random.default_rng(seed).integers(300, 1800, 2).tolist()
    tiling = Tiling.of(load_config("quick", ["input.scale=1"]), 112, usual_size=(200, 200))
    region = Region(WholeImage(np.empty((height, width, 3), np.uint8)))
    tiles = list(tiling.tiles(region))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(slicer, "FRAME_PIXELS", 0)
        ordinary = list(tiling.tiles(region))
    if tiles[0].canvas != tiling.large:
        (tile,) = tiles
        assert tile.window == (0, 0, width, height)
        assert np.prod(tile.canvas) <= min(2e6, 0.8 * len(ordinary) * np.prod(tiling.large))
    else:
        assert len(tiles) == len(ordinary)
        assert len(tiles) < 6 or (width + 160) * (height + 160) > 2e6


def dark_shapes(tiles):
    """A faultless detector, which boxes whatever part of a grain a tile shows."""
    boxes, scores = np.zeros((len(tiles), 5, 4)), np.zeros((len(tiles), 5, 1))
    for row, tile in enumerate(tiles):
        shapes = cv2.connectedComponentsWithStats(np.uint8(tile[..., 0] < 100))[2][1:]
        for n, (x, y, width, height, _) in enumerate(shapes):
            boxes[row, n], scores[row, n] = (x, y, x + width, y + height), 0.9
    return RawPredictions(boxes, scores, boxes, boxes, {}), np.zeros((len(tiles), 5), int)


@pytest.mark.parametrize("width", [40, 64, 100, 120])
def test_a_grain_counts_once_wherever_a_seam_cuts_it_even_if_larger_than_any_in_training(width):
    settings = load_config("quick", ["input.scale=1"])
    tiling = Tiling.of(settings, largest_grain=40, usual_size=(640, 480))
    for left in range(480, 640, 7):
        pixels = np.full((400, 1216, 3), 200, np.uint8)
        pixels[100 : 100 + width, left : left + width] = 0
        ((_, found),) = search([Region(WholeImage(pixels))], tiling, dark_shapes, ("grain",), 0)
        found = found.select(suppress(found.boxes, found.scores, 0.5))
        assert without_fragments(found.boxes, found.scores, found.is_cut).sum() == 1


@pytest.mark.parametrize("seed", range(12))
def test_a_grain_beyond_the_networks_reach_is_boxed_whole_at_a_coarser_level(seed):
    def within_reach(tiles):
        raw, classes = dark_shapes(tiles)
        fits = (raw.boxes[..., 2:] - raw.boxes[..., :2]).max(axis=-1, keepdims=True) <= 100
        return raw._replace(scores=raw.scores * fits), classes

    rng = np.random.default_rng(seed)
    settings = load_config("quick", ["input.scale=1", "detect.reach=100"])
    tiling = Tiling.of(settings, largest_grain=40, usual_size=(640, 480))
    width = round(20 * 19 ** (seed / 11))
    left, top = rng.integers(10, 1000, 2)
    pixels = np.full((1400, 3000, 3), 200, np.uint8)
    pixels[top : top + width, left : left + width] = 0
    ((_, found),) = search([Region(WholeImage(pixels))], tiling, within_reach, ("grain",), 0)
    found = found.select(suppress(found.boxes, found.scores, 0.5))
    (box,) = found.boxes[without_fragments(found.boxes, found.scores, found.is_cut)]
    assert box == pytest.approx([left, top, left + width, top + width], abs=4)


@pytest.mark.parametrize("exposure", [1, 0.6])
@pytest.mark.parametrize("seed", range(4))
def test_empty_glass_is_not_searched_but_a_faint_grain_is(seed, exposure):
    rng, searched = np.random.default_rng(seed), []
    tiling = Tiling.of(load_config("quick", ["input.scale=1"]), 40, usual_size=(640, 480))
    light = np.linspace(180, 240, 2500)[:, None] + rng.normal(0, 0.5, (1500, 2500, 3))
    left, top = rng.integers(700, 1450, 2)
    light[top : top + 16, left : left + 16, seed % 3] *= 0.97
    slide = WholeImage((light * exposure).round().astype(np.uint8))

    def detect(tiles):
        searched.extend(tiles)
        return dark_shapes(np.full_like(tiles, 200))

    list(search([Region(slide)], tiling, detect, ("grain",), 0))
    _, *others = tiling.tiles(Region(slide))
    grain = np.array([left, top, left + 16, top + 16])
    (owner, *_) = (tile for tile in others if tile.owns(grain))
    assert any(np.array_equal(owner.read(slide), pixels) for pixels in searched)
    assert len(searched) <= 1 + sum(iou(np.array(tile.window), grain) > 0 for tile in others) <= 5
