"""One count as the review page asks for it: its grains, and pictures at any resolution."""

import contextlib
import threading
from pathlib import Path
from typing import Any

import cachetools

from pollen_jax.app import details
from pollen_jax.app.folder import Settings
from pollen_jax.app.journal import Journal
from pollen_jax.data.images.frames import encode_jpeg
from pollen_jax.data.images.recordings import Window
from pollen_jax.data.images.slides import Slide, WholeImage, shrunk
from pollen_jax.data.images.tiff_pixels import CACHE_BYTES
from pollen_jax.errors import InputError
from pollen_jax.review.decision_files import read_decisions
from pollen_jax.review.loading import load_predictions
from pollen_jax.review.outcome import Outcome, outcome_of
from pollen_jax.review.page_data import PageContext, page_data
from pollen_jax.workflows.report import APPLIED, review_context

OPEN_BYTES = 800 << 20  # of decoded images
MOST_READ, MOST_SENT = 80_000_000, 4_200_000  # pixels of one picture, before and after scaling
JPEG_QUALITY = 90


def _bytes_of(slide: Slide) -> int:
    return slide.pixels.nbytes if isinstance(slide, WholeImage) else CACHE_BYTES


class CountReview:
    def __init__(self, path: Path, journal: Journal) -> None:
        self.path, self.journal, self._loaded = path, journal, load_predictions(path)
        self.predictions, self.review_set = self._loaded.predictions, self._loaded.review_set
        cache = cachetools.LRUCache[Any, Slide](OPEN_BYTES, _bytes_of)
        self._slide = cachetools.cached(cache, condition=threading.Condition())(self._open)
        self._reading = threading.Lock()  # Not every format's library can be read by two threads.

    def outcome(self) -> Outcome:
        """The journal first takes in any decisions that the command `report` has been given."""
        if (applied := self.path / "report" / APPLIED).exists():
            self.journal.append(read_decisions(applied))
        return outcome_of(self.review_set, list(self.journal.decisions))

    def check_details(self, settings: Settings) -> None:
        """Refuses what the user has typed about samples and taxa, if a report would."""
        self._context(settings, self.outcome())

    def page_data(self, settings: Settings) -> dict[str, Any]:
        """The review does without the samples' details if any is missing or mistyped."""
        outcome = self.outcome()
        try:
            context = self._context(settings, outcome)
        except InputError:
            kind = "counts" if settings.kind == "air" else settings.kind  # Air needs its details.
            without_details = settings.model_copy(update={"samples": {}, "kind": kind})
            context = self._context(without_details, outcome)
        return page_data(self.review_set, outcome, context)

    def _context(self, settings: Settings, outcome: Outcome) -> PageContext:
        metadata = details.metadata_of(settings, self.predictions)
        return review_context(self._loaded, outcome, settings.kind, metadata)

    def picture(self, number: int, layer: int, window: Window, scale: float) -> bytes:
        """A JPEG of a window of an image. Layer 0 is all focal planes fused, and 1 the first."""
        x1, y1, x2, y2 = window
        image = (
            self.review_set.images[number] if 0 <= number < len(self.review_set.images) else None
        )
        if not (
            image
            and 0 <= layer <= image.planes
            and 0 <= x1 < x2 <= image.size[0]
            and 0 <= y1 < y2 <= image.size[1]
            and 0 < scale <= 1
            and (x2 - x1) * (y2 - y1) <= min(MOST_READ, MOST_SENT / max(scale, 1e-3) ** 2)
        ):
            raise InputError("There is no such picture.")
        slide = self._slide(number, layer)
        with contextlib.nullcontext() if isinstance(slide, WholeImage) else self._reading:
            pixels = shrunk(slide, window, scale)
        return encode_jpeg(pixels, JPEG_QUALITY)

    def _open(self, number: int, layer: int) -> Slide:
        return self.review_set.images[number].open(layer - 1 if layer else None)
