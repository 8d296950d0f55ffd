"""Where a sample stands, from what is on disk: added, counted, checked or issued."""

import contextlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from pollen_jax.errors import InputError, explained, some_of
from pollen_jax.files import digest
from pollen_jax.laboratory.counts import ORIGIN, Origin, counts_of
from pollen_jax.laboratory.details import cells_of
from pollen_jax.laboratory.folder import Laboratory
from pollen_jax.laboratory.reviews import SampleReview
from pollen_jax.laboratory.revisions import Contents, Revision, current
from pollen_jax.laboratory.samples import CountOptions, Sample, image_names
from pollen_jax.laboratory.settings import Settings
from pollen_jax.laboratory.stored import Stored, digest_of
from pollen_jax.review.applying import applied_files
from pollen_jax.review.decisions import Decision
from pollen_jax.version import VERSION

State = Literal["added", "counted", "checked", "issued"]
NextStep = Literal["add images", "count", "mend images", "check", "issue", ""]


class Facts(Stored):
    """facts.json: what takes too long to work out for every row of a list. It may be deleted."""

    key: str  # changes with the images, the count and the decisions
    taxa: list[str]  # as the count and the decisions store them
    merged: list[list[str]]  # those of them that had one name
    options: CountOptions  # of the count
    changes: dict[str, str]  # what has become of an image since the count, by its name
    failed: dict[str, str]  # why an image could not be read, likewise
    decisions: int
    authors: list[str]
    is_checked: bool
    contents: Contents


class Status(NamedTuple):
    state: State
    next_step: NextStep
    note: str
    images: int
    facts: Facts | None = None  # None unless it has a count that holds
    report: Revision | None = None  # the current one


def status_of(lab: Laboratory, sample: Sample, reports: dict[str, list[Revision]]) -> Status:
    """`reports` are the register's."""
    report, images = current(reports.get(sample.id)), 0
    try:
        files = sample.files()
        images = len(image_names(files))
        return _status(lab, sample, files, images, report)._replace(report=report)
    except (InputError, OSError) as error:
        return Status("added", "count", explained(error), images, report=report)


def _status(
    lab: Laboratory,
    sample: Sample,
    files: dict[str, tuple[int, int]],
    images: int,
    report: Revision | None,
) -> Status:
    if missing := [name for name in sample.record.awaited if name not in files]:
        note = f"{len(missing)} of its files have not arrived: {some_of(missing, 3)}."
        return Status("added", "add images", note, images)
    if not images and report:  # They have been archived, which does not change what they held.
        if not (changes := differences(report, report.contents, particulars(sample))):
            return Status("issued", "", "Its images are no longer here.", 0)
        note = f"Since report {report.number} was issued: {' '.join(changes)}"
        return Status("added", "add images", f"{note} A revision needs its images.", 0)
    if not images:
        return Status("added", "add images", "It has no images.", 0)
    if not (counts := counts_of(sample)):
        return Status("added", "count", "", images)
    facts = _facts(lab, sample, files, counts[-1])
    if facts.changes:
        kinds = Counter(facts.changes.values())
        told = ", ".join(f"{n} {change}" for change, n in sorted(kinds.items()))
        return Status("added", "count", f"Its images have changed since the count: {told}.", images)
    if facts.options != sample.record.options:
        return Status(
            "added", "count", "Its count was made with other options than it has.", images
        )
    if facts.failed:
        note = f"These could not be read: {some_of(list(facts.failed), 3)}."
        return Status("counted", "mend images", note, images, facts)

    note = ""
    if report:
        if not (changes := differences(report, facts.contents, particulars(sample))):
            # A new name for a taxon would otherwise reopen years of reports.
            changes = changes_of_taxa(report, lab.settings())
            return Status(
                "issued", "", "Since then: " * bool(changes) + " ".join(changes), images, facts
            )
        note = f"Since report {report.number} was issued: {' '.join(changes)}"
    if facts.is_checked:
        return Status("checked", "issue", note, images, facts)
    return Status("counted", "check", note, images, facts)


