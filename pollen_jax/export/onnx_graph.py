"""A detector as one ONNX graph, from a camera frame to its counted grains.

JAX gives the parts that have fixed shapes: one for the frame, one for its candidates, and one for
a single grain. ONNX's own operators join them where the number of grains varies.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx

from pollen_jax.data.images.crops import squares
from pollen_jax.data.images.frames import resized_to
from pollen_jax.detection.calibration import SURE_TAXON
from pollen_jax.detection.detector import Detector
from pollen_jax.detection.judging import Seen, judged
from pollen_jax.detection.namer import VIT_REACH, averaged_views
from pollen_jax.export.to_onnx import as_model, to_onnx
from pollen_jax.models.convolution import PORTABLE
from pollen_jax.models.vit import image_side, vit_features
from pollen_jax.ops.boxes import sizes
from pollen_jax.ops.suppression import is_fragment, touches_edge

_OUTPUTS = ("boxes", "scores", "labels", "probabilities", "box_sigmas")
_GUESS = ("boxes", "scores", "sigmas")
Arrays = tuple[jax.Array, ...]

# Non-maximum suppression within each class and then across them, padded to `limit` rows.
_SUPPRESSION = """
    limit = Constant <value_ints = [{limit}]> ()
    overlap = Constant <value_floats = [{overlap:f}]> ()
    least = Constant <value_floats = [{least:f}]> ()
    third = Constant <value_int = 2> ()
    zero = Constant <value_ints = [0]> ()
    one = Constant <value_ints = [1]> ()
    end = Constant <value_ints = [1000000]> ()
    two_axes = Constant <value_ints = [0, 1]> ()
    within = NonMaxSuppression (raw_boxes, raw_scores, limit, overlap, least)
    anchors = Gather <axis = 1> (within, third)
    anchor_boxes = Gather (all_boxes, anchors)
    anchor_scores = GatherND (raw_scores, within)
    batched_boxes = Unsqueeze (anchor_boxes, zero)
    batched_scores = Unsqueeze (anchor_scores, two_axes)
    across = NonMaxSuppression (batched_boxes, batched_scores, limit, overlap)
    survivors = Gather <axis = 1> (across, third)
    distinct = Gather (anchors, survivors)
    filled = Shape (distinct)
    unfilled = Sub (limit, filled)
    padding = Concat <axis = 0> (zero, unfilled)
    padded = Pad (distinct, padding)
    candidate_boxes = Gather (all_boxes, padded)
    candidate_scores = Gather (all_scores, padded)
"""
# A scan cannot run over nothing, so anchor 0 is put first, and its result is dropped.
_CHOICE = """
    chosen = Compress <axis = 0> (padded, is_chosen)
    scanned = Concat <axis = 0> (zero, chosen)
    frame_numbers = Mul (scanned, zero)
"""
_CROPS = """
    {name}_squares = Gather (all_{name}_squares, scanned)
    each_{name} = RoiAlign <output_height = {side}, output_width = {side}, sampling_ratio = 0>
        (planes, {name}_squares, frame_numbers)
"""
_COUNTED = """
    later_{name} = Slice (scanned_{name}, one, end)
    {name} = Compress <axis = 0> (later_{name}, is_counted)
