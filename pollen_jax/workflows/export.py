"""The `export` command: write a run as ONNX, and check the file against JAX."""

import json
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pollen_jax.data.images.frames import ImageFiles, resized, scaled_size
from pollen_jax.data.images.slides import WholeImage
from pollen_jax.detection.calibration import SURE_TAXON
from pollen_jax.detection.detector import Detector, checked_scale
from pollen_jax.detection.slicer import Field
from pollen_jax.errors import InputError, needs_extra
from pollen_jax.files import replacing
from pollen_jax.structures import INDETERMINATE, Grains, Guesses, Pixels

FORMAT = 1
MAX_PIXELS = 30_000_000  # in a frame, and in what the network sees of it
BOX_TOLERANCE = 0.5  # pixels
SCORE_TOLERANCE = 0.02
STRANGENESS_TOLERANCE = 0.1


def export(
    run: Path, out: Path, size: tuple[int, int] | None, scale: float, check: Sequence[Path]
) -> tuple[int, float]:
    """Returns how many grains were compared with JAX's, and the largest shift of an edge."""
    with needs_extra("export"):
        import onnx
        import onnxruntime

        from pollen_jax.export.onnx_graph import detector_graph
    detector = Detector.from_run(run)
    if out.exists() and not _is_ours(out):
        raise InputError(f"{out} exists, and pollen-jax did not write it. Name another file.")
    frames = [ImageFiles((path,)).read() for path in check]
    size = size or (
        (frames[0].shape[1], frames[0].shape[0]) if frames else detector.info.image_sizes[0]
    )
    working = scaled_size(size, detector.tiling.scale / checked_scale(scale))
    if min(size) < 1 or max(math.prod(size), math.prod(working)) > MAX_PIXELS:
        raise InputError(
            f"A frame of {size[0]} × {size[1]} cannot be exported: the limit is "
            f"{MAX_PIXELS // 10**6} megapixels."
        )
    for path, frame in zip(check, frames, strict=True):
        if frame.shape[1::-1] != size:
            raise InputError(
                f"{path} is not {size[0]} × {size[1]} pixels, the size that is exported."
            )
    detector.tiling.usual = detector.tiling.canvas_for(working)  # the frame is one tile

    model = detector_graph(detector, size, working, scale)
    described = {
        "pollen_jax_format": FORMAT,
        "taxa": [*detector.taxa, INDETERMINATE],
        "image_size": size,
        "scale": scale,
        "working_scale": detector.tiling.scale / scale,
        "microns_per_pixel": (detector.config.input.microns_per_pixel or 0) / scale or None,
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
            for frame in frames
            or [_trial_frame(run, size, detector.tiling.scale / scale, detector)]
            for shift in _compare(session.run(None, {"image": frame}), frame, detector, scale)
        ]
        if not shifts:
            raise InputError(
                "The model finds no grain in the images that it was checked on, so nothing shows "
                "that the export is right, and it was not written. Give images that hold grains "
                "with --check."
            )
    return len(shifts), max(shifts)


def _is_ours(path: Path) -> bool:
    return path.is_file() and b"pollen_jax_format" in path.read_bytes()


def _trial_frame(
    run: Path, size: tuple[int, int], working_scale: float, detector: Detector
) -> Pixels:
    """The run's picture of a training batch has grains of its own kind, and travels with it."""
    assert detector.config.input.crop
    if not (run / "batch.jpg").exists():
        raise InputError(
            f"{run} has no batch.jpg to check the export on. Give images with --check."
        )
    sheet = ImageFiles((run / "batch.jpg",)).read()
    zoom = sheet.shape[1] / (2 * detector.config.input.crop[0])
    pixels, _ = resized(sheet, 1 / (max(zoom, 1) * working_scale))
    return np.ascontiguousarray(
        np.pad(pixels, ((0, size[1]), (0, size[0]), (0, 0)), "wrap")[: size[1], : size[0]]
    )


def _compare(
    outputs: list[np.ndarray], frame: Pixels, detector: Detector, scale: float
) -> list[float]:
    """Both must find the same grains, but for those on the threshold."""
    boxes, scores, labels, probabilities, _ = outputs
    names = np.array([*detector.taxa, INDETERMINATE], object)[labels]
    calibration = detector.calibration

    def with_margin(margin: float) -> Grains:
        moved = {taxon: value + margin for taxon, value in calibration.taxon_thresholds.items()}
        update = {"threshold": calibration.threshold + margin, "taxon_thresholds": moved}
        detector.calibration = calibration.model_copy(update=update)
        ((_, guesses),) = detector.search([Field(WholeImage(frame), scale)], batched=False)
        assert isinstance(guesses, Guesses), "an image that is in memory cannot fail to be read"
        return detector.grains(guesses)

    surely, perhaps = with_margin(SCORE_TOLERANCE), with_margin(-SCORE_TOLERANCE)
    detector.calibration = calibration

    def shifts(found: Grains) -> np.ndarray:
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
