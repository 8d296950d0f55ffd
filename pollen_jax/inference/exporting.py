"""The `export` command: one ONNX graph from a camera frame to its counted grains."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pollen_jax.data.images import ImageFiles, resized, resized_to, scaled_size
from pollen_jax.errors import InputError, needs_extra
from pollen_jax.files import replacing
from pollen_jax.inference.calibration import SURE_TAXON
from pollen_jax.inference.detector import Detector, checked_scale
from pollen_jax.models.convolution import PORTABLE
from pollen_jax.ops.boxes import sizes
from pollen_jax.structures import INDETERMINATE, Grains, Pixels

FORMAT = 1
MAX_PIXELS = 30_000_000  # in a frame, and in what the network sees of it
BOX_TOLERANCE = 0.5  # pixels
SCORE_TOLERANCE = 0.02
_OUTPUTS = ("boxes", "scores", "labels", "probabilities", "box_sigmas")
_DENSE = ("raw_boxes", "raw_scores", "counts", *(f"all_{name}" for name in _OUTPUTS))

# Suppression within each taxon and then across them, as `Detector` does it.
_SELECTION = """selection () => () {{
    limit = Constant <value_ints = [{limit}]> ()
    everything = Constant <value_ints = [1000000]> ()
    overlap = Constant <value_floats = [{overlap:f}]> ()
    least = Constant <value_floats = [{least:f}]> ()
    third = Constant <value_int = 2> ()
    first_axis = Constant <value_ints = [0]> ()
    two_axes = Constant <value_ints = [0, 1]> ()
    within = NonMaxSuppression (raw_boxes, raw_scores, limit, overlap, least)
    anchors = Gather <axis = 1> (within, third)
    anchor_boxes = Gather (all_boxes, anchors)
    anchor_scores = GatherND (raw_scores, within)
    batched_boxes = Unsqueeze (anchor_boxes, first_axis)
    batched_scores = Unsqueeze (anchor_scores, two_axes)
    across = NonMaxSuppression (batched_boxes, batched_scores, everything, overlap)
    survivors = Gather <axis = 1> (across, third)
    distinct = Gather (anchors, survivors)
    is_counted = Gather (counts, distinct)
    counted = Compress <axis = 0> (distinct, is_counted)
    {gathers}
}}"""


def export(
    run: Path, out: Path, size: tuple[int, int] | None, scale: float, check: Sequence[Path]
) -> tuple[int, float]:
    """Returns how many grains were compared with JAX's, and the largest shift of an edge."""
    with needs_extra("export"):
        import onnx
        import onnxruntime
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

    model = _graph(detector, size, working)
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
    return len(shifts), max(shifts, default=0.0)


def _is_ours(path: Path) -> bool:
    return path.is_file() and b"pollen_jax_format" in path.read_bytes()


def _graph(detector: Detector, size: tuple[int, int], working: tuple[int, int]) -> Any:
    import onnx

    from pollen_jax.inference.to_onnx import to_onnx

    frame = jax.ShapeDtypeStruct((*size[::-1], 3), np.uint8)
    dense = _dense(detector, size, working)
    model = to_onnx(dense, frame, "image", _DENSE)
    settings = detector.config.detect
    gathers = "\n".join(f"{name} = Gather (all_{name}, counted)" for name in _OUTPUTS)
    text = _SELECTION.format(
        limit=settings.max_detections,
        overlap=settings.suppression_iou,
        least=settings.min_score,
        gathers=gathers,
    )
    model.graph.node.extend(onnx.parser.parse_graph(text).node)
    del model.graph.output[:3]
    for name, output in zip(_OUTPUTS, model.graph.output, strict=True):
        output.name, output.type.tensor_type.shape.dim[0].dim_param = name, "grains"
    return model


