"""Filling in the settings that depend on the data: scale, crop, anchors, rate and the namer's."""

import math
from collections.abc import Sequence

import numpy as np

from pollen_jax.config import Config
from pollen_jax.console import log
from pollen_jax.data.images.crops import crop, squares
from pollen_jax.data.images.slides import WholeImage
from pollen_jax.detection.general_finder import REACH, WEIGHTS
from pollen_jax.detection.namers import namer_class
from pollen_jax.detection.second_look import FEATURES_DEPTH
from pollen_jax.errors import InputError
from pollen_jax.losses import CLASS_LOSSES
from pollen_jax.losses.objective import class_loss_for
from pollen_jax.ops import boxes as box_ops
from pollen_jax.runs.packed import packed_config
from pollen_jax.structures import Floats, LabelledSet, corners
from pollen_jax.training import label_origin, magnification

SMALLEST_GRAIN_PIXELS = 16  # what the finest level, at a stride of 8, still finds well
MAX_ENLARGEMENT = 3.0
CELL = 32  # crops are whole cells of the backbone's last stage

# On few grains, the general finder forgets more about debris than it learns. So its rate grows with
# their number, and under FEW_GRAINS it keeps its second look, and sees grains at the sizes
# that it knows best.
FULL_RATE_GRAINS, LEAST_RATE_FACTOR = 1000, 0.05
FEW_GRAINS, EASY_GRAIN_PIXELS = 300, 28

# Grains lie at any angle, so their boxes are square on the whole unless the images are squeezed.
ASPECT_GRAINS, LEAST_SQUEEZE, MOST_SQUEEZE = 200, 1.15, 2.0

LOOKED_AT_IMAGES, LOOKED_AT_GRAINS = 40, 20
OUTGROWTH_AREA = 0.02  # of a crop twice as wide as the box
MOST_OUTGROWTHS = 0.3
_SELF_CONTAINED = {"augment.paste": 10, "namer.surroundings": 1.2}
_WITH_OUTGROWTHS = {"augment.paste": 0, "namer.surroundings": 2.0}


def fit_to_data(config: Config, train: LabelledSet) -> Config:
    """Set each key that is null because the data decides it."""
    config = with_usable_namer(config, train.taxa)
    for fit in (
        _with_geometry,
        _with_reach,
        _with_finder_rate,
        _with_second_look,
        _with_surroundings,
        _with_aspect,
    ):
        config = fit(config, train)
    return config


def fitted_keys(config: Config) -> set[str]:
    """Those that `train` may fill in or change to suit the data."""
    values = config.flat()
    own = (
        *_SELF_CONTAINED,
        "model.anchor_sizes",
        "optimizer.finder_rate_factor",
        "namer.second_look",
        "namer.aspect",
        "detect.reach",
    )
    nullable = (*own, *label_origin.KEYS, *magnification.KEYS)
    keys = {key for key in nullable if values[key] is None}
    keys |= (
        {"input.scale", "input.crop"} if None in (config.input.scale, config.input.crop) else set()
    )
    return keys if _trains_crop_network(config) else keys | {"namer.grains"}


def with_usable_namer(config: Config, taxa: Sequence[str]) -> Config:
    """Set `namer.grains` to 0 where no crop network is trained."""
    namer_class(config)  # refuses an unknown kind
    class_loss_for(config.loss, len(taxa))  # refuses a loss that does not suit the data
    if _trains_crop_network(config):
        if not config.namer.grains:
            raise InputError("namer.kind=crop needs examples to learn from: set namer.grains=3.")
        return config
    if config.namer.grains and not config.namer.kind:
        log.info(
            f"The loss '{config.loss.classification}' needs several classes, so the RetinaNet's "
            "own head names the grains."
        )
    config = config.updated({"namer.grains": 0})
    class_loss_for(config.loss, len(config.finder_classes(taxa)))
    return config


def _trains_crop_network(config: Config) -> bool:
    """Beside it the finder has one class, which only a loss with a background class can learn."""
    loss = CLASS_LOSSES.get(config.loss.classification)
    return config.namer_kind == "crop" and (loss is None or loss.min_taxa == 1)


def _grains_in(train: LabelledSet) -> int:
    return sum(len(image.grains) for image in train.images)


def _stays_general(config: Config, train: LabelledSet) -> bool:
    return bool(config.model.general_finder) and _grains_in(train) < FEW_GRAINS


def _with_reach(config: Config, train: LabelledSet) -> Config:
    """Few grains may well lack a large taxon, such as pine, which must be found all the same."""
    if config.detect.reach or not _stays_general(config, train):
        return config
    return config.updated({"detect.reach": REACH})


def _with_finder_rate(config: Config, train: LabelledSet) -> Config:
    if config.optimizer.finder_rate_factor:
        return config
    share = _grains_in(train) / FULL_RATE_GRAINS if config.model.general_finder else 1
    return config.updated({"optimizer.finder_rate_factor": min(max(share, LEAST_RATE_FACTOR), 1)})


