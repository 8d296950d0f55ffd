"""Ultralytics' side of `against_yolo.py`. It runs in the peer's environment, and prints JSON."""

import contextlib
import csv
import json
import os
import sys
import time
from pathlib import Path

os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false"}

with contextlib.redirect_stdout(sys.stderr):
    import torch
    from ultralytics import YOLO

MODEL = "yolo26n"  # its smallest
CORES = len(os.sched_getaffinity(0))


def train(data: str, work: str, side: str, epochs: str, weights: str = "") -> dict[str, float]:
    """With its own defaults. Writes the best epoch's detections, for `score`."""
    model, began, ends = YOLO(weights or f"{MODEL}.yaml"), [], []
    # Left to itself, it keeps one core idle.
    model.add_callback("on_train_epoch_start", lambda _: torch.set_num_threads(CORES))
    model.add_callback("on_train_start", lambda _: began.append(time.monotonic()))
    model.add_callback("on_fit_epoch_end", lambda _: ends.append(time.monotonic()))
    settings = {"imgsz": int(side), "epochs": int(epochs), "project": work, "name": "run"}
    model.train(data=f"{data}/data.yaml", exist_ok=True, plots=False, cache="ram", **settings)
    with Path(work, "detections.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(("image", "x1", "y1", "x2", "y2", "taxon", "score"))
        for folder in ("valid", "test"):
            for found in model.predict(f"{data}/{folder}/images", conf=0.001, stream=True):
                for *box, score, label in found.boxes.data.tolist():
                    writer.writerow((Path(found.path).name, *box, found.names[int(label)], score))
    return {"epoch_seconds": (ends[int(epochs) - 1] - began[0]) / int(epochs)}


def predict(weights: str, images: str, side: str) -> dict[str, float]:
    model = YOLO(weights)
    model.add_callback("on_predict_batch_start", lambda _: torch.set_num_threads(CORES))
    start = time.monotonic()
    count = sum(1 for _ in model.predict(images, imgsz=int(side), stream=True, verbose=False))
    return {"images_a_second": count / (time.monotonic() - start)}


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        result = {"train": train, "predict": predict}[sys.argv[1]](*sys.argv[2:])
    print(json.dumps(result))
