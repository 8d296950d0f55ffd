from types import SimpleNamespace

import numpy as np
import pytest

from pollen_jax.config import load_config
from pollen_jax.data.images.slides import WholeImage
from pollen_jax.inference.slicer import Field, Tiling


@pytest.mark.parametrize("border", [0, 16, 256])
@pytest.mark.parametrize("seed", range(8))
def test_a_grain_is_whole_in_the_tile_that_owns_it_and_maps_back_to_its_place(seed, border):
    rng = np.random.default_rng(seed)
    scale, size = rng.uniform(0.4, 2), rng.integers(100, 1500, 2)
    settings = load_config("quick", [f"input.scale={scale}", f"detect.border={border}"])
    tiling = Tiling(settings, SimpleNamespace(largest_grain=40, image_sizes=[(640, 480)]))
    # Every other grain lies in the slide's first corner.
    left, top = rng.integers(0, size - 40) * (seed % 2)
    box = np.array([left, top, left + 40, top + 40])
    pixels = np.full((*size[::-1], 3), 200, np.uint8)
    pixels[top : top + 40, left : left + 40] = 0
    slide = WholeImage(pixels)

    owners = [tile for tile in tiling.tiles(Field(slide)) if tile.owns(box)]
    assert owners
    for tile in owners:
        rows, columns = np.nonzero(tile.read(slide)[..., 0] < 100)
        seen = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
        assert tile.to_slide(seen) == pytest.approx(box, abs=1 / scale)
        assert seen.min() >= border
        assert (seen[2:] <= np.array(tile.canvas) - border).all()