def _with_second_look(config: Config, train: LabelledSet) -> Config:
    namer = config.namer
    has_its_features = (
        namer.features in ("auto", "dinov2") and namer.features_depth == FEATURES_DEPTH
    )
    is_possible = bool(config.model.general_finder and namer.grains and has_its_features)
    if namer.second_look and not is_possible:
        raise InputError(
            "namer.second_look=true needs the general finder, a namer, and DINOv2 at "
            f"namer.features_depth={FEATURES_DEPTH}. Set it to null."
        )
    if namer.second_look is not None:
        return config
    return config.updated({"namer.second_look": is_possible and _stays_general(config, train)})


def _with_surroundings(config: Config, train: LabelledSet) -> Config:
    """Where things grow out of the boxes, such as pollen tubes, the namer must see them, and
    pasting a grain would cut them off."""
    fitted: dict[str, float | None] = {"augment.paste": config.augment.paste}
    if config.namer.grains:
        fitted["namer.surroundings"] = config.namer.surroundings
    if None not in fitted.values():
        return config
    recipe = _WITH_OUTGROWTHS if outgrowth_share(train) > MOST_OUTGROWTHS else _SELF_CONTAINED
    if _stays_general(config, train):  # Pasting would teach that whatever lies alone is a grain.
        recipe = recipe | {"augment.paste": 0}
    return config.updated({key: recipe[key] for key, value in fitted.items() if value is None})


def _with_aspect(config: Config, train: LabelledSet) -> Config:
    if config.namer.aspect:
        return config
    widths, heights = box_ops.sizes(corners([g for i in train.images for g in i.grains])).T
    aspect = float(np.median(widths / heights))
    is_squeezed = LEAST_SQUEEZE <= max(aspect, 1 / aspect) <= MOST_SQUEEZE
    is_shown = is_squeezed and len(widths) >= ASPECT_GRAINS
    return config.updated({"namer.aspect": round(aspect, 2) if is_shown else 1})


def outgrowth_share(train: LabelledSet) -> float:
    """The share of grains with strong edges just outside their boxes, other grains aside."""
    side, inner = 48, np.s_[10:38]  # The box, and a little more, fills the middle of a crop.
    outcomes = []
    for image in train.images[:: math.ceil(len(train.images) / LOOKED_AT_IMAGES)]:
        slide, labelled = WholeImage(image.picture.read()), corners(image.boxes)
        for square in squares(corners(image.grains[:LOOKED_AT_GRAINS]), 2):
            grey = crop(slide, square, side).mean(axis=2, dtype=np.float32)
            edges = np.hypot(*np.gradient(grey))
            is_ring = np.ones((side, side), bool)
            is_ring[inner, inner] = False
            places = (labelled - np.tile(square[:2], 2)) * side / (square[2] - square[0])
            for x1, y1, x2, y2 in (places + np.array([-2, -2, 3, 3])).clip(0, side).astype(int):
                is_ring[y1:y2, x1:x2] = False
            strong = edges[is_ring] > np.quantile(edges[inner, inner], 0.75)
            outcomes.append(strong.sum() > OUTGROWTH_AREA * side**2)
    return float(np.mean(outcomes)) if outcomes else 0.0


def _with_geometry(config: Config, train: LabelledSet) -> Config:
    by_taxon = train.grain_sizes()
    sizes = np.concatenate(list(by_taxon.values()))
    typical = sorted((image.size for image in train.images), key=math.prod)[len(train.images) // 2]
    settings = config.input

    if settings.scale:
        scale = settings.scale
    elif settings.grain_pixels:
        # The small grains may be a rare taxon, which a quantile of all grains would not see.
        small = min(np.quantile(sizes, 0.05), *(np.median(s) for s in by_taxon.values()))
        wanted = max(settings.grain_pixels / np.median(sizes), SMALLEST_GRAIN_PIXELS / small)
        if _stays_general(config, train):
            wanted = max(wanted, min(EASY_GRAIN_PIXELS / small, REACH / np.quantile(sizes, 0.95)))
        scale = round(float(min(wanted, MAX_ENLARGEMENT)), 3)
    else:
        scale = min(settings.short_side / min(typical), settings.long_side / max(typical))

    crop = settings.crop or tuple(CELL * math.ceil(round(side * scale) / CELL) for side in typical)
    # A crop must hold a large grain whole, or its taxon would only ever be seen in pieces.
    needed = CELL * math.ceil(1.25 * np.quantile(sizes, 0.99) * scale / CELL)
    if settings.crop and not settings.scale:
        crop = tuple(max(side, needed) for side in crop)

    anchors = config.model.anchor_sizes or (
        packed_config(WEIGHTS).model.anchor_sizes
        if _stays_general(config, train)
        else _anchor_sizes(sizes * scale, config)
    )
    return config.updated({"input.scale": scale, "input.crop": crop, "model.anchor_sizes": anchors})


def _anchor_sizes(sizes: Floats, config: Config) -> tuple[float, ...]:
    """Start near the small grains, and at least double at each level to reach the large ones."""
    strides, (small, median, large) = config.model.strides, np.quantile(sizes, (0.1, 0.5, 0.98))
    if config.finder_is_class_agnostic:
        # Grains of the usual size must all fall to the finest level, which can part a cluster.
        small = max(small, min(median, 4 * strides[0]))
    first = np.clip(small, 2 * strides[0], 6 * strides[0])
    growth = max(2.0, (large / first) ** (1 / max(len(strides) - 1, 1)))
    return tuple(round(float(first * growth**level), 1) for level in range(len(strides)))
