"""Commands that train and score."""

from pathlib import Path
from typing import Literal

from pollen_jax.cli.shared import AS_GIVEN, Flag, Json, Reading, print_scores, say, shown
from pollen_jax.console import log


def train(
    config: str,
    /,
    *overrides: str,
    data: Path,
    out: Path,
    distributed: Flag = False,
    coordinator: str | None = None,
    processes: int | None = None,
    process: int | None = None,
    options: Reading = AS_GIVEN,
) -> None:
    """Train a detector. The same command again resumes.

    Parameters
    ----------
    config
        A YAML file, or quick, best, paper/sigmoid, paper/bayesian_sigmoid, paper/softmax or
        paper/bayesian_softmax.
    overrides
        Settings as key=value, such as train.steps=500.
    data
        A folder, zip, label file or prepared set.
    out
        The run folder.
    distributed
        This is one of a job's several processes. Slurm supplies the next three options.
    coordinator
        HOST:PORT of process 0.
    processes
        How many there are.
    process
        This one's number, from 0.
    """
    from pollen_jax.config import load_config
    from pollen_jax.training import cluster

    settings = load_config(config, overrides)
    if distributed or (coordinator, processes, process) != (None, None, None):
        cluster.join(coordinator, processes, process)

    from pollen_jax.training import train as training

    best = training.train(settings, data, options, out).info.best
    if cluster.is_first():
        reached = (
            f" Its best validation mAP50 is {shown(best['val_map50'])}, at step {best['step']}."
            if best
            else ""
        )
        say(f"The run is in {out}.{reached}")


def evaluate(
    run: Path,
    /,
    *,
    data: Path,
    split: str = "test",
    out: Path | None = None,
    checkpoint: Literal["best", "latest"] = "best",
    scale: float | None = None,
    views: int | None = None,
    as_json: Json = False,
    options: Reading = AS_GIVEN,
) -> None:
    """Score a run's checkpoint on labelled data.

    Parameters
    ----------
    run
        A run folder.
    data
        A folder, zip, label file or prepared set. One that the run never saw, and that has no
        splits, is scored whole.
    split
        train, val, test or all.
    out
        The folder for tables and figures; by default RUN/evaluation/SPLIT.
    checkpoint
        Which of the run's checkpoints.
    scale
        Grains' width in pixels over that in the training files.
    views
        Average over 1, 2, 4 or 8 flips and turns, in place of the run's detect.views.
    """
    from pollen_jax.analysis import evaluating
    from pollen_jax.files import safe_file_name
    from pollen_jax.inference.detector import Detector

    detector = Detector.from_run(run, checkpoint, views)
    out = out or run / "evaluation" / safe_file_name(split)
    print_scores(
        evaluating.evaluate(detector, run, data, options, split, out, scale).summary, as_json
    )
    log.info(f"Tables and figures are in {out}.")


def score(
    detections: Path,
    /,
    *,
    data: Path,
    split: str = "test",
    out: Path | None = None,
    threshold: float = 0.5,
    as_json: Json = False,
    options: Reading = AS_GIVEN,
) -> None:
    """Score any detector's results on labelled data.

    Parameters
    ----------
    detections
        A CSV with the columns image,x1,y1,x2,y2,taxon,score, or COCO results.
    data
        A folder, zip, label file or prepared set. One without splits is scored whole.
    split
        train, val, test or all.
    out
        A folder for tables and figures.
    threshold
        The least score that counts in the confusion matrix and the count errors.
    """
    from pollen_jax.evaluation.results import score_results

    print_scores(score_results(detections, data, options, split, threshold, out).summary, as_json)


COMMANDS = (train, evaluate, score)
