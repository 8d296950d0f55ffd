"""What a review page shows beside the decisions: the learnt names, the questions, and progress."""

import base64
from collections.abc import Sequence
from typing import Any

from pollen_jax.review.check import ANY_OTHER, Check
from pollen_jax.review.session import ReviewSession, Round


def guidance(
    review: ReviewSession, rounds: Sequence[Round], borders: Sequence[float]
) -> dict[str, Any]:
    """`borders` are the percentages of the pollen sum at which a taxon's class changes."""
    images = {image.name: number for number, image in enumerate(review.review_set.images)}
    samples = list(review.samples)
    return {
        "names": _names(review),
        "checked": [
            (sample, list(check.counts.items()))
            for sample in samples
            if (check := review.check(sample)).has_ended
        ],
        "rounds": [
            {
                "stage": each.stage,
                "sample": each.sample,
                "progress": progress(review, each, borders),
                "can_go_on": any(
                    review.check(s).strata for s in samples if each.sample in (None, s)
                ),
                "questions": [(images[q.image], q.about, q.box) for q in each.questions],
                "draw": each.draw and each.draw.as_json(),
            }
            for each in rounds
        ],
    }


def _names(review: ReviewSession) -> dict[str, Any] | None:
    """Columns of 16 bits for each item, or None if they are as the count has them."""
    if not (names := review.names).is_learnt:
        return None
    columns = {
        "labels": names.chosen,
        "suggestions": names.suggestions,
        "percents": (100 * names.ranked[1][0]).round(),
    }
    packed = {
        key: base64.b64encode(own.astype("<u2").data).decode() for key, own in columns.items()
    }
    return {"choices": names.choices, **packed}


def progress(review: ReviewSession, now: Round, borders: Sequence[float] = ()) -> str:
    if now.stage == "learning":
        return f"Teaching the model: up to {now.left} more."
    if now.sample is None:
        return "Every sample is checked." if len(review.samples) > 1 else "The sample is checked."
    check = review.check(now.sample)
    start = f"{now.sample}: " if len(review.samples) > 1 else ""
    if check.has_ended:
        return f"{start}The sample is checked." + " More answers narrow its intervals." * bool(
            now.questions
        )
    if not now.questions:
        return f"{start}The check can begin."
    left = now.left if now.left < 20 else round(now.left, -1)
    cause = f": {_widest(check, borders)}" if check.has_estimate else ""
    return f"{start}Checking, about {left} more{cause}."


def _widest(check: Check, borders: Sequence[float]) -> str:
    in_sum, *common = check.groups(check.counts)
    total = sum(check.counts[taxon] for taxon in in_sum)
    for (taxon,) in (group for group in common if group[0] in in_sum and total):
        low, high = (100 * end / total for end in check.by_eye([taxon]))
        if crossed := [border for border in borders if low < border < high]:
            return f"{taxon} straddles {crossed[0]:g} %"
    low, high = check.by_eye(group := check.widest[1])
    return f"{'the pollen sum' if ANY_OTHER in group else group[0]} lies between {low} and {high}"
