"""torchvision's side of the benchmarks. It runs in its own environment, and prints JSON."""

import csv
import json
import math
import random
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

STARTED = time.monotonic()

import numpy as np  # noqa: E402 (loading counts as start-up)
import timm  # noqa: E402
import torch  # noqa: E402
import torchvision  # noqa: E402
from torchvision.io import decode_image  # noqa: E402
from torchvision.models import detection  # noqa: E402
from torchvision.ops.feature_pyramid_network import LastLevelP6P7  # noqa: E402

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
torch.backends.cudnn.benchmark = True
# A processor without bfloat16 emulates it, far slower than float32.
FASTEST = "bfloat16" if DEVICE == "cuda" or torch.cpu._is_avx512_bf16_supported() else "float32"


def network(kind: str, taxa: int, side: int) -> torch.nn.Module:
    """`stock` is ResNet-50 with P3–P7; `small` has the layers and anchors of our single stage."""
    name = "resnet50" if kind == "stock" else "resnet18"
    body = getattr(torchvision.models, name)(norm_layer=torchvision.ops.FrozenBatchNorm2d)
    body.load_state_dict(timm.create_model(f"{name}.a1_in1k", pretrained=True).state_dict())
    for path, weight in body.named_parameters():  # the stem and first stage stay, as by default
        weight.requires_grad_(path.startswith(("layer2", "layer3", "layer4")))
    with_pyramid = detection.backbone_utils.BackboneWithFPN
    if kind == "stock":
        layers = {"layer2": "0", "layer3": "1", "layer4": "2"}
        backbone = with_pyramid(body, layers, [512, 1024, 2048], 256, LastLevelP6P7(2048, 256))
        model = detection.RetinaNet(backbone, taxa, side, side)
    else:
        backbone = with_pyramid(body, {"layer2": "0", "layer3": "1"}, [128, 256], 64)
        backbone.fpn.extra_blocks = None
        # Its matcher needs an IoU of 0.5, so it gets three sizes a level where ours has one.
        anchors = detection.anchor_utils.AnchorGenerator(
            ((26, 36, 52), (72, 104, 144)), ((1.0,),) * 2
        )
        model = detection.RetinaNet(backbone, taxa, side, side, anchor_generator=anchors)
        for head in (model.head.classification_head, model.head.regression_head):
            head.conv = head.conv[:1]
            head.conv[0][1] = torch.nn.LeakyReLU(0.1)
            torch.nn.init.kaiming_uniform_(head.conv[0][0].weight, nonlinearity="relu")
    return model.to(DEVICE, memory_format=torch.channels_last)


def mixed(precision: str) -> torch.autocast:
    return torch.autocast(DEVICE, torch.bfloat16, enabled=precision == "bfloat16")


def learn(model: torch.nn.Module, optimizer: Any, examples: list[Any], precision: str) -> None:
    with mixed(precision):
        loss = sum(model(*map(list, zip(*examples, strict=True))).values())
    optimizer.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 10)
    optimizer.step()


def labels_of(data: Path, split: str) -> dict[str, list[list[str]]]:
    rows: dict[str, list[list[str]]] = {}
    for name, *box in csv.reader((data / f"bboxes_{split}.csv").read_text().splitlines()):
        rows.setdefault(name, []).extend([box] if box[0] else [])
    return rows


def examples_of(data: Path, taxa: list[str]) -> Iterator[Any]:
    """Endless, with flips and quarter turns of the square images."""
    items = list(labels_of(data, "train").items())
    while True:
        for name, rows in random.sample(items, len(items)):
            image = decode_image(str(data / "images" / name)) / 255
            boxes = torch.tensor([list(map(float, row[:4])) for row in rows]).reshape(-1, 4)
            for axis in (2, 1, 2)[random.randrange(2) : 2 + random.randrange(2)]:
                image, boxes = image.transpose(1, 2), boxes[:, [1, 0, 3, 2]]
                if random.random() < 0.5:
                    image, edges = image.flip(axis), [2 - axis, 4 - axis]
                    boxes[:, edges] = image.shape[axis] - boxes[:, edges[::-1]]
            labels = torch.tensor([taxa.index(row[4]) for row in rows], dtype=torch.int64)
            yield image.to(DEVICE), {"boxes": boxes.to(DEVICE), "labels": labels.to(DEVICE)}


def train(kind: str, folder: str, seconds: str, rate: str, out: str) -> dict[str, float]:
    """One cycle of AdamW that ends `seconds` after start-up, then detections for val and test."""
    data = Path(folder)
    random.seed(0)
    torch.manual_seed(0)
    taxa = sorted({row[4] for rows in labels_of(data, "train").values() for row in rows})
    model = network(kind, len(taxa), 416 if kind == "stock" else 320).train()
    optimizer = torch.optim.AdamW([w for w in model.parameters() if w.requires_grad], fused=True)
    examples, steps, first = examples_of(data, taxa), 0, time.monotonic()
    while (done := (time.monotonic() - first) / (STARTED + float(seconds) - first)) < 1:
        factor = min(0.05 + done / 0.05, (1 + math.cos(math.pi * done)) / 2)
        optimizer.param_groups[0]["lr"] = float(rate) * factor
        batch = [next(examples) for _ in range(2 if kind == "stock" else 4)]
        learn(model, optimizer, batch, FASTEST)
        steps += 1
    model.score_thresh = 0.02
    names = [*labels_of(data, "val"), *labels_of(data, "test")]
    _detect(model, [data / "images" / name for name in names], taxa, Path(out))
    return {"steps": steps}


def _detect(model: torch.nn.Module, paths: list[Path], taxa: list[str], out: Path) -> None:
    model.eval()
    with out.open("w", newline="") as file, torch.inference_mode(), mixed(FASTEST):
        writer = csv.writer(file)
        writer.writerow(("image", "x1", "y1", "x2", "y2", "taxon", "score"))
        for start in range(0, len(paths), 2):
            pair = paths[start : start + 2]
            results = model([decode_image(str(path)).to(DEVICE) / 255 for path in pair])
            for path, found in zip(pair, results, strict=True):
                columns = (found[key].tolist() for key in ("boxes", "labels", "scores"))
                writer.writerows(
                    (path.name, *b, taxa[n], s) for b, n, s in zip(*columns, strict=True)
                )


def features(name: str, path: str) -> dict[str, float]:
    """Replace the normalised images [B, H, W, 3] in an .npz by the published network's features."""
    images = torch.from_numpy(np.load(path)["arr_0"]).permute(0, 3, 1, 2)
    if name == "dinov2":
        from transformers import Dinov2Model

        with torch.inference_mode():
            tokens = Dinov2Model.from_pretrained("facebook/dinov2-small")(images).last_hidden_state
        np.savez(path, torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1).numpy())
        return {}
    model = timm.create_model(f"{name}.a1_in1k", pretrained=True, features_only=True).eval()
    with torch.inference_mode():
        stages = model(images)[1:]
    np.savez(path, *(stage.permute(0, 2, 3, 1).numpy() for stage in stages))
    return {}


if __name__ == "__main__":
    tasks: dict[str, Any] = {f.__name__: f for f in (train, features)}
    print(json.dumps(tasks[sys.argv[1]](*sys.argv[2:])))
