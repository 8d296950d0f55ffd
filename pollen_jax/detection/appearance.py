"""Telling an image that is unlike the training images, and saying how it differs.

The measures are plain ones, so that a warning can name its cause.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.special import bdtrc

from pollen_jax.data.images.crops import crops
from pollen_jax.data.images.frames import scaled_size
from pollen_jax.data.images.recordings import Window
from pollen_jax.data.images.slides import WHOLE_PIXELS, Slide, WholeImage
from pollen_jax.detection.slicer import Region
from pollen_jax.detections import Detections
from pollen_jax.ops.boxes import area
from pollen_jax.runs.records import Appearance
from pollen_jax.structures import Floats, LabelledImage, LabelledSet, corners
from pollen_jax.threads import in_threads

FITTED_IMAGES = 300
MOST_GRAINS = 50  # of one image, which are enough for a median
GRAIN_SIDE = 48
OVERVIEW_SIDE = 128
SAMPLED_SIDE = 2048  # A whole slide is judged by nine windows of this size.

# How far the background may lie outside the training images' range: in the logs of brightness and
# of red and blue over green, and in the share of the image that is black.
BACKGROUND_MARGINS = np.array([0.2, 0.06, 0.06, 0.15])
# The least standard deviations of a taxon's log size, log sharpness and two log colour ratios.
LEAST_SPREADS = np.array([0.1, 0.15, 0.04, 0.04])
DEVIATIONS = 1.5  # The median of many grains may be this far from their taxa's, in those units.
CHANCE_DEVIATIONS = 3.5  # That of n grains may be this much further, over √n.

USUAL_STRANGE_SHARE = 0.03
MOST_STRANGE_SHARE = 0.1
UNLIKELY = 0.002


def fit_appearance(train: LabelledSet, seed: int) -> Appearance:
    def measured(image: LabelledImage) -> tuple[Floats, Floats]:
        slide = WholeImage(image.picture.read())
        grains = _grain_measures(slide, corners(image.grains[:MOST_GRAINS]), 1)
        return _background_measures(slide, (0, 0, *slide.size)), grains

    chosen = np.random.default_rng(seed).permutation(len(train.images))[:FITTED_IMAGES]
    images = [train.images[index] for index in chosen]
    backgrounds, by_image = zip(*in_threads(measured, images), strict=True)
    grains = np.concatenate(by_image)
    taxa = np.array([box.taxon for image in images for box in image.grains[:MOST_GRAINS]])
    low, high = np.quantile(backgrounds, (0.01, 0.99), axis=0).round(4).tolist()
    by_taxon = {str(taxon): grains[taxa == taxon] for taxon in np.unique(taxa)}
    return Appearance(
        background_low=low,
        background_high=high,
        grain_medians={t: np.median(g, axis=0).round(4).tolist() for t, g in by_taxon.items()},
        grain_spreads={t: g.std(axis=0).round(4).tolist() for t, g in by_taxon.items()},
    )


def warn_of_unusual_image(usual: Appearance, region: Region, grains: Detections) -> Detections:
    """Adds a sentence for each way in which the region is unlike the training images."""
    slide, scale = region.slide, region.scale.factor
    background = _background_measures(slide, region.bounds)
    below = background < usual.background_low - BACKGROUND_MARGINS
    above = background > usual.background_high + BACKGROUND_MARGINS
    causes = {
        "Its background is darker than in training.": below[0],
        "Its background is lighter than in training.": above[0],
        "Its background has another colour than in training.": (below | above)[1:3].any(),
        "Its field has another outline than in training.": (below | above)[3],
    }
    found = grains.select(np.isin(grains.likeliest, list(usual.grain_medians)))
    if found := found.select(np.arange(len(found))[:: 1 + len(found) // MOST_GRAINS]):
        medians, spreads = (
            np.array([table[taxon] for taxon in found.likeliest])
            for table in (usual.grain_medians, usual.grain_spreads)
        )
        gaps = _grain_measures(slide, found.boxes, scale) - medians
        limit = DEVIATIONS + CHANCE_DEVIATIONS / np.sqrt(len(found))
        size, focus, *colour = np.median(gaps / np.maximum(spreads, LEAST_SPREADS), axis=0) / limit
        causes |= {
            "Its grains are smaller than in training: check the scale.": size < -1,
            "Its grains are larger than in training: check the scale.": size > 1,
            "Its grains are less sharp than in training: check the focus.": focus < -1,
            "Its grains have another colour or stain than in training.": max(np.abs(colour)) > 1,
        }
    return grains.with_warnings(*(text for text, holds in causes.items() if holds))


def warn_of_strange_grains(_: Region, grains: Detections) -> Detections:
    """Adds a sentence if more grains are strange than false alarms would explain."""
    strange = int((grains.strangeness > 1).sum())
    by_chance = bdtrc(strange - 1, len(grains), USUAL_STRANGE_SHARE) if strange else 1
    if strange > MOST_STRANGE_SHARE * len(grains) and by_chance < UNLIKELY:
        return grains.with_warnings(
            "Many of its grains are unlike every known taxon, so the names are in doubt too."
        )
    return grains


def _background_measures(slide: Slide, region: Window) -> Floats:
    """[4], as `BACKGROUND_MARGINS` lists them."""
    x1, y1, x2, y2 = region
    windows: Sequence[Window] = [region]
    if (x2 - x1) * (y2 - y1) > WHOLE_PIXELS:
        xs, ys = (np.linspace(a, b, 5)[1:4].astype(int).tolist() for a, b in ((x1, x2), (y1, y2)))
        windows = [
            (x, y, min(x + SAMPLED_SIDE, x2), min(y + SAMPLED_SIDE, y2)) for y in ys for x in xs
        ]
    parts = []
    for window in windows:
        size = (window[2] - window[0], window[3] - window[1])
        parts.append(slide.read(window, scaled_size(size, min(1, OVERVIEW_SIDE / max(size)))))
    pixels = np.concatenate([part.reshape(-1, 3) for part in parts]) + 1.0
    brightness = pixels.mean(axis=1)
    is_black = brightness < 0.2 * np.quantile(brightness, 0.9)  # as outside an eyepiece's ring
    colour = np.median(pixels[~is_black], axis=0)
    return np.array([np.log(colour.mean()), *np.log(colour[[0, 2]] / colour[1]), is_black.mean()])


def _grain_measures(slide: Slide, boxes: Floats, scale: float) -> Floats:
    """[N, 4], as `LEAST_SPREADS` lists them."""
    rows = []
    for size, pixels in zip(
        np.sqrt(area(boxes)) / scale, crops(slide, boxes, 1, GRAIN_SIDE), strict=True
    ):
        grey = pixels.mean(axis=2, dtype=np.float32)
        fine, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (1, 3))
        # Fine detail over coarse detail does not depend on the contrast.
        sharpness = (np.std(grey - fine) + 0.1) / (np.std(fine - coarse) + 0.1)
        rim = GRAIN_SIDE // 5
        colour = pixels[rim:-rim, rim:-rim].mean(axis=(0, 1)) + 10
        rows.append(np.log([size, sharpness, *(colour[[0, 2]] / colour[1])]))
    return np.reshape(rows, (-1, 4))
