"""Applying files of decisions to a folder of results, so that no earlier decision is lost."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pollen_jax.console import log
from pollen_jax.data.labels.writer import write_set
from pollen_jax.errors import InputError, some_of
from pollen_jax.files import unused
from pollen_jax.review import format_1
from pollen_jax.review.decisions import (
    Decision,
    Decisions,
    Format1,
    merged,
    read_decisions,
    standing,
)
from pollen_jax.review.outcome import Outcome, check_places, outcome_of
from pollen_jax.review.subject import Subject
from pollen_jax.structures import LabelledSet

LABELS = "labels"
Read = Mapping[Path, list[Decision] | Format1]


def read_files(given: Sequence[Path], kept: Path | None = None) -> Read:
    """`kept` is the file in which an earlier call has left what it applied."""
    earlier = [kept] if kept and kept.exists() else []
    return {path: read_decisions(path) for path in (*earlier, *given)}


def applied(subject: Subject, files: Read, kept: Path | None = None) -> Outcome:
    """Merges the files, and says what came of them."""
    sets = {
        path: format_1.from_format_1(own, subject, path) if isinstance(own, Format1) else own
        for path, own in files.items()
    }
    if kept in sets and any(isinstance(own, Format1) for own in files.values()):
        # Such a file holds the whole of its review, so it takes the place of an earlier one.
        again = {d.id for path, own in sets.items() if path != kept for d in own}
        start = f"{format_1.PREFIX}{subject.count}"
        if gone := {d.id for d in sets[kept] if d.id.startswith(start)} - again:
            log.warning(f"{len(gone)} decisions of an earlier file of format 1 no longer apply.")
        sets[kept] = [d for d in sets[kept] if d.id not in gone]

    digests = {image.digest for image in subject.images} - {""}

    def is_for_these(decision: Decision) -> bool:
        return decision.count == subject.count or decision.digest in digests

    for path, own in sets.items():
        if own and path != kept and path.suffix != ".jsonl" and not any(map(is_for_these, own)):
            raise InputError(
                f"{path} was saved for other grains than these, in other images. Use it with the "
                "results that its page showed."
            )
        try:
            check_places(subject, standing(own))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error

    outcome = outcome_of(subject, merged(sets.values()))
    if files:
        log.info(f"Applied {', '.join(map(str, files))}: {outcome}.")
    if outcome.carried:
        log.info(f"{len(outcome.carried)} decisions are carried over from an earlier count.")
    if others := [d.image for d in standing(outcome.decisions) if not is_for_these(d)]:
        names = some_of(sorted(set(others)))
        log.warning(f"{len(others)} decisions are for other images, and do not apply: {names}.")
    if outcome.to_check_again:
        names = some_of(outcome.to_check_again)
        log.warning(f"This count has new grains in images that were checked. Check again: {names}.")
    return outcome


def keep(outcome: Outcome, path: Path) -> None:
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
