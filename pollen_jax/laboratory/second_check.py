"""How a second person's check of a sample agrees with the first."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pollen_jax.review.session import ReviewSession

MOST_TAXA = 8  # whose two counts a page gives


class SecondCheck(NamedTuple):
    authors: list[str]
    answers: list[tuple[str | None, str | None]]  # both people's, on each box that both have seen
    counts: (
        dict[str, tuple[int, int]] | None
    )  # both estimates by taxon, once both checks have ended

    def in_words(self) -> list[str]:
        who, boxes = " and ".join(self.authors) or "A second person", len(self.answers)
        did = "repeated the check" if self.counts is not None else "began to repeat the check"
        sentences = [f"{who} {did}, without seeing the first answers."]
        if boxes:
            same, kappa = sum(a == b for a, b in self.answers), cohens_kappa(self.answers)
            beyond_chance = "" if kappa is None else f", Cohen's κ {kappa:.2f}"
            sentences.append(
                f"Of the {boxes} objects that both looked at, they gave {same} the same answer "
                f"({100 * same / boxes:.0f} %{beyond_chance})."
            )
        if self.counts:
            pairs = [f"{taxon} {a} and {b}" for taxon, (a, b) in self.counts.items()][:MOST_TAXA]
            which = " of the commonest taxa" * (len(self.counts) > MOST_TAXA)
            sentences.append(f"The first and the second counts{which}: {'; '.join(pairs)}.")
        return sentences


def compared(first: ReviewSession, second: ReviewSession, sample: str) -> SecondCheck:
    """Both are of one count."""
    both = (first.outcome.is_seen & second.outcome.is_seen).nonzero()[0].tolist()
    answers = [(first.outcome.answers[n].taxon, second.outcome.answers[n].taxon) for n in both]
    counts = None
    if first.check(sample).has_ended and second.check(sample).has_ended:
        ours, theirs = first.counts_of(sample), second.counts_of(sample)
        counts = {taxon: (ours[taxon], theirs[taxon]) for taxon, _ in (ours + theirs).most_common()}
    return SecondCheck(second.outcome.authors(second.samples[sample]), answers, counts)


def cohens_kappa(answers: Sequence[tuple[object, object]]) -> float | None:
    """None if both have only ever given one answer."""
    firsts, seconds = (Counter(own) for own in zip(*answers, strict=True))
    by_chance = sum(firsts[answer] * seconds[answer] for answer in firsts) / len(answers) ** 2
    observed = sum(a == b for a, b in answers) / len(answers)
    return (observed - by_chance) / (1 - by_chance) if by_chance < 1 else None
