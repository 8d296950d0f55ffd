"""The review page as one HTML file that holds its pictures, and needs no server or network."""

import base64
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from pollen_jax.console import log, tracked
from pollen_jax.data.images.frames import encode_jpeg
from pollen_jax.data.images.slides import shrunk
from pollen_jax.errors import InputError, some_of
from pollen_jax.ops.boxes import area
from pollen_jax.review.outcome import Outcome
from pollen_jax.review.page_data import PageContext, page_data
from pollen_jax.review.review_set import ReviewImage, ReviewSet
from pollen_jax.threads import in_threads

PAGE = Path(__file__).with_name("page")
# Pairs of a typical grain's width in the page's pictures, and the most pixels that all pictures may
# have together at that width. 1,500 million pixels make some 150 MB.
GRAIN_PIXELS = ((128, 200_000_000), (72, 1_500_000_000), (20, math.inf))
MOST_PIXELS = 3_000_000_000
MOST_PLANES = 7
JPEG_QUALITY = 78


def write_page(
    path: Path,
    review_set: ReviewSet,
    outcome: Outcome,
    context: PageContext,
    figure: Path | None = None,
) -> None:
    """Grains are cut from the pictures in the browser, so each pixel is stored once."""
    scale, most_planes = _fit_to_budget(review_set)
    data = page_data(review_set, outcome, context)
    planes = [_planes(image, most_planes) for image in review_set.images]
    for entry, own in zip(data["images"], planes, strict=True):
        entry["planes"] = max(1, len(own))
    unread: list[str] = []

    def encoded(task: tuple[int, int, int | None]) -> list[tuple[str, str]]:
        number, layer, plane = task
        image = review_set.images[number]
        try:
            slide = image.open(plane)
            parts = (shrunk(slide, part, scale) for part in review_set.parts_of(image))
            return [
                (f"picture-{number}-{n}-{layer}", _base64(encode_jpeg(pixels, JPEG_QUALITY)))
                for n, pixels in enumerate(parts)
            ]
        except InputError:
            unread.append(image.name)
            return []

    def pictures() -> Iterator[tuple[str, str]]:
        tasks = [(n, *each) for n, own in enumerate(planes) for each in enumerate([None, *own])]
        for own in tracked(in_threads(encoded, tasks), len(tasks), "Drawing the page"):
            yield from own

    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(PAGE), autoescape=True)
    rendering = templates.get_template("offline.html").stream(
        data=data | {"figure": _base64(figure.read_bytes()) if figure else ""},
        modules=_modules(),
        pictures=pictures(),
    )
    rendering.dump(str(path), encoding="utf-8")
    if unread:
        names = some_of(sorted(set(unread)))
        log.warning(f"The page has no picture of {names}: moved, changed or unreadable.")


def _fit_to_budget(review_set: ReviewSet) -> tuple[float, int]:
    """The pictures' scale, and the focal planes that an image may have beside its fused picture."""
    areas = area(np.reshape([image.region for image in review_set.images], (-1, 4)).astype(float))
    for most_planes in (MOST_PLANES, 0):
        layers = [1 + len(_planes(image, most_planes)) for image in review_set.images]
        pixels = max(1.0, float(areas @ layers))
        scales = (
            min(w / review_set.typical_width, math.sqrt(most / pixels)) for w, most in GRAIN_PIXELS
        )
        if pixels * (scale := min(1, max(scales))) ** 2 <= MOST_PIXELS:
            return scale, most_planes
    raise InputError(
        "These images are too many for one review page. Pass --no-page, and review them in "
        "`pollen-jax app`, or predict and report on a part of them at a time."
    )


def _planes(image: ReviewImage, most: int) -> list[int]:
    if image.planes == 1:
        return []
    return np.linspace(0, image.planes - 1, min(most, image.planes)).round().astype(int).tolist()


def _modules() -> dict[str, Any]:
    """An import map, since a page on disk may import no file. There, a module has a bare name."""
    sources = {
        file.name: file.read_bytes().replace(b'from "./', b'from "') for file in PAGE.glob("*.js")
    }
    start = "data:text/javascript;charset=utf-8;base64,"
    return {"imports": {name: start + _base64(source) for name, source in sources.items()}}


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
