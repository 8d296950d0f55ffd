"""Commands that train and score."""

import os
import sys
from collections import Counter
from pathlib import Path

from pollen_jax.cli.shared import (
    AS_GIVEN,
    Flag,
    Json,
    Plugins,
    Reading,
    load,
    print_comparison,
    print_scores,
    print_table,
    say,
    shown,
)
from pollen_jax.console import log
from pollen_jax.errors import InputError


def train(
    config: str,
    /,
    *overrides: str,
    data: Path,
    out: Path,
    decisions: tuple[Path, ...] = (),
    distributed: Flag = False,
    coordinator: str | None = None,
    processes: int | None = None,
    process: int | None = None,
    plugin: Plugins = (),
    options: Reading = AS_GIVEN,
) -> None:
    """Train a detector. The same command again resumes.

    Parameters
    ----------
    config
        A YAML file, or short, quick, best, paper/sigmoid, paper/bayesian_sigmoid, paper/softmax or
        paper/bayesian_softmax.
    overrides
        Settings as key=value, such as train.steps=500.
    data
        A folder, zip, label file or prepared set or, with --decisions, a folder of predictions.
    out
        The run folder.
    decisions
        A file that the review page has saved. The grains that were named or confirmed are learnt.
        May be repeated.
    distributed
        This is one of a job's several processes. Slurm supplies the next three options.
    coordinator
        HOST:PORT of process 0.
    processes
        How many there are.
    process
        This one's number, from 0.
    """
    from pollen_jax.config import load_config, own_keys, parse_overrides
    from pollen_jax.training import cluster

    settings = load_config(config, overrides)
    is_shared = distributed or (coordinator, processes, process) != (None, None, None)
    if is_shared and not cluster.join(coordinator, processes, process, settings.train):
        return

    from pollen_jax.workflows import train as workflow

    load(plugin)
    own = own_keys(config, parse_overrides(overrides))
    info = workflow.train(settings, data, options, out, own, decisions).info
    best = info.best
    if cluster.is_first():
        reached = (
            f" Its best validation mAP50 is {shown(best.val_map50)}, at step {best.step}."
            if best
            else ""
        )
        say(f"The run is in {out}.{reached}")
        if info.labels_from != "people":
            say("That is against program-made labels. Check its first counts on the review page.")


