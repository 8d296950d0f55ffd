"""The review page: one HTML file that holds its pictures, and needs no server or network."""

import base64
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import jinja2
import numpy as np

from pollen_jax.console import in_threads, log, tracked
from pollen_jax.data.images.frames import scaled_size
from pollen_jax.data.images.recordings import Window
from pollen_jax.data.images.slides import Slide
from pollen_jax.errors import InputError, some_of
from pollen_jax.ops.boxes import centres
from pollen_jax.review.decisions import Decisions, Item
from pollen_jax.structures import INDETERMINATE, Pixels

GRAIN_PIXELS = 72  # what a typical grain is shrunk to, at most
LEAST_GRAIN_PIXELS = 20
VIEW_SIDE = 1400  # a larger image is shown in several views
PAGE_PIXELS = 1_500_000_000  # in all views together, which makes some 150 MB
JPEG_QUALITY = 78


class Shown(NamedTuple):
    name: str
    region: Window
    open: Callable[[], Slide]
    warnings: Sequence[str] = ()


class Summary(NamedTuple):
    title: str
    facts: Sequence[tuple[str, str]] = ()
    warnings: Sequence[str] = ()
    figure: Path | None = None
    table: Sequence[Sequence[str]] = ()  # the header first
    apply_with: str = ""  # the command that takes the decisions
    errors: Sequence[Sequence[str]] = ()  # each taxon's in validation, the header first


def write_page(
    path: Path,
    summary: Summary,
    images: Sequence[Shown],
    items: Sequence[Item],
    decisions: Decisions,
    roles: dict[str, str],
    flagged: Sequence[int] | None = None,
) -> None:
    """`roles` names every taxon. With `flagged`, the cards show only those items, in that order.

    Grains are cut from their views in the browser, so each pixel is stored once.
    """
    boxes = np.array([item.box for item in items]).reshape(-1, 4)
    typical = float(np.median(boxes[:, 2:] - boxes[:, :2])) if items else GRAIN_PIXELS
    area = sum((x2 - x1) * (y2 - y1) for x1, y1, x2, y2 in (image.region for image in images))
    affordable = max(math.sqrt(PAGE_PIXELS / max(area, 1)), LEAST_GRAIN_PIXELS / typical)
    scale = min(1, GRAIN_PIXELS / typical, affordable)
    if area * scale**2 > 2 * PAGE_PIXELS:
        raise InputError(
            "These images are too many for one review page. Pass --no-page, or predict and "
            "report on a part of them at a time."
        )
    by_image: dict[str, list[int]] = {}
    for id_, item in enumerate(items):
        by_image.setdefault(item.image, []).append(id_)

    views: list[dict[str, Any]] = []
    view_of: dict[int, int] = {}
    unread = []
    results = in_threads(lambda image: list(_views(image, scale, typical)), images)
    for number, (image, own) in enumerate(
        zip(images, tracked(results, len(images), "Drawing the page"), strict=True)
    ):
        ids = np.array(by_image.get(image.name, []), int)
        middles = centres(boxes[ids])
        for view in own:
            inside = ((middles >= view["core"][:2]) & (middles <= view["core"][2:])).all(axis=1)
            view_of |= dict.fromkeys(ids[inside].tolist(), len(views))
            views.append(view | {"image": number})
        view_of |= {id_: len(views) - 1 for id_ in ids.tolist() if id_ not in view_of}
        unread += [image.name] if not own[0]["picture"] else []
    if unread:
        log.warning(f"The page has no picture of {some_of(unread)}: moved, changed or unreadable.")

    pictures = [view.pop("picture") for view in views]
    data = {
        "decisions": decisions.model_dump(mode="json"),
        "images": [image.name for image in images],
        "warnings": [" ".join(image.warnings) for image in images],
        "views": views,
        "items": [item._asdict() | {"view": view_of[id_]} for id_, item in enumerate(items)],
        "roles": list((roles | {INDETERMINATE: roles.get(INDETERMINATE, "sum")}).items()),
        "flagged": flagged,
    }
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "page"), autoescape=True
    )
    drawn = base64.b64encode(summary.figure.read_bytes()).decode() if summary.figure else ""
    rendering = templates.get_template("page.html").stream(
        summary=summary, figure=drawn, data=data, pictures=pictures
    )
    rendering.dump(str(path), encoding="utf-8")


def _jpeg(pixels: Pixels) -> bytes:
    """By OpenCV, which lets other threads run meanwhile."""
    settings = cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY
    return cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), settings)[1].tobytes()


def _shrunk(slide: Slide, window: Window, scale: float) -> Pixels:
    """Down to a half, interpolating looks as good as a slide's own averaging, and is far faster."""
    whole = window[2] - window[0], window[3] - window[1]
    size = scaled_size(whole, scale)
    if scale <= 0.5:
        return slide.read(window, size)
    return np.asarray(cv2.resize(slide.read(window, whole), size), np.uint8)


def _views(image: Shown, scale: float, typical: float) -> Iterator[dict[str, Any]]:
    """Each has a core, and a window that adds room for the grains on the core's edge."""
    try:
        slide: Slide | None = image.open()
    except InputError:
        slide = None
    x1, y1, x2, y2 = image.region
    xs, ys = (
        np.linspace(low, high, 1 + math.ceil((high - low) * scale / VIEW_SIDE))
        .round()
        .astype(int)
        .tolist()
        for low, high in ((x1, x2), (y1, y2))
    )
    margin, (width, height) = round(1.5 * typical), slide.size if slide else (x2, y2)
    for (top, bottom), (left, right) in itertools.product(
        itertools.pairwise(ys), itertools.pairwise(xs)
    ):
        window = (
            max(0, left - margin),
            max(0, top - margin),
            min(width, right + margin),
            min(height, bottom + margin),
        )
        content = _jpeg(_shrunk(slide, window, scale)) if slide else b""
        yield {
            "core": (left, top, right, bottom),
            "window": window,
            "picture": base64.b64encode(content).decode(),
        }
