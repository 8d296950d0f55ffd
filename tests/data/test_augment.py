import jax
import numpy as np
import pytest

from pollen_jax.config import AugmentConfig, load_config
from pollen_jax.data.pipeline.augment import Layout, augment, window_reach
from pollen_jax.data.pipeline.batches import Batches
from pollen_jax.data.pipeline.scenes import Scene, cutouts, paste
from pollen_jax.data.pipeline.workers import prefetched
from pollen_jax.detection.slicer import Tiling
from pollen_jax.ops.warping import render
from pollen_jax.structures import Box, LabelledImage, LabelledSet
from pollen_jax.training.fitting import fit_to_data
from tests.helpers import TINY, read


def disc_scene():
    y, x = np.indices((200, 300)) + 0.5
    pixels = np.uint8(np.hypot(x - 130, y - 90) < 20)[..., None].repeat(3, 2) * 255
    return Scene(pixels, np.array([[110.0, 70, 150, 110]]), np.array([0]), np.zeros(3))


def bright_box(pixels):
    rows, columns = (pixels[..., 0] > 127).nonzero()
    return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1


@pytest.mark.parametrize("seed", range(12))
def test_boxes_follow_the_pixels(seed):
    config = AugmentConfig(rotation=0.7, zoom=0.2, colour=0, round_grains=True)
    crop, enlargement = (320, 288), 1.3
    reach = window_reach(crop, enlargement, config)
    layout = Layout(crop, (min(300, reach), min(200, reach)), enlargement, 2)
    example = augment(disc_scene(), layout, config, np.random.default_rng(seed))
    (shown,) = np.asarray(render(jax.tree.map(lambda array: array[None], example), *crop[::-1]))
    assert example.boxes[0] == pytest.approx(bright_box(shown), abs=1.2)


def test_a_pasted_grain_gets_its_box_and_covers_none():
    scene = disc_scene()
    pasted = paste(scene, [*cutouts(scene).values()] * 6, np.random.default_rng(0))
    assert len(pasted.boxes) > 4
    whole = pasted.window(np.zeros(2, int), (300, 200))
    for x1, y1, x2, y2 in pasted.boxes.astype(int):
        assert bright_box(whole[y1:y2, x1:x2]) == (0, 0, 40, 40)
    for x, y in np.random.default_rng(0).integers(0, 140, (20, 2)):  # These cut through grains.
        part = pasted.window(np.array([x, y]), (90, 60))
        np.testing.assert_array_equal(part, whole[y : y + 60, x : x + 90])
    assert bright_box(scene.pixels) == (110, 70, 150, 110)


def test_processes_share_out_the_same_examples(slides):
    train = read(slides)[0]
    config = fit_to_data(load_config("quick", TINY), train)
    halves = [Batches(train, config, process, 2)[5] for process in range(2)]
    joined = jax.tree.map(lambda *arrays: np.concatenate(arrays), *halves)
    np.testing.assert_equal(joined, Batches(train, config)[5])


def test_workers_make_the_same_batches_in_order(slides):
    train = read(slides)[0]
    batches = Batches(train, fit_to_data(load_config("quick", TINY), train))
    with prefetched(batches, 3, workers=2) as made:
        np.testing.assert_equal(list(made), [batches[step] for step in range(3, 12)])


@pytest.mark.parametrize("grain", [10, 40, 400])
def test_quick_fits_its_scale_to_the_grains_and_not_the_frame(grain):
    image = LabelledImage("a", None, (Box(0, 0, grain, grain, "x"),), size=(2592, 1944))
    config = load_config("quick", ["augment.paste=0", "namer.surroundings=1.2"])  # needs no pixels
    fitted = fit_to_data(config, LabelledSet((image,), ("x",)))
    assert 30 <= grain * fitted.input.scale <= 64
    assert fitted.input.crop == load_config("quick").input.crop


@pytest.mark.parametrize(
    ("grains", "is_general", "rate", "scale"),
    [(20, True, 0.05, 0.7), (200, True, 0.2, 0.7), (500, True, 0.5, 0.4), (20, False, 1, 0.4)],
)
def test_few_grains_move_the_general_finder_little(grains, is_general, rate, scale):
    boxes = [Box(0, 0, side, side, "x") for side in (40, 100, 100, 100)] * (grains // 4)
    image = LabelledImage("a", None, tuple(boxes), size=(2592, 1944))
    given = ["augment.paste=0", "namer.surroundings=1.2", f"model.general_finder={is_general}"]
    fitted = fit_to_data(load_config("quick", given), LabelledSet((image,), ("x",)))
    assert (fitted.optimizer.finder_rate_factor, fitted.input.scale) == (rate, scale)
    # Only a finder that stays general is also asked for grains far larger than those it has met.
    levels = Tiling.of(fitted, largest_grain=100, usual_size=image.size).levels
    assert levels == (2 if is_general and grains < 300 else 1)
