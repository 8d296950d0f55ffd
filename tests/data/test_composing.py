from collections import Counter

import numpy as np
import pytest
from PIL import Image

from pollen_jax.data.composing.mixed_slides import mixed_slides
from pollen_jax.data.composing.sprites import cut_out, lay
from pollen_jax.data.images.frames import ImageFiles
from pollen_jax.structures import Box, LabelledImage, LabelledSet

BOX = np.array([10, 10, 50, 50])


def disc(background, light):
    """A grain in BOX that lets through `light` of each colour."""
    y, x = np.indices((60, 60))
    inside = np.hypot(x - 29.5, y - 29.5)[..., None] < 20
    return (np.array(background) * np.where(inside, light, 1)).round().astype(np.uint8)


@pytest.mark.parametrize("seed", range(5))
def test_a_moved_grain_looks_as_if_photographed_on_its_new_background(seed):
    rng = np.random.default_rng(seed)
    old, new, light = rng.uniform(150, 250, 3), rng.uniform(150, 250, 3), rng.uniform(0.3, 0.8, 3)
    sprite, colour = cut_out(disc(old, light), BOX)
    field = np.tile(new.astype(np.float32), (60, 60, 1))
    lay(field, sprite, BOX[:2] - sprite.box[:2])
    assert colour == pytest.approx(old, abs=1)
    assert field == pytest.approx(disc(new, light), abs=3)


def test_mixed_slides_keep_splits_apart_and_backgrounds_tell_nothing(tmp_path):
    backgrounds, lights = {"a": (250, 200, 200), "b": (200, 200, 250)}, {"train": 0.3, "val": 0.7}
    images = []
    for taxon, background in backgrounds.items():
        for split, light in lights.items():
            Image.fromarray(disc(background, light)).save(path := tmp_path / f"{taxon}{split}.png")
            boxes = (Box(*BOX.tolist(), taxon),)
            images.append(LabelledImage(path.name, ImageFiles((path,)), boxes, split, (60, 60)))
    data = LabelledSet(tuple(images), ("a", "b"), labels_from="pictures")

    on_red, darkness = Counter(), {split: [] for split in lights}
    for slide in mixed_slides(data, tmp_path, seed=0):
        pixels = slide.picture.read().astype(float)
        red, green, blue = np.quantile(pixels, 0.8, axis=(0, 1))
        for x1, y1, x2, y2, taxon, *_ in slide.grains:
            on_red[taxon, bool(red > blue)] += 1
            darkness[slide.split].append(pixels[int(y1 + y2) // 2, int(x1 + x2) // 2, 1] / green)
    assert min(on_red[taxon, side] for taxon in "ab" for side in (True, False)) > 20
    for split, light in lights.items():
        assert np.quantile(darkness[split], [0.1, 0.9]) == pytest.approx([light] * 2, abs=0.1)