def particulars(sample: Sample) -> dict[str, str]:
    """All that a person has said about it, and that its report states."""
    objective = sample.record.options.objective
    lens = {"objective": objective.name} if objective else {}
    if objective and objective.microns_per_pixel:
        lens["pixel size"] = f"{objective.microns_per_pixel:g} µm"
    return {"name": sample.name, "kind": sample.record.kind, **lens, **cells_of(sample)}


def differences(report: Revision, now: Contents, details: dict[str, str]) -> list[str]:
    """In words."""
    then = report.contents
    found = [
        f"{key.capitalize()}: {report.details.get(key, 'none')} → {details.get(key, 'none')}."
        for key in dict.fromkeys([*report.details, *details])
        if report.details.get(key) != details.get(key)
    ]
    for verb, one, other in (("added", now, then), ("removed", then, now)):
        known = set(other.images.values())
        if names := [name for name, own in one.images.items() if own not in known]:
            found.append(f"Images {verb}: {some_of(names, 3)}.")
    if then.count != now.count:
        found.append(f"It was counted again, with {now.model or 'the general finder'}.")
    if then.decisions != now.decisions:
        found.append("The decisions of its check have changed.")
    if then.second_check != now.second_check:
        found.append("A second check has new decisions.")
    return found


def changes_of_taxa(report: Revision, settings: Settings) -> list[str]:
    found = []
    for stored, (name, role, group) in report.taxa.items():
        now, taxon = settings.current_name(stored), settings.taxon(stored, report.kind)
        if now != name:
            found.append(f"{name} is now called {now}.")
        if (taxon.role, taxon.group) != (role, group):
            found.append(f"{now} has another {'role' if taxon.role != role else 'group'}.")
    return list(dict.fromkeys(found))


def _facts(
    lab: Laboratory, sample: Sample, files: dict[str, tuple[int, int]], count: Path
) -> Facts:
    written = [count / "predictions.json", count / ORIGIN, *applied_files(count)]
    key = digest_of(
        [VERSION, sample.id, count.name],
        sorted(files.items()),
        [file.stat().st_mtime_ns for file in written if file.exists()],
        [journal.last_change(sample.id) for journal in (lab.journal, lab.second_checks)],
    )
    path, settings = sample.own_folder / "facts.json", lab.settings()
    with contextlib.suppress(InputError):
        if (facts := Facts.read(path)).key == key and facts.merged == _merged(facts.taxa, settings):
            return facts
    review = SampleReview(lab, sample, count=count)
    decisions, predictions = review.decisions(), review.count.predictions
    second, _ = lab.second_checks.read(sample.id, (), 0)
    taxa = sorted({*predictions.taxa, *(d.taxon for d in decisions if d.verdict == "grain")})
    session = review.session() if decisions and not review.count.changes else None
    origin = Origin.read(count / ORIGIN)
    facts = Facts(
        key=key,
        taxa=taxa,
        merged=_merged(taxa, settings),
        options=origin.options,
        changes=dict(review.count.changes),
        failed={image.name: image.problem for image in predictions.images if image.problem},
        decisions=len(decisions),
        authors=sorted({decision.by for decision in decisions} - {""}),
        is_checked=bool(session and session.check(sample.name).has_ended),
        contents=Contents(
            images={image.name: image.digest for image in predictions.images},
            model=origin.model,
            model_digest=predictions.model_digest,
            count=digest_of(
                digest(count / "detections.csv"),
                [image.microns_per_pixel for image in predictions.images],
            ),
            decisions=_digest_of_decisions(decisions),
            second_check=_digest_of_decisions(second),
        ),
    )
    with contextlib.suppress(OSError), lab.lock:  # It is only for speed.
        if (
            count.exists()
        ):  # Or the folder of a sample that was renamed just now would be made anew.
            facts.write(path)
    return facts


def _digest_of_decisions(decisions: list[Decision]) -> str:
    """Of what no release will write in another way."""
    return digest_of(sorted((d.id, d.about, d.verdict, d.taxon, d.box, d.by) for d in decisions))


def _merged(taxa: Iterable[str], settings: Settings) -> list[list[str]]:
    groups: dict[str, list[str]] = {}
    for name in taxa:
        groups.setdefault(settings.current_name(name), []).append(name)
    return [group for group in groups.values() if len(group) > 1]