def _dense(
    detector: Detector, size: tuple[int, int], working: tuple[int, int]
) -> Callable[[jax.Array], tuple[jax.Array, ...]]:
    """What `Tile.read`, `Network.guess` and `Calibration.grains` do, for every anchor at once."""
    network, calibration = replace(detector.network, precision=PORTABLE), detector.calibration
    weights, (canvas_width, canvas_height) = jax.device_get(detector.weights), detector.tiling.usual
    border = detector.tiling.border
    # Resizing is linear, so OpenCV's answer for an identity matrix is its weights.
    across, down = (
        resized_to(np.eye(n, dtype=np.float32), (m, n)) for n, m in zip(size, working, strict=True)
    )
    factors = np.tile(np.divide(size, working), 2).astype(np.float32)
    thresholds = jnp.array(
        [calibration.taxon_thresholds.get(t, calibration.threshold) for t in detector.taxa]
    )

    def log_odds(share: jax.Array) -> jax.Array:
        share = jnp.clip(share, 1e-4, 1 - 1e-4)
        return jnp.log(share / (1 - share))

    def dense(image: jax.Array) -> tuple[jax.Array, ...]:
        planes = image.astype(jnp.float32).transpose(2, 0, 1) @ across
        planes = jnp.round(planes.swapaxes(1, 2) @ down).swapaxes(1, 2)
        step = max(1, min(working) // 32)
        sample = jnp.sort(
            jax.lax.slice(planes, (0, 0, 0), planes.shape, (1, step, step)).reshape(3, -1), axis=1
        )
        median = jnp.round(
            (sample[:, (sample.shape[1] - 1) // 2] + sample[:, sample.shape[1] // 2]) / 2
        )
        right, below = canvas_width - working[0] - border, canvas_height - working[1] - border
        padding = ((border, below), (border, right), (0, 0))
        canvas = jnp.pad(planes.transpose(1, 2, 0) - median, padding) + median
        raw = network.guess(weights, canvas[None]).at(0)

        boxes = jnp.clip((raw.boxes - border) * factors, 0, np.array(size * 2, np.float32))
        best, (a, b, c) = raw.scores.max(axis=1), calibration.grain_weights
        is_grain = jax.nn.sigmoid(a * log_odds(best) + b * log_odds(raw.scores.sum(axis=1)) + c)
        probabilities = jax.nn.softmax(jnp.log(raw.scores + 1e-30) / calibration.temperature)
        likeliest, sureness = probabilities.argmax(axis=1), probabilities.max(axis=1)
        counts = (
            is_grain >= (jax.nn.one_hot(likeliest, len(thresholds)) * thresholds).sum(axis=1)
        ) & (sizes(boxes).min(axis=1) > 0.5)
        labels = jnp.where(sureness >= SURE_TAXON, likeliest, len(detector.taxa))
        sigmas = raw.sigmas * factors * calibration.sigma_factor
        return (
            raw.boxes[None],
            raw.scores.T[None],
            counts,
            boxes,
            is_grain * sureness,
            labels,
            probabilities,
            sigmas,
        )

    return dense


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
    boxes, scores, _, probabilities, _ = outputs
    calibration = detector.calibration

    def with_margin(margin: float) -> Grains:
        moved = {taxon: value + margin for taxon, value in calibration.taxon_thresholds.items()}
        update = {"threshold": calibration.threshold + margin, "taxon_thresholds": moved}
        detector.calibration = calibration.model_copy(update=update)
        return detector(frame, scale)

    surely, perhaps = with_margin(SCORE_TOLERANCE), with_margin(-SCORE_TOLERANCE)
    detector.calibration = calibration

    def shifts(found: Grains) -> np.ndarray:
        """[JAX's, exported], infinite where the probabilities differ"""
        gaps = np.abs(
            (found.probabilities * found.grain_probabilities[:, None])[:, None]
            - probabilities * (scores / probabilities.max(axis=1))[:, None]
        )
        return np.where(
            gaps.max(axis=-1) <= SCORE_TOLERANCE,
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
