"""One sample's review as its page asks for it: its grains, and pictures at any resolution."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

import cachetools

from pollen_jax.data.images.frames import encode_jpeg
from pollen_jax.data.images.recordings import Window
from pollen_jax.data.images.slides import Slide, WholeImage, shrunk
from pollen_jax.data.images.tiff_pixels import CACHE_BYTES
from pollen_jax.errors import InputError
from pollen_jax.laboratory.details import metadata_of
from pollen_jax.laboratory.reviews import SampleReview
from pollen_jax.laboratory.samples import Sample
from pollen_jax.laboratory.stored import digest_of
from pollen_jax.review.decisions import Decision
from pollen_jax.review.guidance import guidance
from pollen_jax.review.page_data import page_data
from pollen_jax.review.renaming import renamed_decision
from pollen_jax.workflows.report import class_borders, review_context

OPEN_BYTES = 800 << 20  # of decoded images
MOST_READ, MOST_SENT = 80_000_000, 4_200_000  # pixels of one picture, before and after scaling
JPEG_QUALITY = 90

_slides = cachetools.LRUCache[Any, Slide](
    OPEN_BYTES, lambda slide: slide.pixels.nbytes if isinstance(slide, WholeImage) else CACHE_BYTES
)
_opening = threading.Condition()
_reading = threading.Lock()  # Not every format's library can be read by two threads.


class ServedReview:
    def __init__(self, review: SampleReview) -> None:
        self._review, self._lock = review, threading.Lock()
        session = review.session()
        self.review_set, self._kind = session.review_set, review.sample.record.kind
        digests = [image.digest for image in self.review_set.images]
        taxa = {*review.count.predictions.taxa, *(d.taxon for d in review.decisions())}
        names = {old: new for old, new in review.names.items() if old in taxa}
        # A page that was opened on other boxes, images or names must be loaded anew.
        self.version = digest_of(self.review_set.digest, digests, names)[:16]

    @contextlib.contextmanager
    def held(self, sample: Sample) -> Iterator[SampleReview]:
        """For another screen, with what is said about the `sample` by now."""
        with self._lock:
            self._review.sample = sample
            yield self._review

    def page_data(self, reworded: Callable[[str], str]) -> dict[str, Any]:
        lab, images = self._review.lab, self._review.images
        sample, settings = lab.samples.get(self._review.sample.id), lab.settings()
        with self._lock:
            session = self._review.session()
            try:
                context = review_context(session, self._kind, metadata_of(sample, images, settings))
            except InputError:  # A review does without the details that are lacking.
                bare = sample._replace(record=sample.record.model_copy(update={"details": {}}))
                kind = "counts" if self._kind == "air" else self._kind
                context = review_context(session, kind, metadata_of(bare, images, settings))
            context = context._replace(
                guidance=guidance(session, [], ()),
                other_taxa=settings.listed_taxa(),
                samples=[
                    s._replace(warnings=list(map(reworded, s.warnings))) for s in context.samples
                ],
                warnings=list(map(reworded, context.warnings)),
            )
            content = page_data(self.review_set, session.outcome, context)
        for image in content["images"]:
            image["warning"] = reworded(image["warning"])
        return content | {"version": self.version}

    def guidance(self, further: bool, may_draw: bool) -> dict[str, Any]:
        with self._lock:
            session = self._review.session()
            rounds = [session.next_round(None, further, may_draw)]
            return guidance(session, rounds, class_borders(self._kind))

    def decisions(self, start: int) -> list[Decision]:
        with self._lock:
            later = self._review.decisions()[start:]
        return [renamed_decision(decision, self._review.names) for decision in later]

    def decide(self, decisions: list[Decision]) -> None:
        with self._lock:
            self._review.decide(decisions)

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
        with contextlib.nullcontext() if isinstance(slide, WholeImage) else _reading:
            pixels = shrunk(slide, window, scale)
        return encode_jpeg(pixels, JPEG_QUALITY)

    @cachetools.cached(_slides, lambda self, *place: (self.version, *place), condition=_opening)
    def _slide(self, number: int, layer: int) -> Slide:
        return self.review_set.images[number].open(layer - 1 if layer else None)
