"""What `speed` times, in torchvision. It is a script, so that PyTorch may live in another Python.

python torchvision_side.py training|inference PRECISION SIDE BATCH FROZEN_STAGES REPEATS
"""

import statistics
import sys
import time
from typing import Any

import torch
import torchvision
from torchvision.models import detection
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

TAXA, WARM_UPS = 20, 2
STAGES = ("conv1", "layer1", "layer2", "layer3", "layer4")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def retinanet(side: int, frozen_stages: int) -> Any:
    body = torchvision.models.resnet50(norm_layer=torchvision.ops.FrozenBatchNorm2d)
    for path, weight in body.named_parameters():
        weight.requires_grad_(path.startswith(STAGES[frozen_stages:]))
    for path, scale in body.named_buffers():
        if path.endswith("bn3.weight"):  # or random weights would blow the features up
            scale.fill_(0.2)
    layers = {"layer2": "0", "layer3": "1", "layer4": "2"}
    backbone = detection.backbone_utils.BackboneWithFPN(
        body, layers, [512, 1024, 2048], 256, LastLevelP6P7(2048, 256)
    )
    model = detection.RetinaNet(backbone, TAXA, side, side)
    return model.to(DEVICE, memory_format=torch.channels_last)


def seconds_an_image(
    task: str, precision: str, side: int, batch: int, frozen_stages: int, repeats: int
) -> float:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # as on our side
    model = retinanet(side, frozen_stages).train(task == "training")
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.Adam(trained, 1e-5, fused=True)
    boxes = torch.tensor([[n, 1, n + 1.5, 2.5] for n in range(8)], device=DEVICE) * side / 10
    targets = [{"boxes": boxes, "labels": torch.arange(8, device=DEVICE)}] * batch
    images = [torch.rand(3, side, side, device=DEVICE) for _ in range(batch)]
    times = []
    for _ in range(WARM_UPS + repeats):
        start = time.perf_counter()
        mixed = torch.autocast(DEVICE, torch.bfloat16, enabled=precision == "bfloat16")
        with mixed, torch.inference_mode(not model.training):
            outputs = model(images, targets if model.training else None)
        if model.training:
            optimizer.zero_grad()
            torch.stack(list(outputs.values())).sum().backward()
            torch.nn.utils.clip_grad_norm_(trained, 10)
            optimizer.step()
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[WARM_UPS:]) / batch


if __name__ == "__main__":
    task, precision, *sizes = sys.argv[1:]
    print(seconds_an_image(task, precision, *map(int, sizes)))
