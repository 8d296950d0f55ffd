"""Issuing a checked sample's report, correcting it by a revision, and withdrawing it."""

import datetime
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pollen_jax.data.fields.image_files import name_of
from pollen_jax.errors import InputError
from pollen_jax.files import unescaped
from pollen_jax.laboratory.details import MOST_LETTERS, metadata_of
from pollen_jax.laboratory.folder import Laboratory
from pollen_jax.laboratory.names import typed_name
from pollen_jax.laboratory.reviews import SampleReview
from pollen_jax.laboratory.revisions import PAGE, RESULTS, Results, Revision, current
from pollen_jax.laboratory.samples import Sample
from pollen_jax.laboratory.second_check import SecondCheck, compared
from pollen_jax.laboratory.status import changes_of_taxa, differences, particulars, status_of
from pollen_jax.laboratory.stored import digest_of, sha256_of
from pollen_jax.reports import summary
from pollen_jax.reports.metadata import taxa_of
from pollen_jax.reports.options import ReportOptions
from pollen_jax.reports.sample_pages import MEASURES, Addenda, write_sample_pages
from pollen_jax.reports.sheets.taxa import ROLES, Taxon
from pollen_jax.reports.spreadsheets import write_guarded_csv, write_workbook
from pollen_jax.reports.tallies import KINDS, POLLEN_SUM, Line, Table, Tally, rows_of
from pollen_jax.review.decisions import Decisions
from pollen_jax.workflows.report import annotated, picture_source, sizes_of, tally_of

_NOT_READY = {
    "add images": "lacks images",
    "count": "must be counted first",
    "mend images": "has images that could not be read",
    "check": "is not checked yet",
    "": "has no images here",
}


class Standing(NamedTuple):
    """A sample's numbers as they stand now."""

    review: SampleReview
    tally: Tally
    lines: list[Line]
    second_check: SecondCheck | None


def standing_of(lab: Laboratory, review: SampleReview) -> Standing:
    """It refuses the details that a report would."""
    sample, session = review.sample, review.session()
    if POLLEN_SUM in taxa_of(session):
        raise InputError(f"A taxon is called '{POLLEN_SUM}'. Rename it under Taxa.")
    tally = tally_of(session, metadata_of(sample, review.images, lab.settings()))
    lines = annotated(KINDS[sample.record.kind](tally), session, tally, sizes_of(session, tally))
    second = SampleReview(lab, sample, lab.second_checks)
    repeated = compared(session, second.session(), sample.name) if second.decisions() else None
    return Standing(review, tally, lines, repeated)


def preview(lab: Laboratory, sample: Sample) -> str:
    """Its page as it would be now."""
    standing = standing_of(lab, SampleReview(lab, sample))
    addenda = Addenda(sections=_sections(standing), is_preview=True)
    return _page(lab, standing, lab.settings().person, addenda)


def issue(lab: Laboratory, id_: str, by: str, reason: str = "", seen: str = "") -> Revision:
    """`seen` is the key of the facts that the person has looked at. They must still hold."""
    by, reason = typed_name(by, "the person who issues it"), _typed_reason(reason)
    with lab.lock:
        sample, reports = lab.samples.get(id_), lab.register.whole()
        status, settings = status_of(lab, sample, reports), lab.settings()
        if not status.facts or status.state not in ("checked", "issued"):
            raise InputError(f"{sample.name} {_NOT_READY[status.next_step]}. {status.note}".strip())
        if seen and seen != status.facts.key:
            raise InputError(
                f"{sample.name} has changed just now. Reload the page, and look again."
            )
        standing = standing_of(lab, SampleReview(lab, sample))
        if standing.tally.bases[sample.name] != "checked":
            raise InputError(f"{sample.name} {_NOT_READY['check']}.")
        if disputed := standing.review.session().outcome.disputed.total():
            raise InputError(
                f"Decisions conflict on {disputed} grains of {sample.name}. Choose between them in "
                "its review."
            )
        counts, contents = +standing.tally.counts[sample.name], status.facts.contents
        details, changes, last = particulars(sample), [], reports.get(id_, [None])[-1]
        if last:
            changes = [*differences(last, contents, details), *changes_of_taxa(last, settings)]
            if not changes and not last.is_withdrawal:
                raise InputError(f"Nothing has changed since report {last.number} was issued.")
            if not reason:
                raise InputError(f"Give the reason for this revision of report {last.number}.")
            changes += _changes_of_numbers(last, counts, _concentration(standing))
            if last.is_withdrawal:
                changes = ["It is lost."] if last.is_lost else ["It was a withdrawal.", *changes]
        taxa = {
            stored: (name, *settings.taxon(stored, sample.record.kind)[:2])
            for stored in status.facts.taxa
            if counts[name := settings.current_name(stored)]
        }
        now, files = _now(), _image_files(standing.review)
        revision = Revision(
            number=last.number if last else lab.register.next_number(now.year),
            revision=last.revision + 1 if last else 1,
            issued=now,
            by=by,
            sample=id_,
            name=sample.name,
            kind=sample.record.kind,
            details=details,
            contents=contents,
            taxa=taxa,
            counts=counts,
            concentration=_concentration(standing),
            digest=digest_of(files, contents.model_dump(), details, taxa),
            reason=reason if last else "",
            changes=changes,
        )
        with lab.register.adding(revision) as draft:
            _write_files(lab, standing, revision, draft)
            sums = "".join(f"{sha256}  {name}\n" for name, sha256 in files.items())
            (draft / "images.sha256").write_text(sums, encoding="utf-8", newline="")
        return revision


