"""A detector as one ONNX graph, from a camera frame to its counted grains.

JAX gives the parts that have fixed shapes: one for the frame, one for its candidates, and one for
a single grain. ONNX's own operators join them where the number of grains varies.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx

from pollen_jax.data.images.crops import squares
from pollen_jax.data.images.frames import resized_to
from pollen_jax.detection.detector import Detector
from pollen_jax.export.to_onnx import as_model, to_onnx
from pollen_jax.models.convolution import PORTABLE
from pollen_jax.ops.boxes import sizes
from pollen_jax.ops.suppression import is_fragment, touches_edge

_OUTPUTS = ("boxes", "scores", "labels", "probabilities", "box_sigmas")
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
    settings, shape = detector.finder.settings, jax.ShapeDtypeStruct
    crops = {f"crop{n}": crop for n, crop in enumerate(detector.namer.crop_shapes)}
    classes, limit = len(detector.finder.classes), settings.max_detections
    model = detector.finder.network.model
    extras = sorted({*model.class_extras, *model.box_extras})
    raw = {
        "boxes": (4,),
        "scores": (classes,),
        "sigmas": (4,),
        **{f"extra_{n}": () for n in extras},
    }
    named = (*_OUTPUTS, *(f"extras_{name}" for name in extras))
    per_frame = to_onnx(
        _per_frame(detector, size, working, scale),
        {"image": shape((*size[::-1], 3), np.uint8)},
        (
            *("raw_boxes", "raw_scores", *(f"all_{name}" for name in raw), "planes"),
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
        **{f"one_{n}": shape(sides, np.float32) for n, sides in raw.items()},
        **{f"one_{n}": shape((3, side, side), np.float32) for n, (_, side) in crops.items()},
    }
    results = ("counts", *named)
    body = to_onnx(
        _per_grain(detector, scale, extras), one_grain, [f"its_{name}" for name in results]
    )

    scan = onnx.helper.make_node(
        "Scan",
        [f"each_{name}" for name in (*raw, *crops)],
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
        *_parsed(_CHOICE, *(f"each_{name} = Gather (all_{name}, scanned)" for name in raw)),
        *_parsed(*(_CROPS.format(name=name, side=side) for name, (_, side) in crops.items())),
        scan,
        *_parsed("is_counted = Slice (scanned_counts, one, end)"),
        *_parsed(*(_COUNTED.format(name=name) for name in named)),
    ]
    outputs = [
        onnx.helper.make_tensor_value_info(
            name, kind.elem_type, ["grains", *(axis.dim_value for axis in kind.shape.dim)]
        )
        for name, kind in zip(named, (o.type.tensor_type for o in body.output[1:]), strict=True)
    ]
    constants = [*per_frame.initializer, *choice.initializer]
    return as_model(
        onnx.helper.make_graph(nodes, "pollen-jax", per_frame.input, outputs, constants)
    )


def _parsed(*lines: str) -> list[onnx.NodeProto]:
    return list(onnx.parser.parse_graph("part () => () {" + "\n".join(lines) + "}").node)


def _per_frame(
    detector: Detector, size: tuple[int, int], working: tuple[int, int], scale: float
) -> Callable[[jax.Array], Arrays]:
    """What `Tile.read` and `FinderNetwork.predict` do, and the frame as RoiAlign takes it."""
    finder, weights = detector.finder, jax.device_get(detector.finder.weights)
    network = replace(finder.network, model=finder.network.model.clone(precision=PORTABLE))
    border, (canvas_width, canvas_height) = finder.tiling.border, finder.tiling.canvas_for(working)
    # Resizing is linear, so OpenCV's answer for an identity matrix is its weights.
    across, down = (
        resized_to(np.eye(n, dtype=np.float32), (m, n)) for n, m in zip(size, working, strict=True)
    )
    factors = np.tile(np.divide(size, working), 2).astype(np.float32)
    reaches = [crop.reach for crop in detector.namer.crop_shapes]
    margin = math.ceil(max(reaches, default=0) * finder.tiling.largest_grain * scale)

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
        raw = network.predict(weights, canvas[None]).at(0)
        boxes: Any = jnp.clip((raw.boxes - border) * factors, 0, np.array(size * 2, np.float32))

        extended = image.astype(jnp.float32).transpose(2, 0, 1)
        for axis in (1, 2) if margin else ():  # Its outermost pixels are repeated, as in `crop`.
            first, last = (jax.lax.index_in_dim(extended, n, axis) for n in (0, -1))
            extended = jnp.concatenate(
                [first.repeat(margin, axis), extended, last.repeat(margin, axis)], axis
            )
        per_anchor = (raw.boxes[None], raw.scores.T[None], boxes, raw.scores, raw.sigmas * factors)
        windows = [jnp.asarray(squares(boxes, reach)) + margin for reach in reaches]
        extras = (raw.extras[name] for name in sorted(raw.extras))
        return *per_anchor, *extras, extended[None], *windows

    return per_frame


def _choice(detector: Detector, size: tuple[int, int]) -> Callable[..., jax.Array]:
    """Which candidates go on: what `Finder.distinct` and `Detector.search` leave of them."""

    def choice(boxes: jax.Array, scores: jax.Array, filled: jax.Array) -> jax.Array:
        ranks = np.arange(len(boxes), dtype=np.float32)
        stands: Any = (ranks < filled.astype(jnp.float32)) & (sizes(boxes).min(axis=1) > 0.5)
        if detector.finder.settings.drop_fragments:
            is_cut = touches_edge(boxes, np.array([0, 0, *size], np.float32))
            pieces = is_fragment(boxes[:, None], is_cut[:, None], boxes)
            order = jnp.where(stands, ranks, len(ranks))
            beaten = (pieces | pieces.T) & (order[:, None] > order)
            stands &= beaten.astype(jnp.float32).sum(axis=1) < 1
        return stands & (scores.sum(axis=1) >= detector.least_objectness)

    return choice


def _per_grain(detector: Detector, scale: float, extras: Sequence[str]) -> Callable[..., Arrays]:
    """The namer and the calibration, for one box. The first result is whether it counts."""
    calibration = detector.calibration

    def per_grain(box: jax.Array, scores: jax.Array, sigmas: jax.Array, *rest: jax.Array) -> Arrays:
        finders, crops = dict(zip(extras, rest, strict=False)), rest[len(extras) :]
        pixels = [jnp.round(each).transpose(1, 2, 0)[None] for each in crops]
        naming = detector.namer.name_crops(box[None], scores[None], pixels, scale)
        objectness = detector.namer.second_look(scores.sum(keepdims=True), naming.embeddings)
        probabilities, novelty = naming.probabilities, None
        if detector.taught:
            objectness, probabilities, novelty = detector.taught.apply(
                box[None], objectness, probabilities, naming.embeddings
            )
        new = calibration.apply(objectness, probabilities, naming.distances, detector.taxa, novelty)
        outputs = new.scores[0], new.classes[0], new.probabilities[0]
        further = (naming.extras[n][0] if n in naming.extras else finders[n] for n in extras)
        return new.is_counted[0], box, *outputs, sigmas * calibration.sigma_factor, *further

    return per_grain