"""


def detector_graph(
    detector: Detector, size: tuple[int, int], working: tuple[int, int], scale: float
) -> onnx.ModelProto:
    """For frames of `size`, which the finder sees at the size `working`."""
    settings, shape = detector.config.detect, jax.ShapeDtypeStruct
    crops = _crops(detector)
    classes, limit = detector.config.finder_classes(len(detector.taxa)), settings.max_detections
    per_frame = to_onnx(
        _per_frame(detector, size, working, scale),
        {"image": shape((*size[::-1], 3), np.uint8)},
        (
            *("raw_boxes", "raw_scores", *(f"all_{name}" for name in _GUESS), "planes"),
            *(f"all_{name}_squares" for name in crops),
        ),
    )
    candidates = {
        "candidate_boxes": shape((limit, 4), np.float32),
        "candidate_scores": shape((limit, classes), np.float32),
        "filled": shape((1,), np.int32),
    }
    choice = to_onnx(_choice(detector, size), candidates, ["is_chosen"])
    one_grain = {
        **{
            f"one_{n}": shape((w,), np.float32)
            for n, w in zip(_GUESS, (4, classes, 4), strict=True)
        },
        **{f"one_{n}": shape((3, side, side), np.float32) for n, (_, side) in crops.items()},
    }
    results = ("counts", *_OUTPUTS)
    body = to_onnx(_per_grain(detector, scale), one_grain, [f"its_{name}" for name in results])

    scan = onnx.helper.make_node(
        "Scan",
        [f"each_{name}" for name in (*_GUESS, *crops)],
        [f"scanned_{name}" for name in results],
        body=body,
        num_scan_inputs=len(one_grain),
    )
    nodes = [
        *per_frame.node,
        *_parsed(
            _SUPPRESSION.format(
                limit=limit, overlap=settings.suppression_iou, least=settings.min_score
            )
        ),
        *choice.node,
        *_parsed(_CHOICE, *(f"each_{name} = Gather (all_{name}, scanned)" for name in _GUESS)),
        *_parsed(*(_CROPS.format(name=name, side=side) for name, (_, side) in crops.items())),
        scan,
        *_parsed("is_counted = Slice (scanned_counts, one, end)"),
        *_parsed(*(_COUNTED.format(name=name) for name in _OUTPUTS)),
    ]
    outputs = [
        onnx.helper.make_tensor_value_info(
            name, kind.elem_type, ["grains", *(axis.dim_value for axis in kind.shape.dim)]
        )
        for name, kind in zip(_OUTPUTS, (o.type.tensor_type for o in body.output[1:]), strict=True)
    ]
    constants = [*per_frame.initializer, *choice.initializer]
    return as_model(
        onnx.helper.make_graph(nodes, "pollen-jax", per_frame.input, outputs, constants)
    )


def _parsed(*lines: str) -> list[onnx.NodeProto]:
    return list(onnx.parser.parse_graph("part () => () {" + "\n".join(lines) + "}").node)


def _crops(detector: Detector) -> dict[str, tuple[float, int]]:
    """The reach and the side of each crop that a grain needs."""
    namer, crops = detector.namer, {}
    if namer:
        crops["crop"] = (namer.reach, namer.settings.pixels)
    if namer and namer.vit and namer.known:
        crops["vit_crop"] = (VIT_REACH, image_side(namer.vit))
    return crops


def _per_frame(
    detector: Detector, size: tuple[int, int], working: tuple[int, int], scale: float
) -> Callable[[jax.Array], Arrays]:
    """What `Tile.read` and `Finder.guess` do, and the frame as RoiAlign takes it."""
    finder, border = replace(detector.finder, precision=PORTABLE), detector.tiling.border
    weights, (canvas_width, canvas_height) = jax.device_get(detector.weights), detector.tiling.usual
    # Resizing is linear, so OpenCV's answer for an identity matrix is its weights.
    across, down = (
        resized_to(np.eye(n, dtype=np.float32), (m, n)) for n, m in zip(size, working, strict=True)
    )
    factors = np.tile(np.divide(size, working), 2).astype(np.float32)
    reaches = [reach for reach, _ in _crops(detector).values()]
    margin = math.ceil(max(reaches, default=0) * detector.info.largest_grain * scale)

    def per_frame(image: jax.Array) -> Arrays:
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
        raw = finder.guess(weights, canvas[None]).at(0)
        boxes: Any = jnp.clip((raw.boxes - border) * factors, 0, np.array(size * 2, np.float32))

        extended = image.astype(jnp.float32).transpose(2, 0, 1)
        for axis in (1, 2) if margin else ():  # Its outermost pixels are repeated, as in `crop`.
            first, last = (jax.lax.index_in_dim(extended, n, axis) for n in (0, -1))
            extended = jnp.concatenate(
                [first.repeat(margin, axis), extended, last.repeat(margin, axis)], axis
            )
        guesses = (raw.boxes[None], raw.scores.T[None], boxes, raw.scores, raw.sigmas * factors)
        windows = [jnp.asarray(squares(boxes, reach)) + margin for reach in reaches]
        return *guesses, extended[None], *windows

    return per_frame


def _choice(detector: Detector, size: tuple[int, int]) -> Callable[..., jax.Array]:
    """Which candidates go on: what `without_fragments` and `Detector.search` leave of them."""

    def choice(boxes: jax.Array, scores: jax.Array, filled: jax.Array) -> jax.Array:
        ranks = np.arange(len(boxes), dtype=np.float32)
        stands: Any = (ranks < filled.astype(jnp.float32)) & (sizes(boxes).min(axis=1) > 0.5)
        if detector.config.detect.drop_fragments:
            is_cut = touches_edge(boxes, np.array([0, 0, *size], np.float32))
            pieces = is_fragment(boxes[:, None], is_cut[:, None], boxes)
            order = jnp.where(stands, ranks, len(ranks))
            beaten = (pieces | pieces.T) & (order[:, None] > order)
            stands &= beaten.astype(jnp.float32).sum(axis=1) < 1
        least = detector.calibration.least_finder_score if detector.namer else 0
        return stands & (scores.max(axis=1) >= least)

    return choice


def _per_grain(detector: Detector, scale: float) -> Callable[..., Arrays]:
    """What `Namer.named` and `Calibration.grains` do. The first result is whether it counts."""
    calibration, namer = detector.calibration, detector.namer
    thresholds = np.array(
        [calibration.taxon_thresholds.get(t, calibration.threshold) for t in detector.taxa]
    )

    def log_odds(share: jax.Array) -> jax.Array:
        share = jnp.clip(share, 1e-4, 1 - 1e-4)
        return jnp.log(share / (1 - share))

    def per_grain(
        box: jax.Array, scores: jax.Array, sigmas: jax.Array, *crops: jax.Array
    ) -> Arrays:
        is_familiar = jnp.array(True)
        if namer:
            crop, *for_vit = (jnp.round(each).transpose(1, 2, 0)[None] for each in crops)
            model, log_size = (
                namer.model.clone(precision=PORTABLE),
                namer.log_sizes(box[None], scale),
            )
            named, features = averaged_views(
                model, namer.settings.views, namer.weights, crop, log_size
            )
            if namer.known:
                frozen = vit_features(namer.vit, *for_vit) if namer.vit else None
                named, far, _ = judged(namer.known, Seen(named, log_size, features, frozen))
                if calibration.distance_weights:
                    is_familiar = calibration.strangeness(far)[0] <= 1
            scores = scores * named[0]
        a, b, c = calibration.grain_weights
        is_grain = jax.nn.sigmoid(a * log_odds(scores.max()) + b * log_odds(scores.sum()) + c)
        probabilities = jax.nn.softmax(jnp.log(scores + 1e-30) / calibration.temperature)
        likeliest, sureness = probabilities.argmax(), probabilities.max()
        counts = is_grain >= (jax.nn.one_hot(likeliest, len(thresholds)) * thresholds).sum()
        label = jnp.where((sureness >= SURE_TAXON) & is_familiar, likeliest, len(thresholds))
        sigmas *= calibration.sigma_factor
        return counts, box, is_grain * sureness, label, probabilities, sigmas

    return per_grain
