"""How the count error falls as a simulated person answers, starting with no model."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from common import ours, parser, table, work_folder
from counts_to_review import counted

from pollen_jax import Review
from tests.review.simulated import Person

MARKS = (0, 25, 50, 100, 200)


def curve(start: Callable[[int], Review], person: Person, sample: str | None = None) -> list[str]:
    """In percent, at each of MARKS: the mean over the seeds, and the worst."""
    errors = np.zeros((given.seeds, len(MARKS)))
    for seed in range(given.seeds):
        review = start(seed)
        for column, more in enumerate(np.diff(MARKS, prepend=0)):
            person.answer(review, more, sample=sample)
            errors[seed, column] = 100 * person.count_error(review, sample and [sample])
    return [f"{own.mean():.1f} ({own.max():.1f})" for own in errors.T]


def rows() -> Iterator[tuple[object, ...]]:
    count, person = counted(work / "grains23", given.grains23, "test")
    yield "grains23, test", *curve(lambda seed: Review(count, seed), person)
    count, person = counted(work / "cretan", given.cretan)
    yield "Cretan, all fields", *curve(lambda seed: Review(count, seed), person)

    first, second = (list(person.labels)[start::2] for start in (0, 1))

    def after(answers: int, seed: int) -> Review:
        (review := Review(count, seed)).describe({"first": first, "second": second})
        return person.answer(review, answers, sample="first")

    yield "every second field, on its own", *curve(lambda s: after(0, s), person, "second")
    yield "after 100 answers on the others", *curve(lambda s: after(100, s), person, "second")
    yield "counted by a model taught those", *curve(next_week(after(100, 0), second), person)


def next_week(review: Review, images: list[str]) -> Callable[[int], Review]:
    shutil.rmtree(week := work / "next week", ignore_errors=True)
    review.save(file := week / "decisions.json")
    count: Path = review.loaded.folder
    ours("teach", "general", "--data", count, "--decisions", file, "--out", week / "model")
    fields = [count.parent / "fields" / name for name in images]
    ours("predict", week / "model", *fields, "--out", week / "count", "--no-pictures")
    return lambda seed: Review(week / "count", seed)


if __name__ == "__main__":
    options = parser(__doc__, "cretan", "grains23")
    options.add_argument("--seeds", type=int, default=20)
    given = options.parse_args()
    work = work_folder(given)
    table(("sample", *(f"{mark} answers" for mark in MARKS)), rows())
