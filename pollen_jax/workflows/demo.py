"""The `demo` command, which calls what the other commands call."""

import shutil
from pathlib import Path

from pollen_jax.config import load_config
from pollen_jax.console import log
from pollen_jax.counting.options import PredictOptions
from pollen_jax.data.images.drawn import write_slides
from pollen_jax.data.options import DataOptions
from pollen_jax.detection.loading import load_detector
from pollen_jax.evaluation.scoring import Scores
from pollen_jax.files import new_folder, output_folder
from pollen_jax.reports.options import ReportOptions
from pollen_jax.workflows.evaluate import evaluate
from pollen_jax.workflows.predict import predict
from pollen_jax.workflows.report import report
from pollen_jax.workflows.train import train

SLIDES, NEW_SLIDES = 160, 28


def draw_labelled_slides(folder: Path, count: int = SLIDES, seed: int = 0) -> None:
    with output_folder(folder, ("images", "bboxes.csv")) as draft:
        write_slides(draft, count, seed)


def draw_sample(folder: Path, seed: int) -> None:
    """Images alone. A folder with our manifest would be taken for results, and not be counted."""
    if not folder.exists():
        with new_folder(folder) as draft:
            write_slides(draft / "set", NEW_SLIDES // 2, seed)
            for image in sorted((draft / "set" / "images").iterdir()):
                image.rename(draft / image.name)
            shutil.rmtree(draft / "set")


def run_demo(out: Path) -> Scores:
    data, new, run = out / "data", out / "new_slides", out / "run"
    log.info(f"Drawing {SLIDES} labelled slides into {data}.")
    draw_labelled_slides(data, SLIDES)
    draw_labelled_slides(new, NEW_SLIDES, seed=1)

    trained = train(load_config("demo"), data, DataOptions(), run)
    detector = load_detector(run)
    scores = evaluate(trained, data, DataOptions())
    predict(detector, [new / "images"], out / "predictions", PredictOptions())
    report(out / "predictions", out / "report", ReportOptions())
    return scores
