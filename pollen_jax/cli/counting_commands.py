"""Commands that count, report and pass a model on."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from pollen_jax.cli.shared import AS_GIVEN, Plugins, Reading, load, print_scores, print_table, say
from pollen_jax.console import log
from pollen_jax.counting.options import FindOptions, PredictOptions
from pollen_jax.errors import InputError, some_of
from pollen_jax.reports.options import ReportOptions

if TYPE_CHECKING:
    from pollen_jax.counting.predictions import Predictions

_AS_SEEN, _AS_TRAINED, _PLAIN = FindOptions(), PredictOptions(), ReportOptions()


def app(folder: Path | None = None, /, *, port: int = 0, browser: bool = True) -> None:
    """Do a laboratory's whole work in a browser on this machine. Ctrl-C ends it.

    Parameters
    ----------
    folder
        Where slides, models, decisions and reports are kept; by default pollen-work in your home.
    port
        By default any free one.
    browser
        Open the app in a browser.
    """
    from pollen_jax.app.server import serve

    folder = folder or Path.home() / "pollen-work"

    def announce(address: str) -> None:
        say(f"Serving {folder}. Open this address, and keep it to yourself:\n{address}")

    serve(folder, port, browser, announce)


def demo(*, out: Path = Path("demo")) -> None:
    """Draw slides, train a small model on them, score it and count. Needs no download.

    Parameters
    ----------
    out
        The folder for everything that it makes.
    """
    from pollen_jax.workflows.demo import run_demo

    print_scores(run_demo(out).summary, as_json=False)
    say(f"\nPictures with boxes and counts: {out / 'predictions' / 'pictures'}")
    say(f"Open this page in a browser to check the counts: {out / 'report' / 'review.html'}")


def find(
    *paths: Path,
    out: Path,
    views: int | None = None,
    options: Annotated[FindOptions, Parameter(name="*")] = _AS_SEEN,
) -> None:
    """Find grains with no run and no labels, and group those that look alike for you to name.

    Parameters
    ----------
    paths
        Images, folders or whole slides.
    out
        The folder for the results, which `report` takes.
    views
        Average over 1, 2, 4 or 8 flips and turns.
    """
    from pollen_jax.workflows import find as workflow

    if not paths:
        raise InputError("Name the images or folders to find grains in.")
    found = workflow.find(paths, out, options, views)
    if diameters := found.diameters():
        say(f"Diameter, {'as given' if options.diameter else 'estimated'}: {diameters}.")
    _sum_up(found, out)
    say(f"To name them, run `pollen-jax report` on {out}, and open its review.html.")


def predict(
    run: Path,
    /,
    *paths: Path,
    out: Path,
    views: int | None = None,
    plugin: Plugins = (),
    options: Annotated[PredictOptions, Parameter(name="*")] = _AS_TRAINED,
) -> None:
    """Find and count grains. The same command again resumes. Exits 2 if an image is unreadable.

    Parameters
    ----------
    run
        A run folder.
    paths
        Images, folders or whole slides.
    out
        The folder for the results.
    views
        Average over 1, 2, 4 or 8 flips and turns, in place of the run's detect.views.
    """
    from pollen_jax.detection.loading import load_detector
    from pollen_jax.workflows import predict as workflow

    load(plugin)
    if not paths:
        raise InputError("Name the images or folders to count in, after the run folder.")
    _sum_up(workflow.predict(load_detector(run, views=views), paths, out, options), out)


def _sum_up(predictions: "Predictions", out: Path) -> None:
    images = predictions.images
    failed = [image.name for image in images if image.problem]
    say(
        f"Counted {sum(i.grains for i in images)} grains in {len(images) - len(failed)} images: "
        f"see {out}."
    )
    for text in predictions.about_fields():
        say(text)
    for text, count in Counter(text for image in images for text in image.warnings).most_common():
        names = [image.name for image in images if text in image.warnings]
        log.warning(f"{count} of {len(images)} counts are in doubt ({some_of(names, 3)}). {text}")
    if failed:
        raise InputError(
            f"{len(failed)} of {len(images)} images are not counted: {some_of(failed)}. "
            f"{out / 'images.csv'} gives each cause."
        )


def report(
    predictions: Path,
    /,
    *,
    out: Path | None = None,
    options: Annotated[ReportOptions, Parameter(name="*")] = _PLAIN,
) -> None:
    """Turn predictions into tables, a figure, and a page on which to check every grain.

    Parameters
    ----------
    predictions
        A folder that `predict` wrote.
    out
        The folder for the report; by default PREDICTIONS/report.
    """
    from pollen_jax.workflows import report as workflow

    out = out or predictions / "report"
    totals = workflow.report(predictions, out, options)
    rows = ((name, "missing" if n is None else n, basis) for name, n, basis, _ in totals)
    print_table(("sample", "pollen sum", "basis"), rows)
    say(f"The report is in {out}, with a page to print for each sample in sample_pages.")
    if any(total.basis == "draft" for total in totals):
        say("A draft has no concentrations, classes or intervals.")
    if any(total.basis != "checked" for total in totals):
        where = f"on {out / 'review.html'}" if options.page else "in `pollen-jax app`"
        say(f"Only a checked sample can be signed. To check one, answer the questions {where}.")
    if stale := [total.sample for total in totals if total.is_stale]:
        raise InputError(
            f"The images of {some_of(stale)} have changed since the count, so the report gives no "
            "numbers for them. Count again."
        )


def teach(
    run: Path,
    /,
    *,
    data: Path,
    out: Path,
    decisions: tuple[Path, ...] = (),
    scale: float | None = None,
    plugin: Plugins = (),
    options: Reading = AS_GIVEN,
) -> None:
    """Add taxa to a run, or examples of known ones, without its training data.

    Parameters
    ----------
    run
        A run folder, which is not changed, or the word general for the finder of `find`.
    data
        A folder for each taxon, any labelled set or, with --decisions, a folder of predictions.
    out
        The new run folder.
    decisions
        A file that the review page has saved. What was named, confirmed or rejected is learnt.
        May be repeated.
    scale
        The grains' width in pixels over that in the run's training files.
    """
    from pollen_jax.workflows import teach as workflow

    load(plugin)
    lessons = workflow.teach(run, data, options, out, decisions, scale)
    print_table(
        ("taxon", "is", "examples", "recognised", "may be taken for"),
        (
            (
                lesson.taxon,
                "new" if lesson.is_new else "known",
                lesson.examples,
                lesson.recognised,
                ", ".join(lesson.look_alikes) or None,
            )
            for lesson in lessons
        ),
    )
    say("An example is recognised if the others alone would have given it its name.")
    say(f"The new run is in {out}. Its error is unmeasured until you `evaluate` it.")


def export(
    run: Path,
    /,
    *,
    out: Path,
    size: tuple[int, int] | None = None,
    scale: float | None = None,
    plugin: Plugins = (),
    check: Annotated[tuple[Path, ...], Parameter(consume_multiple=True)] = (),
) -> None:
    """Write an ONNX model that runs without JAX, and check it against JAX.

    Parameters
    ----------
    run
        A run folder.
    out
        The file to write.
    size
        WIDTH HEIGHT of the frames that it will take; by default that of the images to check on,
        or else of the training images.
    scale
        Grains' width in those frames over that in the training files. By default it follows from
        the microns a pixel of the images to check on, or is 1.
    check
        Images to compare the two on; by default the run's picture of a training batch.
    """
    from pollen_jax.workflows import export as workflow

    load(plugin)
    grains, shift = workflow.export(run, out, size, scale, check)
    say(f"Wrote {out}. It agrees with JAX on {grains} grains, within {shift:.3f} pixels.")


COMMANDS = (app, demo, find, predict, report, teach, export)