def withdraw(lab: Laboratory, id_: str, by: str, reason: str) -> Revision:
    """By a revision that has no page, so that no table has the sample any more."""
    by = typed_name(by, "the person who withdraws it")
    with lab.lock:
        if not (last := current(lab.register.whole().get(id_))):
            raise InputError("It has no current report.")
        if not (reason := _typed_reason(reason)):
            raise InputError(f"Give the reason for withdrawing report {last.number}.")
        own = {"revision": last.revision + 1, "issued": _now(), "by": by, "reason": reason}
        revision = last.model_copy(update=own | {"changes": [], "is_withdrawal": True})
        with lab.register.adding(revision):
            return revision


def _now() -> datetime.datetime:
    return datetime.datetime.now().astimezone().replace(microsecond=0)


def _typed_reason(text: str) -> str:
    if len(text := " ".join(text.split())) > MOST_LETTERS:
        raise InputError(f"A reason may have {MOST_LETTERS} letters at most.")
    return text


def _concentration(standing: Standing) -> str:
    total = next(line for line in standing.lines if line["role"] == "total")
    keys = (key for key in MEASURES if key.startswith("grains") and total.get(key) is not None)
    unit = total.get("unit") or "unit"
    return "".join(f"{total[key]:,.1f} {MEASURES[key].format(unit=unit)}" for key in keys)


def _changes_of_numbers(last: Revision, counts: dict[str, int], concentration: str) -> list[str]:
    taxa = sorted({*last.counts, *counts})
    pairs = ((taxon, last.counts.get(taxon, 0), counts.get(taxon, 0)) for taxon in taxa)
    changed = "; ".join(f"{taxon} {old} → {new}" for taxon, old, new in pairs if old != new)
    sentences = [f"Grains: {changed}." if changed else "Each taxon has as many grains as before."]
    if concentration != last.concentration:
        sentences.append(f"In all: {last.concentration or 'none'} → {concentration or 'none'}.")
    return sentences


def _image_files(review: SampleReview) -> dict[str, str]:
    """The SHA-256 of each, by its path within the sample."""
    path = review.sample.path
    files = {unescaped(file) for image in review.count.predictions.images for file in image.files}
    root = path if path.is_dir() else path.parent
    return {name_of(file, root): sha256_of(file) for file in sorted(files)}


def _sections(standing: Standing) -> dict[str, list[str]]:
    return {"Second check": standing.second_check.in_words()} if standing.second_check else {}


def _page(lab: Laboratory, standing: Standing, by: str, addenda: Addenda) -> str:
    settings, session = lab.settings(), standing.review.session()
    record = standing.review.sample.record
    options = ReportOptions(kind=record.kind, laboratory=settings.laboratory, analyst=by)
    source = picture_source(session) if settings.pictures else None
    if objective := record.options.objective:
        addenda = addenda._replace(particulars={**addenda.particulars, "Objective": objective.name})
    with tempfile.TemporaryDirectory() as folder:
        pages = Path(folder) / "pages"
        write_sample_pages(standing.tally, standing.lines, session, source, options, pages, addenda)
        return next(pages.iterdir()).read_text(encoding="utf-8")


def _write_files(lab: Laboratory, standing: Standing, revision: Revision, folder: Path) -> None:
    review, tally, lines, _ = standing
    session, sections = review.session(), _sections(standing)
    heading = {"Report": revision.number, "Revision": str(revision.revision)}
    if revision.revision > 1:
        reason = f"Reason: {revision.reason.removesuffix('.')}."
        sections[f"This replaces revision {revision.revision - 1}"] = [reason, *revision.changes]
    page = _page(lab, standing, revision.by, Addenda(heading, sections, revision.digest))
    (folder / PAGE).write_text(page, encoding="utf-8", newline="")

    facts = [
        *heading.items(),
        ("Issued", f"{revision.issued.isoformat()}, by {revision.by}"),
        ("SHA-256", revision.digest),
        *((title, " ".join(sentences)) for title, sentences in sections.items()),
        *summary.facts_of(tally, session.outcome, session.loaded.predictions),
    ]
    cautions = [caution for caution in tally.cautions if caution.holds_for("checked")]
    tables = [
        Table("report", rows_of(lines)),
        summary.about_table(facts, [caution.for_client() for caution in cautions]),
        summary.checks_table(tally),
        sizes_of(session, tally),
        summary.images_table(session.loaded.fields, tally),
    ]
    write_workbook(folder / "report.xlsx", tables)
    write_guarded_csv(folder / "report.csv", rows_of(lines))
    Results(
        sample=tally.sheet.samples[0],
        units=tally.sheet.units,
        lines=lines,
        unlisted=_unlisted(standing),
        warnings=[caution.for_client() for caution in cautions if caution.sample],
    ).write(folder / RESULTS)
    (folder / "decisions.json").write_text(Decisions(decisions=review.decisions()).text(), "utf-8")
    shutil.copyfile(review.count.folder / "detections.csv", folder / "detections.csv")


def _unlisted(standing: Standing) -> dict[str, Line]:
    """A count of 0 has an interval too, which only the sample's check can give."""
    absent = {f"\0{role}": Taxon(role) for role in ROLES}
    tally = replace(standing.tally, described=standing.tally.described | absent, cautions=[])
    total = next(line for line in standing.lines if line["role"] == "total")
    lines = KINDS[standing.review.sample.record.kind](tally)
    return {e["role"]: total | e | {"taxon": ""} for e in lines if e["taxon"] in absent}
