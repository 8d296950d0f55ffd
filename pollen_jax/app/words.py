"""Results in plain words."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from pollen_jax.counting.predictions import Predictions
from pollen_jax.errors import some_of
from pollen_jax.files import escaped
from pollen_jax.runs.folder import Run

if TYPE_CHECKING:
    from pollen_jax.training.teaching import Lesson
    from pollen_jax.workflows.inspect import SetSummary


# The commands' messages name their options. A count stores them as whole texts.
_CONTROLS = {
    r"Confirm that with --scale (\S+), or give their scale": (
        r"If that is right, give the sample a scale of \1 under Options. If not, choose its "
        "objective there"
    ),
    r"Give the true value with --microns-per-pixel, or 0 if it is unknown": (
        "Choose the sample's objective under Options"
    ),
    r"With `predict`, add the true --microns-per-pixel": "Choose its objective there too,",
    r"a pattern such as --stack-pattern": "the sample a pattern for focal planes, such as",
    r"^--stack-pattern": "The pattern",
    r"--stack-pattern": "the pattern for focal planes under Options",
    r"^--diameter": "A width of",
    r"--diameter": "the grains' width under Options",
    r"(?:^|(?<=\. ))--scale": "A scale of",
    r"--scale": "a scale under Options",
    r"in the taxon sheet \(--taxa\) or under Taxa in the app": "under Taxa",
    r"Run `predict` again": "Count the sample again",
    r"since `predict`": "since the count",
    r"in a column `site`, or give the parts of one day one name": (
        "by their site, or put one day's images into one sample"
    ),
    r"has another markers added sd in an earlier row\..*": "has two different sds. Give only one.",
}


def for_app(text: str, root: Path) -> str:
    """With the app's controls in place of options, and without the path of the working folder."""
    folder = re.escape(escaped(root))
    text = re.sub(rf"{folder}[/\\].*?\.pollen-jax.*?[/\\]counts[/\\]\w+[/\\]", "The count's ", text)
    text = re.sub(rf"{folder}[/\\](samples[/\\])?", "", text)
    text = re.sub(folder, "the working folder", text)
    for pattern, control in _CONTROLS.items():
        text = re.sub(pattern, control, text)
    return text


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def time_left(seconds: int) -> str:
    if seconds < 55:
        return f"about {max(5, 5 * round(seconds / 5))} seconds left"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"about {hours} h {minutes} min left" if hours else f"about {minutes} min left"


def about_set(summary: "SetSummary") -> str:
    if not summary["usable"]:
        return "It cannot be learnt from as it is."
    taxa = [f"{taxon} ({count})" for taxon, count in summary["classes"].items()]
    grains, images = plural(summary["boxes"], "grain"), plural(summary["images"], "image")
    return f"It has {grains} in {images}: {some_of(taxa, 30)}."


def about_count(predictions: Predictions) -> list[str]:
    read = [image for image in predictions.images if not image.problem]
    found = (
        f"{plural(sum(image.grains for image in read), 'grain')} in {plural(len(read), 'image')}"
    )
    if predictions.run:
        messages = [f"{Path(predictions.run).name} has counted {found}."]
    else:
        messages = [f"The general finder has found {found}."]
        if read:
            messages.append(f"A grain's width was taken to be {predictions.diameters()}.")
    return messages + predictions.about_fields()


def about_run(run: Run) -> list[str]:
    info, tried = run.info, run.info.best and run.info.best.val_counts
    messages = [f"{run.path.name} knows {some_of(info.taxa, 30)}."]
    if info.taught or info.rejected:
        examples = plural(sum(info.taught.values()) + info.rejected, "example")
        messages.append(f"It was taught {examples}, and has not been tested since.")
    elif info.labels_from != "people":
        messages.append("It has not been tested on slides that a person had labelled.")
    elif not tried or not tried["grains"]:
        messages.append("There were too few images to keep any back, so it has not been tested.")
    else:
        right = sum(taxon["right"] for taxon in tried["per_class"].values())
        messages.append(
            f"Of {plural(tried['grains'], 'grain')} that were kept back from training, it found "
            f"and rightly named {100 * right / tried['grains']:.0f} %."
        )
    return messages


def about_lessons(model: str, lessons: list["Lesson"]) -> list[str]:
    messages = [f"{model} is ready. It has not been tested, so review its first counts."]
    for lesson in lessons:
        taxon = f"{lesson.taxon} (new)" if lesson.is_new else lesson.taxon
        text = f"{taxon}: it recognises {lesson.recognised} of {lesson.examples} examples"
        if lesson.look_alikes:
            text += f", and may take it for {' or '.join(lesson.look_alikes)}"
        messages.append(f"{text}.")
    return messages
