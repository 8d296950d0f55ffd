"""A detector as one ONNX graph, from a camera frame to its counted grains."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pollen_jax.data.images.frames import resized_to
from pollen_jax.inference.calibration import SURE_TAXON
from pollen_jax.inference.detector import Detector
from pollen_jax.models.convolution import PORTABLE
from pollen_jax.ops.boxes import sizes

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


def detector_graph(detector: Detector, size: tuple[int, int], working: tuple[int, int]) -> Any:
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
