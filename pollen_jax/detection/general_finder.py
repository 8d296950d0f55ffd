"""The detector that ships with the package. docs/finding.md says how it is made."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import jax

from pollen_jax.detection.calibration import Calibration
from pollen_jax.detection.detector import Detector
from pollen_jax.detection.finder import Finder
from pollen_jax.detection.namers.base import NamerInputs
from pollen_jax.detection.namers.frozen import FrozenNamer
from pollen_jax.detection.provenance import Provenance, model_digest
from pollen_jax.detection.scale import ScaleSettings
from pollen_jax.detection.second_look import FEATURES_DEPTH, SECOND_LOOK, SecondLook
from pollen_jax.detection.slicer import REDUCTION, Tiling
from pollen_jax.files import digest
from pollen_jax.runs.checkpoints import Checkpoint
from pollen_jax.runs.downloads import DINOV2, published_file
from pollen_jax.runs.folder import Run
from pollen_jax.runs.membership import StoredSplits, remember_splits
from pollen_jax.runs.packed import Unpacked, unpack
from pollen_jax.runs.pretrained import pretrained_vit
from pollen_jax.runs.records import FORMAT
from pollen_jax.structures import INDETERMINATE, LabelledSet

WEIGHTS = Path(__file__).with_name("general_finder.safetensors")
WORKING_DIAMETER = 36  # An image is scaled so that a typical grain is this many pixels wide.
REACH = 112  # It learnt grains up to 140 pixels wide, but few of those.
SMALL_TILE = 320  # Images up to this size, once scaled, get a small tile.
THRESHOLD = 0.5
LESS_LIKELY = 0.1  # It has learnt so much debris that it scores some shrivelled grains this low.


def general_detector(views: int | None = None) -> Detector:
    """Every grain that it finds is indeterminate. Give `region_of` the grains' diameter."""
    config, _, weights = _shipped()
    config, taxa = config.updated({"detect.views": views or 1}), (INDETERMINATE,)
    vit = pretrained_vit(published_file(DINOV2), depth=FEATURES_DEPTH)
    tiling = Tiling.of(config, largest_grain=REACH, usual_size=(SMALL_TILE, SMALL_TILE))
    device = jax.local_devices()[0]
    finder = Finder.of(config, taxa, weights, tiling, device)
    inputs = NamerInputs(
        config=config,
        taxa=taxa,
        grain_size=WORKING_DIAMETER,
        weights=weights,
        vit=vit,
        finder=finder,
        device=device,
        sizes_in_pixels=True,
    )
    return Detector(
        finder=finder,
        namer=FrozenNamer(inputs),
        calibration=Calibration(threshold=THRESHOLD),
        scale_settings=ScaleSettings(grain_size=WORKING_DIAMETER),
        provenance=Provenance(step=config.train.steps, digest=model_digest(config, weights, vit)),
    )


def write_general_run(
    path: Path, diameter: float, sizes: Sequence[tuple[int, int]], microns_per_pixel: float | None
) -> None:
    """As a run that knows no taxon, for `teach` to start from.

    It is as if trained on images of these `sizes`, whose typical grain is `diameter` pixels wide.
    No `sizes` stand for pictures of single grains.
    """
    config, info, weights = _shipped()
    scale = WORKING_DIAMETER / diameter
    settings = {
        "input.scale": scale,
        "input.microns_per_pixel": microns_per_pixel,
        "augment.compose": "never" if sizes else "replace",
        "namer.kind": "frozen",
    }
    facts = {
        "format": FORMAT,
        "taxa": (),
        "labels_from": "review",
        "has_vit": True,
        "grain_size": diameter,
        "largest_grain": REDUCTION * REACH / scale,
        "image_sizes": [size for size, _ in Counter(sizes).most_common(20)] or info.image_sizes,
    }
    run = Run(path, config.updated(settings), info.model_copy(update=facts))
    run.write()
    run.write_vit(pretrained_vit(published_file(DINOV2), depth=FEATURES_DEPTH))
    run.checkpoints("best").save(Checkpoint(config.train.steps, {"weights": weights}, None, {}))
    remember_splits(LabelledSet((), ()), path, StoredSplits())


def shipped_digest() -> str:
    """Changes with any of its weights, and downloads nothing. WEIGHTS has its backbone's sum."""
    return f"{digest(WEIGHTS)} {digest(SECOND_LOOK)} {DINOV2.sha256}"


def _shipped() -> Unpacked:
    config, info, weights = unpack(WEIGHTS)
    settings = {"detect.reach": REACH, "detect.less_likely": LESS_LIKELY}
    return Unpacked(config.updated(settings), info, weights | SecondLook.shipped().arrays())
