"""Fit the second look to the boxes that the general finder draws, right and wrong.

Run make.py first, with the same DATA and WORK.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from scenes import SIDE, Material
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPClassifier
from sources import gather, photographs

from pollen_jax import machine
from pollen_jax.data.images.slides import WholeImage
from pollen_jax.detection.calibration import log_odds
from pollen_jax.detection.detector import Detector
from pollen_jax.detection.general_finder import (
    WEIGHTS,
    WORKING_DIAMETER,
    general_detector,
)
from pollen_jax.detection.second_look import SECOND_LOOK, SecondLook
from pollen_jax.files import digest
from pollen_jax.ops.boxes import iou, share_inside
from pollen_jax.structures import Floats

TILES = 400  # of each source
DETAIL = 2  # The second look sees a grain in more pixels than the finder does.
LEAST_SCORE = 0.02  # So low that it also meets plain debris, as real slides have it.
GRAINS_A_TILE = 2  # The finder boxes far more grains than debris.
DEBRIS_WEIGHT = 2  # Real slides hold more debris for each grain than the tiles do.
NETWORKS, HIDDEN, DECAY = 8, 32, 4.0


class Boxes(NamedTuple):
    features: Floats  # [N, D]
    objectness: Floats  # [N]
    is_grain: np.ndarray  # [N]


def joined(parts: list[Boxes]) -> Boxes:
    return Boxes(*map(np.concatenate, zip(*parts, strict=True)))


def mined(material: Material, detector: Detector, rng: np.random.Generator) -> Boxes:
    """From one tile. A box that is neither clearly right nor clearly wrong is left out."""
    pixels, grains, ignored = material.tile(rng)
    region = detector.region_of(WholeImage(pixels), DETAIL * WORKING_DIAMETER)
    _, found = next(detector.finder.distinct_in([region], batched=False))
    found = found.select(found.objectness > LEAST_SCORE)
    overlaps = iou(found.boxes[:, None], grains).max(axis=1, initial=0)
    is_excused = share_inside(found.boxes[:, None], ignored).max(axis=1, initial=0) > 0.3
    right = rng.permutation(np.flatnonzero(overlaps >= 0.5))[:GRAINS_A_TILE]
    chosen = np.concatenate([right, np.flatnonzero((overlaps < 0.3) & ~is_excused)])
    embeddings = detector.namer.classify(region, found.boxes[chosen]).embeddings
    return Boxes(embeddings[:, :-1], found.objectness[chosen], overlaps[chosen] >= 0.5)


def fitted(boxes: Boxes) -> SecondLook:
    """The mean of several networks, since one varies much with its seed. It pools nothing yet."""
    mean, spread = boxes.features.mean(axis=0), boxes.features.std(axis=0)
    networks = [
        MLPClassifier((HIDDEN,), alpha=DECAY, max_iter=30, random_state=seed).fit(
            (boxes.features - mean) / spread, boxes.is_grain
        )
        for seed in range(NETWORKS)
    ]
    kernel = np.hstack([network.coefs_[0] for network in networks]) / spread[:, None]
    bias = np.hstack([network.intercepts_[0] for network in networks]) - mean @ kernel
    output = np.hstack([network.coefs_[1][:, 0] for network in networks]) / NETWORKS
    return SecondLook(kernel, bias, output, np.array([1.0, 0, 0]))


def calibrated(by_source: dict[str, Boxes]) -> SecondLook:
    """The pooling is fitted to what each source's boxes get from a look that never saw it."""
    evidence = []
    for name, own in by_source.items():
        look = fitted(joined([boxes for other, boxes in by_source.items() if other != name]))
        both = np.column_stack([look.own_log_odds(own.features), log_odds(own.objectness)])
        areas = [f"{roc_auc_score(own.is_grain, column):.3f}" for column in both.T]
        print(f"{name}: AUROC {areas[0]} by the second look, and {areas[1]} by the finder")
        evidence.append(both)
    every = joined(list(by_source.values()))
    weights = np.where(every.is_grain, 1, DEBRIS_WEIGHT)
    pool = LogisticRegression().fit(np.concatenate(evidence), every.is_grain, weights)
    return fitted(every)._replace(pooling=np.append(pool.coef_, pool.intercept_))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    given = parser.parse_args()
    machine.suit_process()
    detector, by_source = general_detector(), {}
    tiling = detector.finder.tiling.at_one_level()
    tiling = replace(tiling, usual=tiling.canvas_for((SIDE, SIDE)))
    detector = replace(detector, finder=replace(detector.finder, tiling=tiling))
    for number, (name, source) in enumerate(gather(given.data).items()):
        if not (file := given.work / f"{name}-{digest(WEIGHTS)[:8]}.npz").exists():
            material, rng = Material([source], photographs(), DETAIL), np.random.default_rng(number)
            np.savez(file, *joined([mined(material, detector, rng) for _ in range(TILES)]))
        by_source[name] = Boxes(*np.load(file).values())
    arrays = calibrated(by_source).arrays()
    SECOND_LOOK.write_bytes(safetensors.numpy.save({k: np.float32(a) for k, a in arrays.items()}))
