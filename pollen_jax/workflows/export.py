"""The `export` command: write a run as ONNX, and check the file against JAX."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pollen_jax.console import log
from pollen_jax.data.images.drawn import TYPICAL_WIDTH, draw_slide
from pollen_jax.data.images.frames import ImageFiles, resized, scaled_size
from pollen_jax.data.images.slides import WholeImage
from pollen_jax.detection.calibration import SURE_TAXON
from pollen_jax.detection.detector import Detector
from pollen_jax.detection.loading import load_detector
from pollen_jax.detection.scale import SAME_SCALE, Scale, scale_of
from pollen_jax.detection.slicer import Region
from pollen_jax.detections import Detections
from pollen_jax.errors import InputError, needs_extra
from pollen_jax.files import replacing
from pollen_jax.runs.folder import BATCH_PICTURE, Run
from pollen_jax.structures import INDETERMINATE, Pixels

FORMAT = 1
MAX_PIXELS = 30_000_000  # in a frame, and in what the network sees of it
BOX_TOLERANCE = 0.5  # pixels
# ONNX and OpenCV round the pixels of a crop differently, which moves a doubtful score by 0.03.
SCORE_TOLERANCE = 0.05
STRANGENESS_TOLERANCE = 0.1


class _Camera(NamedTuple):
    size: tuple[int, int]
    microns_per_pixel: float | None


def export(
    path: Path,
    out: Path,
    size: tuple[int, int] | None,
    given_scale: float | None,
    check: Sequence[Path],
) -> tuple[int, float]:
    """Returns how many grains were compared with JAX's, and the largest shift of an edge."""
    with needs_extra("export"):
        import onnx
        import onnxruntime

        from pollen_jax.export.onnx_graph import detector_graph
    run, detector = Run.open(path), load_detector(path).with_scale(given_scale)
    if out.exists() and not _is_ours(out):
        raise InputError(f"{out} exists, and pollen-jax did not write it. Name another file.")
    files = [ImageFiles((image,)) for image in check]
    frames = [each.read() for each in files]
    size = size or (files[0].size() if files else run.info.image_sizes[0])
    scale = _one_scale(size, files, detector)
    working_scale = detector.finder.tiling.scale / scale.factor
    working = scaled_size(size, working_scale)
    if min(size) < 1 or max(math.prod(size), math.prod(working)) > MAX_PIXELS:
        raise InputError(
            f"A frame of {size[0]} × {size[1]} cannot be exported: the limit is "
            f"{MAX_PIXELS // 10**6} megapixels."
        )
    for image, frame in zip(check, frames, strict=True):
        if frame.shape[1::-1] != size:
            raise InputError(
                f"{image} is not {size[0]} × {size[1]} pixels, the size that is exported."
            )
    if detector.finder.tiling.levels > 1:
        widest = detector.finder.tiling.reach / working_scale
        log.warning(f"Unlike `predict`, the file finds no grain wider than {widest:.0f} pixels.")
    detector = _in_one_tile(detector, working)

    model = detector_graph(detector, size, working, scale.factor)
    described = {
        "pollen_jax_format": FORMAT,
        "taxa": [*detector.taxa, INDETERMINATE],
        "image_size": size,
        "scale": scale.factor,
        "working_scale": working_scale,
        "microns_per_pixel": scale.microns_per_pixel,
        "threshold": detector.calibration.threshold,
        "taxon_thresholds": detector.calibration.taxon_thresholds,
    }
    onnx.helper.set_model_props(
        model, {k: json.dumps(v, ensure_ascii=False) for k, v in described.items()}
    )
    with replacing(out) as draft:
        onnx.save_model(model, draft, format="protobuf")
        session = onnxruntime.InferenceSession(draft, providers=["CPUExecutionProvider"])
        shifts = [
            shift
            for frame in frames or [_trial_frame(run, size, scale.factor)]
            for shift in _compare(session.run(None, {"image": frame}), frame, detector, scale)
        ]
        if not shifts:
            raise InputError(
                "The model finds no grain in the images that it was checked on, so nothing shows "
                "that the export is right, and it was not written. Give images that hold grains "
                "with --check."
            )
    return len(shifts), max(shifts)


