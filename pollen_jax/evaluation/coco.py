"""COCO's average precision, through pycocotools."""

import contextlib
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from pollen_jax.detections import Detections
from pollen_jax.structures import LabelledImage

_NO_SIZE = -1  # outside every range of areas, which is how pycocotools comes to ignore a box


def coco_metrics(
    images: Sequence[LabelledImage], found: Sequence[Detections]
) -> dict[str, float | None]:
    """With no limit on the detections an image, where COCO itself stops at 100."""
    taxa = sorted({box.taxon for image in images for box in image.grains})
    if not taxa:
        return dict.fromkeys(("ap", "ap50", "ap75", "small", "medium", "large"))
    ids = {taxon: id_ for id_, taxon in enumerate(taxa, start=1)}
    labels, results = [], []
    for number, (image, detections) in enumerate(zip(images, found, strict=True), start=1):
        for box in image.boxes:
            marks = {"iscrowd": int(box.role in ("crowd", "ignored"))}
            marks |= {"area": _NO_SIZE} if box.role == "difficult" else {}
            for taxon in taxa if box.role == "ignored" else {box.taxon} & ids.keys():
                labels.append(_annotation(number, ids[taxon], box[:4]) | marks)
        for edges, score, taxon in zip(
            detections.boxes, detections.scores, detections.labels, strict=True
        ):
            if taxon in ids:
                results.append(_annotation(number, ids[taxon], edges) | {"score": score})

    with contextlib.redirect_stdout(io.StringIO()):
        scorer = COCOeval(*(_indexed(a, len(images), len(taxa)) for a in (labels, results)), "bbox")
        scorer.params.maxDets = [max(1, *map(len, found))]
        scorer.evaluate()
        scorer.accumulate()
    precision = scorer.eval["precision"]  # [IoU, recall, taxon, size, 1], −1 where undefined
    parts = {
        "ap": precision[..., 0, :],
        "ap50": precision[0, ..., 0, :],
        "ap75": precision[5, ..., 0, :],
    }
    parts |= {size: precision[..., n, :] for n, size in enumerate(("small", "medium", "large"), 1)}
    return {k: float(np.mean(p[p >= 0])) if (p >= 0).any() else None for k, p in parts.items()}


def _annotation(image: int, category: int, edges: Any) -> dict[str, Any]:
    x1, y1, x2, y2 = map(float, edges)
    bbox = [x1, y1, x2 - x1, y2 - y1]
    return {"image_id": image, "category_id": category, "bbox": bbox, "area": bbox[2] * bbox[3]}


def _indexed(annotations: list[dict[str, Any]], images: int, taxa: int) -> COCO:
    """Built by hand, since `loadRes` fails on no detections."""
    coco = COCO()
    coco.dataset = {
        "images": [{"id": id_ + 1} for id_ in range(images)],
        "categories": [{"id": id_ + 1} for id_ in range(taxa)],
        "annotations": [a | {"id": id_} for id_, a in enumerate(annotations, start=1)],
    }
    coco.createIndex()
    return coco