def evaluate(
    run: Path,
    /,
    *,
    data: Path,
    split: str = "test",
    out: Path | None = None,
    checkpoint: str = "best",
    scale: float | None = None,
    views: int | None = None,
    as_json: Json = False,
    plugin: Plugins = (),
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
        The folder for tables and figures; by default RUN/evaluation/SPLIT, or SPLIT-CHECKPOINT.
    checkpoint
        best, latest, or the step of one that the run has kept.
    scale
        Grains' width in pixels over that in the training files.
    views
        Average over 1, 2, 4 or 8 flips and turns, in place of the run's detect.views.
    """
    from pollen_jax.runs.folder import Run
    from pollen_jax.workflows import evaluate as workflow

    load(plugin)
    which = int(checkpoint) if checkpoint.isdecimal() else checkpoint
    scores = workflow.evaluate(Run.open(run), data, options, split, which, scale, views, out)
    print_scores(scores.summary, as_json)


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
    from pollen_jax.workflows.score import score_results

    print_scores(score_results(detections, data, options, split, threshold, out).summary, as_json)


def compare(
    *models: str,
    data: Path,
    split: str = "test",
    as_json: Json = False,
    plugin: Plugins = (),
    options: Reading = AS_GIVEN,
) -> None:
    """Score runs, or any detectors' results, on the same images, with paired intervals.

    Parameters
    ----------
    models
        Two or more run folders, or files that `score` reads.
    data
        A folder, zip, label file or prepared set. For another detector, the one that it was
        trained from.
    split
        train, val, test or all.
    """
    from pollen_jax.workflows import compare as workflow

    load(plugin)
    print_comparison(workflow.compare(models, data, options, split), as_json)


def audit(
    run: Path,
    /,
    *,
    data: Path,
    out: Path,
    split: str = "test",
    scale: float | None = None,
    decisions: tuple[Path, ...] = (),
    plugin: Plugins = (),
    options: Reading = AS_GIVEN,
) -> None:
    """Rank the labels most likely to be wrong, with a suggestion and a picture for each.

    Parameters
    ----------
    run
        A run folder. It may have been trained on this very data.
    data
        A folder, zip, label file or prepared set.
    out
        The folder for suspects.csv, the pictures and the review page.
    split
        train, val, test or all.
    scale
        Grains' width in pixels over that in the training files.
    decisions
        A file that the review page has saved. The whole set, corrected, goes to OUT/labels. May be
        repeated.
    """
    from pollen_jax.workflows import audit as workflow

    load(plugin)
    suspects = workflow.audit(run, data, options, split, out, scale, decisions)
    print_table(("reason", "suspects"), Counter(s.reason for s in suspects).most_common())
    rest = "" if split == "all" else " --split all takes in every split."
    say(f"Open {out / 'review.html'} to go through them.{rest}")


def embed(
    *runs: Path,
    data: Path,
    out: Path,
    split: str = "test",
    scale: float | None = None,
    plugin: Plugins = (),
    options: Reading = AS_GIVEN,
) -> None:
    """Save a vector for each labelled grain, say how well taxa separate, and draw their UMAP.

    Parameters
    ----------
    runs
        Run folders, which are drawn side by side. The first one's split is used.
    data
        A folder, zip, label file or prepared set.
    out
        The folder for the vectors and the figure.
    split
        train, val, test or all.
    scale
        Grains' width in pixels over that in the training files.
    """
    from pollen_jax.workflows.embed import embed_runs

    load(plugin)
    results = embed_runs(runs, data, options, split, out, scale)
    rows = ((name, *result) for name, result in results.items())
    print_table(("run", "silhouette", "nearest neighbour right"), rows)


def experiment(
    config: str,
    /,
    *overrides: str,
    data: Path,
    out: Path,
    shard: str = "0/1",
    plugin: Plugins = (),
    options: Reading = AS_GIVEN,
) -> None:
    """Run models × subsets × seeds, and write the tables. The same command again resumes.

    Parameters
    ----------
    config
        A YAML file, or experiments/paper or experiments/small.
    overrides
        Settings as key=value, of the experiment (seeds=[0,1]) or of every run (train.steps=50).
    data
        A folder, zip, label file or prepared set.
    out
        The folder for runs and tables.
    shard
        I/N: do only every Nth run, from number I. Without it, any number of processes share the
        runs out among themselves.
    """
    from pollen_jax.workflows.experiment import run_experiment

    load(plugin)
    if failures := run_experiment(config, overrides, data, options, out, shard):
        raise InputError("\n".join([f"{len(failures)} runs have failed:", *failures]))


def fetch(config: str, /, *overrides: str, plugin: Plugins = ()) -> None:
    """Download a config's pretrained weights for a job without network, and print their path.

    Parameters
    ----------
    config
        As for `train` or `experiment`.
    overrides
        Likewise.
    """
    from pollen_jax.workflows import fetch as workflow

    load(plugin)
    say("\n".join(map(str, workflow.fetch(config, overrides))) or "Nothing more to download.")


def check_gpu(
    *, out: Path = Path("gpu-check.json"), small: Flag = False, torch_python: str | None = None
) -> int:
    """Check that this machine's GPUs train rightly, and time them. Exits 1 if a check fails.

    Parameters
    ----------
    out
        The file for the verdict and the figures.
    small
        With a tiny network, which a CPU can get through. Its timings mean nothing.
    torch_python
        A Python that has torchvision, to time beside us; by default this one.
    """
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # leaves room for torchvision
    from pollen_jax.workflows import check_gpu as workflow

    result = workflow.check_gpu(out, small, torch_python or sys.executable)
    checks = result["checks"]
    rows = ((name, "pass" if found["passed"] else "FAIL") for name, found in checks.items())
    print_table(("check", "result"), rows)
    for name, found in checks.items():
        if "error" in found:
            log.warning(f"{name}: {found['error']}")
    if hours := checks.get("speed", {}).get("paper_run_hours"):
        say(f"One of the paper's runs would take about {hours:.1f} hours on one of these devices.")
    say(f"Verdict: {result['verdict']}. The figures are in {out}.")
    return 0 if result["verdict"] == "pass" else 1


COMMANDS = (check_gpu, fetch, train, evaluate, score, compare, audit, embed, experiment)
