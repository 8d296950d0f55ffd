"""How often a check's ranges hold the labels' counts, and what it costs, with a simulated person.

Each set is one sample. Give any of the sets; the model that is wrong on purpose needs --cretan.
"""

import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from common import parser, table, work_folder
from counts_to_review import counted, pollen13k, wrong_on_purpose

from pollen_jax import Review
from pollen_jax.review.check import ANY_OTHER, COMMON
from tests.review.simulated import Person


def checked(count: Path, labels: dict, seed: int) -> list[float]:
    person, review = Person(labels), Review(count, seed)
    (sample,), truth = person.answer(review).samples, person.truth()
    check, total = review.check(sample), truth.total()

    def holds(*taxa: str) -> bool:
        low, high = check.by_eye(taxa)
        return low <= sum(truth[taxon] for taxon in taxa) <= high

    rare = [holds(taxon) for taxon in truth if truth[taxon] <= COMMON * total]
    return [
        np.mean([holds(taxon) for taxon in truth]),
        np.mean(rare) if rare else np.nan,
        holds(ANY_OTHER, *{*truth, *check.counts}),
        person.asked["grain"],
        check.searched_share,
        person.count_error(review),
    ]


def counts() -> Iterator[tuple[str, Path, Person]]:
    if given.cretan:
        yield "Cretan", *(cretan := counted(work / "cretan", given.cretan))
        yield "wrong on purpose", *wrong_on_purpose(work / "wrong", *cretan)
    if given.air:
        yield "air", *counted(work / "air", given.air)
    if given.grains23:
        yield "grains23", *counted(work / "grains23", given.grains23, "test")
    if given.maize:
        yield "maize", *counted(work / "maize", given.maize[0], "test", given.maize[1])
    if given.pollen13k:
        yield "Pollen13K", *pollen13k(work / "pollen13k", given.pollen13k)


def rows() -> Iterator[tuple[object, ...]]:
    for name, count, person in counts():
        os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
        with ProcessPoolExecutor(given.workers, multiprocessing.get_context("spawn")) as pool:
            jobs = [pool.submit(checked, count, person.labels, s) for s in range(given.seeds)]
            results = np.array([job.result() for job in jobs])
        (*held, boxes, area, error), most = results.mean(axis=0), results.max(axis=0)
        costs = f"{boxes:.0f} ({most[3]:.0f})", f"{100 * area:.1f} ({100 * most[4]:.1f})"
        yield name, person.truth().total(), *held, *costs, error


if __name__ == "__main__":
    options = parser(__doc__)
    for option in ("--cretan", "--air", "--grains23", "--pollen13k"):
        options.add_argument(option, type=Path, metavar="DATA")
    options.add_argument("--maize", type=Path, nargs=2, metavar=("DATA", "RUN"))
    options.add_argument("--seeds", type=int, default=200)
    options.add_argument("--workers", type=int)
    given = options.parse_args()
    work = work_folder(given)
    held = ("taxa held", "rare taxa held", "sum held")
    costs = ("box questions: mean (most)", "% of the area: mean (most)")
    table(("set", "grains", *held, *costs, "count error"), rows())
