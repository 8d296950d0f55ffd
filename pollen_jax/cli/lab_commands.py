"""`pollen-jax lab`: the app's work on a working folder, by commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import cyclopts
from cyclopts import Parameter

from pollen_jax.cli.shared import Flag, Json, Plugins, load, print_json, print_table, say
from pollen_jax.console import log
from pollen_jax.errors import InputError, some_of
from pollen_jax.laboratory.selection import Selection

if TYPE_CHECKING:
    from pollen_jax.laboratory.folder import Laboratory

lab = cyclopts.App(
    name="lab", help="Count, issue and back up the samples of a working folder, as the app does."
)
_EVERY_REPORT = Selection()


def _opened(folder: Path) -> "Laboratory":
    from pollen_jax.laboratory.adoption import adopt_counts
    from pollen_jax.laboratory.opening import open_laboratory

    opened = open_laboratory(folder)
    faults, _ = adopt_counts(opened), opened.samples.all()
    for fault in (*faults, *opened.samples.faults):
        log.warning(fault)
    return opened


@lab.command
def samples(folder: Path, /, *, as_json: Json = False) -> None:
    """List the samples, each with its state and its next step.

    Parameters
    ----------
    folder
        The working folder.
    """
    from pollen_jax.laboratory.counts import counts_of
    from pollen_jax.laboratory.status import status_of

    opened, rows = _opened(folder), []
    reports = opened.register.whole()
    for sample in opened.samples.all():
        report = (status := status_of(opened, sample, reports)).report
        rows.append(
            {
                "sample": sample.name,
                "kind": sample.record.kind,
                "state": status.state,
                "next": status.next_step,
                "report": report and report.folder_name,
                "note": status.note,
                "predictions": str(counts_of(sample)[-1]) if status.facts else None,
            }
        )
    if as_json:
        print_json({"samples": rows})
    else:
        header = ("sample", "kind", "state", "next", "report", "note")
        print_table(header, ([row[key] for key in header] for row in rows))


@lab.command
def describe(folder: Path, sample: str, /, *values: str) -> None:
    """Set a sample's kind, options and details.

    Parameters
    ----------
    folder
        The working folder.
    sample
        Its name.
    values
        Such as kind=honey objective=40x date=2026-05-31 'weight (g)=10'. No value empties one.
    """
    from pollen_jax.laboratory import editing

    if not values or not all("=" in value for value in values):
        raise InputError("Give each value after its name, as in kind=honey.")
    typed = {key: text for key, _, text in (value.partition("=") for value in values)}
    opened = _opened(folder)
    editing.describe(opened, opened.samples.called([sample])[0], typed)


@lab.command
def objective(folder: Path, name: str, microns_per_pixel: float, /) -> None:
    """Set up an objective. Samples that have one of this name keep the value that it had.

    Parameters
    ----------
    folder
        The working folder.
    name
        Such as 40x.
    microns_per_pixel
        With this objective and its camera.
    """
    from pollen_jax.laboratory.editing import save_objective

    save_objective(_opened(folder), name, microns_per_pixel)


@lab.command
def count(folder: Path, /, *names: str, model: str | None = None, plugin: Plugins = ()) -> None:
    """Count the samples that are new or have changed, or count the named ones again.

    Parameters
    ----------
    folder
        The working folder.
    names
        Samples to count, whatever their state.
    model
        The name of a run in the folder `runs`, or the word general. By default a sample keeps its
        model, and a new one gets that of its kind.
    """
    from pollen_jax.laboratory.counts import GENERAL, SampleCounter, model_for
    from pollen_jax.laboratory.status import status_of

    load(plugin)
    opened, failed = _opened(folder), []
    counter, reports = SampleCounter(opened), opened.register.whole()
    due = opened.samples.called(names) or [
        s for s in opened.samples.all() if status_of(opened, s, reports).next_step == "count"
    ]
    for sample in due:
        chosen = GENERAL if model == "general" else model or model_for(opened, sample)
        try:
            images = counter.count(sample, chosen).images
            say(f"{sample.name}: {sum(image.grains for image in images)} grains.")
            for problem in (image.problem for image in images if image.problem):
                raise InputError(problem)
        except InputError as error:
            log.warning(f"{sample.name}: {error}")
            failed.append(sample.name)
    if failed:
        raise InputError(f"These are not counted, or not in full: {some_of(failed)}.")
    if not due:
        say("No sample is new or has changed.")


@lab.command
def issue(
    folder: Path,
    sample: str,
    /,
    *,
    by: str,
    reason: str = "",
    decisions: tuple[Path, ...] = (),
    withdraw: Flag = False,
) -> None:
    """Issue a checked sample's report, or a new revision of it.

    Parameters
    ----------
    folder
        The working folder.
    sample
        Its name.
    by
        Your name.
    reason
        For a revision after the first.
    decisions
        A file that the review page has saved for this sample. May be repeated.
    withdraw
        Withdraw its report instead, so that no table has it.
    """
    from pollen_jax.laboratory import issuing
    from pollen_jax.laboratory.reviews import SampleReview
    from pollen_jax.laboratory.revisions import PAGE
    from pollen_jax.review.decision_files import read_decisions

    opened = _opened(folder)
    (own,) = opened.samples.called([sample])
    if withdraw:
        say(f"Report {issuing.withdraw(opened, own.id, by, reason).number} is withdrawn.")
        return
    for file in decisions:
        if not SampleReview(opened, own).take_in(read_decisions(file)):
            raise InputError(f"{file} has no decision on the images of {sample}.")
    revision = issuing.issue(opened, own.id, by, reason)
    page = opened.register.file(revision.folder_name, PAGE)
    say(f"Issued report {revision.number}, revision {revision.revision}: {page}")


@lab.command
def table(
    folder: Path,
    /,
    *,
    out: Path,
    selection: Annotated[Selection, Parameter(name="*")] = _EVERY_REPORT,
) -> None:
    """Make tables and a figure over many samples, from their reports' current revisions.

    Parameters
    ----------
    folder
        The working folder.
    out
        The folder for the tables.
    """
    from pollen_jax.laboratory.tables import write_tables
    from pollen_jax.workflows.report import log_warnings

    log_warnings(write_tables(_opened(folder), selection, out))
    say(f"The tables are in {out}, and all of them in table.xlsx.")


@lab.command
def backup(folder: Path, /, *, out: Path) -> None:
    """Put all of a laboratory's work into one zip.

    Parameters
    ----------
    folder
        The working folder.
    out
        The new file.
    """
    from pollen_jax.laboratory.backup import back_up

    manifest = back_up(_opened(folder), out)
    if manifest.links:
        log.warning(
            f"These are links to other places, and are left out: {some_of(manifest.links)}."
        )
    say(f"Wrote {out}, with {len(manifest.times)} files.")


@lab.command
def restore(file: Path, /, *, out: Path) -> None:
    """Make a working folder from a backup.

    Parameters
    ----------
    file
        The backup.
    out
        A new folder.
    """
    from pollen_jax.laboratory import backup

    if links := backup.restore(file, out).links:
        log.warning(f"These were links to other places, and are not in it: {some_of(links)}.")
    say(f"Restored {out}.")
