"""Applying files of decisions to a folder of results, so that no earlier decision is lost."""

from pathlib import Path

from pollen_jax.console import log
from pollen_jax.data.labels.writer import write_set
from pollen_jax.errors import InputError, some_of
from pollen_jax.files import unused, write_text
from pollen_jax.review.decision_files import DecisionFiles, read_decisions
from pollen_jax.review.decisions import Decision, Decisions, active_decisions, merged
from pollen_jax.review.outcome import Outcome, check_places, outcome_of
from pollen_jax.review.review_set import ReviewSet
from pollen_jax.structures import LabelledSet

LABELS, APPLIED = "labels", "applied_decisions.json"


def applied_files(count: Path) -> list[Path]:
    """Where the decisions lie that reports on a folder of predictions have applied.

    Earlier releases kept them only in the report's folder.
    """
    return [count / APPLIED, count / "report" / APPLIED]


def applied_decisions(count: Path) -> list[Decision]:
    return merged(read_decisions(file) for file in applied_files(count) if file.exists())


def apply_decisions(review_set: ReviewSet, files: DecisionFiles) -> Outcome:
    """Merges the files, and logs what came of them."""
    by_file = files.decisions_by_file(review_set)
    digests = {image.digest for image in review_set.images} - {""}

    def is_for_these_images(decision: Decision) -> bool:
        return decision.review_digest == review_set.digest or decision.image_digest in digests

    for path, own in by_file.items():
        # A journal, and what was applied before, may rightly be all about other images.
        is_from_a_page = path not in files.applied and path.suffix != ".jsonl"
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
        log.info(f"Applied {', '.join(map(str, by_file))}: {outcome.summary()}.")
    if outcome.carried:
        log.info(f"{len(outcome.carried)} decisions are carried over from an earlier count.")
    if others := [
        d.image for d in active_decisions(outcome.decisions) if not is_for_these_images(d)
    ]:
        names = some_of(sorted(set(others)))
        log.warning(f"{len(others)} decisions are for other images, and do not apply: {names}.")
    grouped = (d for d in active_decisions(outcome.decisions) if d.id in outcome.unseen)
    earlier = (d for d in grouped if d.review_digest != review_set.digest and d.verdict == "grain")
    if gone := sum(is_for_these_images(d) and d.id not in outcome.carried for d in earlier):
        log.warning(
            f"{gone} grains that were named only along with a group have no box in this count, "
            "and are not counted. A check allows for any that are real."
        )
    if outcome.to_check_again:
        names = some_of(outcome.to_check_again)
        log.warning(f"This count has new grains in images that were checked. Check again: {names}.")
    return outcome


def save_applied(outcome: Outcome, path: Path) -> None:
    if outcome.decisions:
        write_text(path, Decisions(decisions=outcome.decisions).text())


def keep_with_count(outcome: Outcome, count: Path) -> None:
    """So that a later report into another folder has these decisions too."""
    try:
        save_applied(outcome, count / APPLIED)
    except OSError as error:
        log.warning(
            f"The decisions cannot be kept in {count} ({error.strerror}). For a report into "
            "another folder, give them again."
        )


def save_decisions(decisions: list[Decision], path: Path) -> None:
    """Any other file at `path` is refused, and one with further decisions is moved aside."""
    if path.suffix == ".jsonl":
        raise InputError(f"{path}: only the app's journal ends in .jsonl. End the name in .json.")
    if path.exists():
        try:
            earlier = {decision.id for decision in read_decisions(path)}
        except InputError as error:
            raise InputError(f"{path} exists, and is not ours to replace. Name another.") from error
        if earlier - {decision.id for decision in decisions}:
            aside = unused(path.with_name(f"earlier_{path.name}"))
            log.warning(f"{path} had other decisions, which are now in {path.rename(aside)}.")
    write_text(path, Decisions(decisions=decisions).text())


def write_labels(data: LabelledSet, draft: Path, folder: Path) -> None:
    """`draft` will take the place of `folder`. If that would lose an image, `folder` is moved."""
    if data.images:
        write_set(data, "coco", draft)
        log.info(f"The labels of {len(data.images)} images are in {folder}.")
    if any(not (draft / file.relative_to(folder)).exists() for file in folder.glob("images/**/*")):
        aside = folder.rename(unused(folder.with_name(f"earlier_{folder.name}")))
        log.warning(f"The earlier labels have other images, and are now in {aside}.")
