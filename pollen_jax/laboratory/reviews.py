"""The review of one sample, under the laboratory's names for the taxa. It sees no other sample."""

import functools
from collections.abc import Mapping
from pathlib import Path

from pollen_jax.counting.changes import open_count
from pollen_jax.errors import InputError
from pollen_jax.laboratory.counts import counts_of
from pollen_jax.laboratory.folder import Laboratory
from pollen_jax.laboratory.journal import Journal
from pollen_jax.laboratory.samples import Sample
from pollen_jax.review.applying import applied_decisions
from pollen_jax.review.decisions import Decision
from pollen_jax.review.loading import load_count
from pollen_jax.review.outcome import check_places
from pollen_jax.review.renaming import renamed_count, renamed_decision
from pollen_jax.review.session import ReviewSession


class SampleReview:
    def __init__(
        self,
        lab: Laboratory,
        sample: Sample,
        journal: Journal | None = None,
        count: Path | None = None,
        names: Mapping[str, str] | None = None,
    ) -> None:
        """By default with the first check's journal, the last count and the current names."""
        if not (count := count or next(reversed(counts_of(sample)), None)):
            raise InputError(f"{sample.name} has not been counted yet.")
        self.lab, self.sample, self.journal = lab, sample, journal or lab.journal
        self.count = open_count(count, moves_with_images=True)
        self.names = lab.settings().current_names() if names is None else names
        self.images = [record.name for record in self.count.predictions.records]
        self._digests = {image.digest for image in self.count.predictions.images} - {""}
        self._decisions: dict[str, Decision] = {}
        self._read_to = self._in_session = 0
        if self.journal is lab.journal:
            self.take_in(applied_decisions(count))

    def decisions(self) -> list[Decision]:
        """As they are stored, in the order in which they came."""
        new, self._read_to = self.journal.read(self.sample.id, self._digests, self._read_to)
        for decision in filter(self._is_about_its_images, new):
            self._decisions.setdefault(decision.id, decision)
        return list(self._decisions.values())

    def session(self) -> ReviewSession:
        """With every decision so far."""
        new = self.decisions()[self._in_session :]
        self._session.add(renamed_decision(decision, self.names) for decision in new)
        self._in_session += len(new)
        settings, kind = self.lab.settings(), self.sample.record.kind
        outside = [t for t in settings.listed_taxa() if settings.taxon(t, kind).role != "sum"]
        own = self._session.loaded.fields[self.sample.name].sources
        self._session.describe({self.sample.name: list(own)}, outside)
        return self._session

    def decide(self, decisions: list[Decision]) -> None:
        """Skips those that it holds already, so a batch may be sent twice."""
        check_places(self._session.review_set, decisions)
        with self.lab.lock:
            self.decisions()
            if new := [decision for decision in decisions if decision.id not in self._decisions]:
                self.journal.append(self.sample.id, new)
                self.lab.list_taxa(d.taxon for d in new if d.verdict == "grain")

    def take_in(self, decisions: list[Decision]) -> bool:
        """Those of them that are about its images. Returns whether any are."""
        if own := list(filter(self._is_about_its_images, decisions)):
            self.decide(own)
        return bool(own)

    def _is_about_its_images(self, decision: Decision) -> bool:
        digests = [i.digest for i in decision.draw.images] if decision.draw else []
        return not self._digests.isdisjoint([decision.image_digest, *digests])

    @functools.cached_property
    def _session(self) -> ReviewSession:
        loaded = load_count(self.count, {self.sample.name: self.images})
        return ReviewSession(renamed_count(loaded, self.names))
