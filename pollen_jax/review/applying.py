"""Applying files of decisions to a folder of results, so that no earlier decision is lost."""

from pathlib import Path

from pollen_jax.console import log
from pollen_jax.data.labels.writer import write_set
from pollen_jax.errors import InputError, some_of
from pollen_jax.files import unused
from pollen_jax.review.decision_files import DecisionFiles
from pollen_jax.review.decisions import Decision, Decisions, active_decisions, merged
from pollen_jax.review.outcome import Outcome, check_places, outcome_of
from pollen_jax.review.review_set import ReviewSet
from pollen_jax.structures import LabelledSet

LABELS = "labels"


def apply_decisions(review_set: ReviewSet, files: DecisionFiles) -> Outcome:
    """Merges the files, and logs what came of them."""
    by_file = files.decisions_by_file(review_set)
    digests = {image.digest for image in review_set.images} - {""}

    def is_for_these_images(decision: Decision) -> bool:
        return decision.review_digest == review_set.digest or decision.image_digest in digests

    for path, own in by_file.items():
        # A journal, and what was applied before, may rightly be all about other images.
        is_from_a_page = path != files.applied and path.suffix != ".jsonl"
        if own and is_from_a_page and not any(map(is_for_these_images, own)):
            raise InputError(
                f"{path} was saved for other grains than these, in other images. Use it with the "
                "results that its page showed."
            )
        try:
            check_places(review_set, active_decisions(own))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error

    outcome = outcome_of(review_set, merged(by_file.values()))
    if by_file:
        log.info(f"Applied {', '.join(map(str, by_file))}: {outcome}.")
    if outcome.carried:
        log.info(f"{len(outcome.carried)} decisions are carried over from an earlier count.")
    if others := [
        d.image for d in active_decisions(outcome.decisions) if not is_for_these_images(d)
    ]:
        names = some_of(sorted(set(others)))
        log.warning(f"{len(others)} decisions are for other images, and do not apply: {names}.")
    if outcome.to_check_again:
        names = some_of(outcome.to_check_again)
        log.warning(f"This count has new grains in images that were checked. Check again: {names}.")
    return outcome


def save_applied(outcome: Outcome, path: Path) -> None:
    if outcome.decisions:
        path.write_text(Decisions(decisions=outcome.decisions).text(), encoding="utf-8")


def write_labels(data: LabelledSet, draft: Path, folder: Path) -> None:
    """`draft` will take the place of `folder`. If that would lose an image, `folder` is moved."""
    if data.images:
        write_set(data, "coco", draft)
        log.info(f"The labels of {len(data.images)} images are in {folder}.")
    if any(not (draft / file.relative_to(folder)).exists() for file in folder.glob("images/**/*")):
        aside = folder.rename(unused(folder.with_name(f"earlier_{folder.name}")))
        log.warning(f"The earlier labels have other images, and are now in {aside}.")