def _one_scale(size: tuple[int, int], files: Sequence[ImageFiles], detector: Detector) -> Scale:
    """An exported model has one scale for good."""
    stated = [each.microns_per_pixel for each in files] or [None]
    scale, *others = (scale_of(_Camera(size, each), detector.scale_settings) for each in stated)
    if not all(math.isclose(other.factor, scale.factor, rel_tol=SAME_SCALE) for other in others):
        raise InputError("The images of --check are at several magnifications. Export each apart.")
    for doubt in scale.warnings:
        log.warning(f"The exported frame's scale is in doubt. {doubt}")
    return scale


def _is_ours(path: Path) -> bool:
    return path.is_file() and b"pollen_jax_format" in path.read_bytes()


def _in_one_tile(detector: Detector, working: tuple[int, int]) -> Detector:
    """As the exported model sees a frame."""
    tiling = detector.finder.tiling.at_one_level()
    tiling = replace(tiling, usual=tiling.canvas_for(working))
    return replace(detector, finder=replace(detector.finder, tiling=tiling))


def _trial_frame(run: Run, size: tuple[int, int], scale: float) -> Pixels:
    """Grains of the run's own kind from its picture of a training batch, or else drawn ones."""
    assert run.config.input.crop
    assert run.config.input.scale
    if (run.path / BATCH_PICTURE).exists():
        picture = ImageFiles((run.path / BATCH_PICTURE,)).read()
        zoom = max(1, picture.shape[1] / (2 * run.config.input.crop[0]))
        pixels, _ = resized(picture, scale / (zoom * run.config.input.scale))
    else:
        picture, _ = draw_slide(np.random.default_rng(0), grains=12)
        pixels, _ = resized(picture, scale * run.info.grain_size / TYPICAL_WIDTH)
    repeated = np.pad(pixels, ((0, size[1]), (0, size[0]), (0, 0)), "wrap")
    return np.ascontiguousarray(repeated[: size[1], : size[0]])


def _compare(
    outputs: list[np.ndarray], frame: Pixels, detector: Detector, scale: Scale
) -> list[float]:
    """Both must find the same grains, but for those on the threshold."""
    boxes, scores, labels, probabilities, *_ = outputs
    names = np.array([*detector.taxa, INDETERMINATE], object)[labels]
    calibration = detector.calibration

    def with_margin(margin: float) -> Detections:
        moved = {taxon: value + margin for taxon, value in calibration.taxon_thresholds.items()}
        other = detector.with_thresholds(calibration.threshold + margin, moved)
        ((_, grains),) = other.search([Region(WholeImage(frame), scale)], batched=False)
        assert isinstance(grains, Detections), "an image in memory cannot fail to be read"
        return grains.counted()

    surely, perhaps = with_margin(SCORE_TOLERANCE), with_margin(-SCORE_TOLERANCE)

    def shifts(found: Detections) -> np.ndarray:
        """[JAX's, exported], infinite where the probabilities or the names differ."""
        top = found.probabilities.max(axis=1)
        is_borderline = (abs(found.strangeness - 1) < STRANGENESS_TOLERANCE) | (
            abs(top - SURE_TAXON) < SCORE_TOLERANCE
        )
        agree = (found.labels[:, None] == names) | is_borderline[:, None]
        gaps = np.abs(
            (found.probabilities * found.grain_probabilities[:, None])[:, None]
            - probabilities * (scores / probabilities.max(axis=1))[:, None]
        )
        return np.where(
            agree & (gaps.max(axis=-1) <= SCORE_TOLERANCE),
            np.abs(found.boxes[:, None] - boxes).max(axis=-1),
            np.inf,
        )

    exported, wanted = (
        shifts(perhaps).min(axis=0, initial=np.inf),
        shifts(surely).min(axis=1, initial=np.inf),
    )
    if differing := (np.r_[exported, wanted] > BOX_TOLERANCE).sum():
        raise InputError(
            f"The exported model disagrees with JAX on {differing} "
            "grains, so it was not written. Try other versions of jax and onnxruntime."
        )
    return exported.tolist()
