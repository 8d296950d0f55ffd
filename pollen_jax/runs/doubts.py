"""Reasons not to trust any count that a checkpoint makes."""

from pollen_jax.runs.checkpoints import Checkpoint
from pollen_jax.runs.folder import Run

LEAST_MAP50 = 0.5


def doubts_about(run: Run, checkpoint: Checkpoint) -> list[str]:
    doubts = []
    if run.info.diverged:
        doubts.append(
            "The model's training diverged, and these are the last weights that it saved. Train "
            "it again with a lower optimizer.rate."
        )
    elif not run.info.finished:
        doubts.append("The model's training has not finished. Run its `train` command again.")
    if run.config.namer_kind == "frozen":  # The general finder's scores need no calibration.
        return doubts
    if not checkpoint.validation:
        doubts.append(
            "The model was not validated, so its scores are not calibrated, its error is unknown, "
            "and it cannot tell a strange grain."
        )
    elif (score := checkpoint.validation.val_map50) < LEAST_MAP50:
        doubts.append(
            f"The model has learnt little, or has diverged: its validation mAP50 is {score:.2f}. "
            "Check its labels, and train it for longer."
        )
    return doubts
