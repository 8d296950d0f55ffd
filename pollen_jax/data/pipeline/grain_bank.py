"""The namer's examples: every taxon's training grains, cut out once and augmented at each draw."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from pollen_jax.config import Config
from pollen_jax.console import tracked
from pollen_jax.data.images.crops import crop, squares
from pollen_jax.data.images.slides import WholeImage
from pollen_jax.data.pipeline.augment import random_colour, random_turn
from pollen_jax.structures import Box, GrainCrops, LabelledImage, LabelledSet, corners
from pollen_jax.threads import in_threads

MOST_GRAINS = 60_000  # of all taxa together, which take some 500 MB
SHIFT = 0.06  # of a box's side, and `ZOOM` likewise: about as far as a found box is from its label
ZOOM = 0.08
SIZE_NOISE = 0.05  # Small, since size tells taxa apart.
# A shrivelled or swollen grain is far from its taxon's size, so size alone must not decide.
ODD_SIZE_SHARE, ODD_SIZE_NOISE = 0.2, 0.3
BLUR = (0.004, 0.015)  # the least and most σ, as a share of a crop's side
BLURRED_SHARE, SHARPENED_SHARE = 0.3, 0.2
COLOUR_FACTOR = 2  # on `augment.colour`. The namer sees each grain far more often than the finder.
ROOM = math.sqrt(2) * (1 + ZOOM) + 2 * SHIFT  # A stored window holds its crop at any angle.
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 97, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, 0x111111)


class _Stored(NamedTuple):
    jpeg: np.ndarray
    log_size: float


class GrainBank:
    def __init__(self, train: LabelledSet, config: Config, typical: float) -> None:
        """`typical` is the size of the median training grain."""
        self.config = config
        self.augment = config.augment.model_copy(update={"rotation": config.namer.rotation})
        settings, reach = config.namer, config.namer.surroundings
        assert reach, "fit the config to the data first"
        assert settings.aspect
        # In a squeezed image a grain must turn before the squeeze, or it would change its shape.
        self.squeeze = np.diag([settings.aspect, 1])

        def stored(image: LabelledImage) -> list[tuple[Box, _Stored]]:
            slide, found = WholeImage(image.picture.read()), []
            for box, square in zip(
                image.grains, squares(corners(image.grains), reach * ROOM), strict=True
            ):
                side = math.ceil(min(settings.pixels * ROOM, square[2] - square[0]))
                jpeg = cv2.imencode(".jpg", crop(slide, square, side), _JPEG)[1]
                size = math.sqrt((box.x2 - box.x1) * (box.y2 - box.y1))
                found.append((box, _Stored(jpeg, math.log(size / typical))))
            return found

        images = train.sample_of_grains(MOST_GRAINS // len(train.taxa), config.seed)
        self.pools: dict[str, list[_Stored]] = {taxon: [] for taxon in train.taxa}
        for grains in tracked(in_threads(stored, images), len(images), "Cutting out grains"):
            for box, grain in grains:
                self.pools[box.taxon].append(grain)
        # Between the set's own shares and equal ones: a sample's mix is not the training set's.
        weights = np.sqrt([len(pool) for pool in self.pools.values()])
        self.shares = weights / weights.sum()

    def draw(self, rng: np.random.Generator) -> GrainCrops:
        """`namer.grains` examples."""
        pools = list(self.pools.values())
        labels = rng.choice(len(pools), self.config.namer.grains, p=self.shares)
        drawn = [self._augmented(pools[n][rng.integers(len(pools[n]))], rng) for n in labels]
        pixels, log_sizes = zip(*drawn, strict=True)
        return GrainCrops(np.stack(pixels), np.float32(log_sizes), labels.astype(np.int32))

    def _augmented(self, grain: _Stored, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        side, settings = self.config.namer.pixels, self.augment
        window = np.asarray(cv2.imdecode(grain.jpeg, cv2.IMREAD_COLOR))
        span = len(window) / ROOM  # of the crop, in the window's pixels
        zoom = rng.uniform(1 - ZOOM, 1 + ZOOM)
        turn = self.squeeze @ random_turn(settings, rng) @ np.linalg.inv(self.squeeze)
        linear = turn * zoom * span / side
        shift = rng.uniform(-SHIFT, SHIFT, 2) * span / (self.config.namer.surroundings or 1)
        origin = (len(window) - 1) / 2 + shift - linear @ np.full(2, (side - 1) / 2)
        pixels = cv2.warpAffine(
            window,
            np.column_stack([linear, origin]),
            (side, side),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        colour = random_colour(COLOUR_FACTOR * settings.colour, np.array(cv2.mean(pixels)[:3]), rng)
        size = grain.log_size + math.log(zoom) + rng.uniform(-SIZE_NOISE, SIZE_NOISE)
        if rng.random() < ODD_SIZE_SHARE:
            size += rng.normal(0, ODD_SIZE_NOISE)
        return _refocused(cv2.transform(pixels, colour), rng), size


def _refocused(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    chance = rng.random()
    if chance > BLURRED_SHARE + SHARPENED_SHARE:
        return pixels
    blurred = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(*BLUR) * len(pixels))
    return blurred if chance < BLURRED_SHARE else cv2.addWeighted(pixels, 2, blurred, -1, 0)
