"""Which reviews a model learns from."""

from collections.abc import Sequence

from pollen_jax.errors import InputError
from pollen_jax.laboratory.folder import Laboratory
from pollen_jax.laboratory.journal import Journal
from pollen_jax.laboratory.reviews import SampleReview
from pollen_jax.laboratory.samples import Sample
from pollen_jax.laboratory.status import status_of
from pollen_jax.reports.options import Kind
from pollen_jax.review.session import Reviews

MOST_REVIEWS = 50  # at once, the latest. A model keeps what it was taught before.


def reviewed_samples(lab: Laboratory, kind: Kind) -> list[Sample]:
    """Those that have decisions, and whose counts hold."""
    samples = [sample for sample in lab.samples.all() if sample.record.kind == kind]
    samples.sort(key=lambda sample: -lab.journal.last_change(sample.id))
    found, reports = [], lab.register.by_sample()
    for sample in samples:
        if (facts := status_of(lab, sample, reports).facts) and facts.decisions:
            found.append(sample)
        if len(found) == MOST_REVIEWS:
            break
    if not found:
        raise InputError("No sample of that kind has been reviewed yet. Check one first.")
    return found


def reviews_for(lab: Laboratory, ids: Sequence[str], end: int, taxa: Sequence[str] = ()) -> Reviews:
    """As they were when the journal had `end` bytes, so that a resumed job has the same examples.

    A model that knows `taxa` gets its own names for them, or it would learn a renamed one twice.
    """
    settings, journal = lab.settings(), Journal(lab.journal.path, end)
    its_own = {settings.current_name(taxon): taxon for taxon in reversed(taxa)}
    names = {old: its_own.get(new, new) for old, new in settings.current_names().items()} | its_own
    names = {old: new for old, new in names.items() if old != new}
    samples = map(lab.samples.get, ids)
    return {s.name: SampleReview(lab, s, journal, names=names).session() for s in samples}
