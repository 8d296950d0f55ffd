"""The `score` command: any detector's results, as CSV or COCO."""

from pathlib import Path

from pollen_jax.data.options import DataOptions
from pollen_jax.evaluation.results_files import read_results
from pollen_jax.evaluation.scoring import OUTPUTS, Scores, score_held_out
from pollen_jax.files import output_folder
from pollen_jax.ops.suppression import suppress
from pollen_jax.workflows.held_out import open_held_out

SAME_GRAIN_IOU = 0.5


def score_results(
    path: Path, source: Path, options: DataOptions, split: str, threshold: float, out: Path | None
) -> Scores:
    """Average precision takes every detection; counts take one a grain, from `threshold` up."""
    with open_held_out([], source, options, split, has_others=True) as (data, held):
        ranked, taxa = read_results(path, data, held.data, options)
    sure = [found.select(found.scores >= threshold) for found in ranked]
    counted = [found.select(suppress(found.boxes, found.scores, SAME_GRAIN_IOU)) for found in sure]
    scores = score_held_out(held, ranked, counted, taxa)
    if out:
        with output_folder(out, OUTPUTS) as draft:
            scores.write(draft)
    return scores
