import cv2
import numpy as np
import pytest

from pollen_jax.config import load_config
from pollen_jax.data.images.crops import crops
from pollen_jax.data.images.drawn import draw_slide
from pollen_jax.data.images.slides import WholeImage
from pollen_jax.data.pipeline.batches import Batches
from pollen_jax.data.pipeline.grain_bank import GrainBank
from pollen_jax.structures import Box, LabelledImage, LabelledSet
from pollen_jax.training.fitting import fit_to_data


class InMemory:
    def __init__(self, pixels):
        self.read = lambda: pixels


def set_of(slides):
    images = tuple(
        LabelledImage(str(n), InMemory(pixels), tuple(boxes), "train", pixels.shape[1::-1])
        for n, (pixels, boxes) in enumerate(slides)
    )
    return LabelledSet(images, tuple(sorted({b.taxon for i in images for b in i.boxes})))


@pytest.mark.parametrize("seed", range(8))
def test_a_crop_of_a_ramp_holds_its_own_coordinates(seed):
    rng = np.random.default_rng(seed)
    x, y = np.meshgrid(np.arange(250), np.arange(200))
    slide = WholeImage(np.stack([x, y, 0 * x], axis=-1).astype(np.uint8))
    corner, extent = rng.uniform(-5, 180, 2), rng.uniform(5, 120, 2)
    (cut,) = crops(slide, np.r_[corner, corner + extent][None], 1.5, 32)
    steps = 1.5 * extent.max() * (np.arange(32) - 15.5) / 32 - 0.5
    middle = corner + extent / 2
    assert cut[0, :, 0] == pytest.approx((middle[0] + steps).clip(0, 249), abs=1.2)
    assert cut[:, 0, 1] == pytest.approx((middle[1] + steps).clip(0, 199), abs=1.2)


def examples_from(slides):
    data, given = set_of(slides), ["namer.grains=40", "namer.surroundings=2", "augment.colour=0"]
    config = fit_to_data(load_config("quick", given), data)
    return GrainBank(data, config, data.median_grain_size()).draw(np.random.default_rng(0))


def test_the_namers_examples_keep_their_taxon_their_size_and_their_place():
    pixels = np.full((200, 300, 3), 128, np.uint8)
    cv2.circle(pixels, (60, 100), 15, (220, 128, 128), -1)
    cv2.circle(pixels, (200, 100), 45, (128, 128, 220), -1)
    boxes = [Box(45, 85, 75, 115, "red"), Box(155, 55, 245, 145, "violet")]
    drawn = examples_from([(pixels, boxes)])
    assert set(drawn.labels) == {0, 1}
    for crop, _, label in zip(*drawn, strict=True):
        grain = crop[..., 2 * label] > 174
        assert grain.mean() == pytest.approx(np.pi / 16, rel=0.25)
        assert np.argwhere(grain).mean(axis=0) / len(crop) == pytest.approx((0.5, 0.5), abs=0.06)
    sizes = [60 * np.exp(np.median(drawn.log_sizes[drawn.labels == label])) for label in (0, 1)]
    assert sizes == pytest.approx([30, 90], rel=0.05)


def ellipses(width, height, slides):
    pixels = np.zeros((100, 100, 3), np.uint8)
    cv2.ellipse(pixels, ((50, 50), (width, height), 0), (255, 255, 255), -1)
    box = Box(50 - width / 2, 50 - height / 2, 50 + width / 2, 50 + height / 2, "round")
    return [(pixels, [box])] * slides


def aspects_of(examples):
    spreads = np.array([np.argwhere(crop[..., 0] > 100).std(axis=0) for crop in examples.pixels])
    return spreads[:, 1] / spreads[:, 0]


def test_a_ball_in_squeezed_images_has_one_shape_however_it_is_turned():
    assert aspects_of(examples_from(ellipses(30, 40, 200))) == pytest.approx(0.75, abs=0.04)


@pytest.mark.parametrize(
    "slides", [ellipses(30, 40, 20), ellipses(30, 40, 100) + ellipses(40, 30, 100)]
)
def test_oval_grains_that_are_few_or_lie_either_way_are_turned_freely(slides):
    aspects = aspects_of(examples_from(slides))
    assert aspects.min() < 0.8 < 1.25 < aspects.max()


@pytest.mark.parametrize("has_tubes", [False, True])
def test_grains_with_tubes_are_seen_with_their_surroundings_and_never_pasted(has_tubes):
    rng = np.random.default_rng(0)
    slides = [draw_slide(rng, 4) for _ in range(10)]
    for pixels, boxes in slides if has_tubes else ():
        for x1, y1, x2, y2 in np.array([box[:4] for box in boxes], int).tolist():
            cv2.line(pixels, (x2, (y1 + y2) // 2), (2 * x2 - x1, y2), (40, 40, 40), 5)
    fitted = fit_to_data(load_config("quick"), set_of(slides))
    assert (fitted.augment.paste == 0, fitted.namer.surroundings >= 2) == (has_tubes, has_tubes)


def test_pictures_of_single_grains_reach_the_namer_and_not_the_finder():
    def plain(grey, taxon):
        return np.full((64, 64, 3), grey, np.uint8), [Box(16, 16, 48, 48, taxon)]

    slides, pictures = set_of([plain(200, "a"), plain(200, "b")]), set_of(9 * [plain(40, "b")])
    config = load_config("quick", ["namer.grains=100", "augment.colour=0"])
    batch = Batches(slides, fit_to_data(config, slides), pictures=pictures.images)[0]
    assert batch.windows.min() == 200
    is_picture, is_b = batch.grains.pixels.mean(axis=(2, 3, 4)) < 100, batch.grains.labels == 1
    assert is_b.mean() == pytest.approx(10**0.5 / (1 + 10**0.5), abs=0.05)
    assert is_picture[is_b].mean() == pytest.approx(0.9, abs=0.05)
