"""Commands on labelled data alone."""

from pathlib import Path
from typing import Literal

from pollen_jax.cli.shared import AS_GIVEN, Json, Reading, print_json, print_table, say
from pollen_jax.console import log, stderr
from pollen_jax.structures import SPLITS


def inspect(
    data: Path, /, *, sheets: Path | None = None, as_json: Json = False, options: Reading = AS_GIVEN
) -> int:
    """Describe a labelled set and list all its problems. Exits 2 if any cannot be mended.

    Parameters
    ----------
    data
        A folder, zip, label file or prepared set. Of a folder of slides without labels, it tells
        which fields a count would have.
    sheets
        A folder to draw a contact sheet of each taxon into.
    """
    from pollen_jax.workflows import inspect as workflow

    if not (as_json or sheets) and (images := workflow.unlabelled_images(data, options)):
        found, faults = workflow.inspect_images(data, options.stack_pattern)
        say("\n".join([f"To count, it has {len(found.fields)} fields of view.", *found.in_words()]))
        if any(image.parent == data for image in images):  # It is no folder for each taxon.
            for _, text in faults:
                stderr.print(f"Error: {text}", soft_wrap=True)
            return 2 if faults else 0
        say("\nTo train on, with a folder for each taxon:")
    inspection = workflow.inspect(data, options, sheets)
    summary, problems = inspection.summary(), inspection.problems
    if as_json:
        print_json(summary)
    elif summary["images"]:
        say(f"{summary['images']} images, {summary['boxes']} boxes, {len(summary['classes'])} taxa")
        say(
            "Sizes: " + ", ".join(f"{s} ({n})" for s, n in list(summary["image_sizes"].items())[:5])
        )
        if stated := list(summary["microns_per_pixel"].items())[:5]:
            say("Microns a pixel: " + ", ".join(f"{microns} ({n})" for microns, n in stated))
        say("Split: " + ", ".join(f"{split} {n}" for split, n in summary["splits"].items()) + "\n")
        sizes = {t: [round(v) for v in s.values()] for t, s in summary["grain_sizes"].items()}
        rows = ((t, n, *sizes.get(t, [None] * 3)) for t, n in summary["classes"].items())
        print_table(("taxon", "boxes", "least px", "median px", "most px"), rows)
        say(f"\n{len(problems.errors)} problems to correct, {len(problems.warnings)} warnings")
    for text in problems.warnings:
        (log.warning if as_json else say)(text if as_json else f"Warning: {text}")
    for text in problems.errors:
        stderr.print(f"Error: {text}", soft_wrap=True)
    return 2 if problems.errors else 0


def convert(
    data: Path,
    /,
    *,
    to: Literal["csv", "coco", "voc", "yolo", "geojson", "ultralytics", "rfdetr"],
    out: Path,
    options: Reading = AS_GIVEN,
) -> None:
    """Rewrite a set's labels in another format, with a copy of its images.

    Parameters
    ----------
    data
        A folder, zip, label file or prepared set.
    to
        The format to write. The last two are those programs' folders to train from, split as
        `train` would split the data.
    out
        The folder to write into.
    """
    from pollen_jax.workflows import convert as workflow

    written = workflow.convert(data, to, out, options)
    say(
        f"Wrote {len(written.images)} images and {sum(len(i.boxes) for i in written.images)} boxes "
        f"to {out}."
    )


def prepare(data: Path, /, *, out: Path, options: Reading = AS_GIVEN) -> None:
    """Check and split a labelled set, and write it as a TFDS data set.

    Parameters
    ----------
    data
        A folder, zip or label file.
    out
        The folder for the data set and its splits.csv.
    """
    from pollen_jax.workflows import prepare as workflow

    prepared = workflow.prepare(data, out, options)
    sizes = ", ".join(f"{len(prepared.part(split).images)} {split}" for split in SPLITS)
    say(f"Prepared {len(prepared.taxa)} taxa in {out}: {sizes} images.")


COMMANDS = (inspect, convert, prepare)
