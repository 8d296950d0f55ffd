"""A review from Python."""

import os
from collections.abc import Sequence
from pathlib import Path

from pollen_jax.counting.changes import open_count
from pollen_jax.reports.metadata import Metadata, describe, read_sample_sheet, read_taxon_sheet
from pollen_jax.reports.options import ReportOptions
from pollen_jax.reports.sheets.dates import Order
from pollen_jax.review.applying import applied_files, apply_decisions
from pollen_jax.review.decision_files import DecisionFiles
from pollen_jax.review.loading import load_count
from pollen_jax.review.session import ReviewSession

AnyPath = str | os.PathLike[str]


class Review(ReviewSession):
    """Asks about a count until every sample is checked, and learns from each answer.

        review = Review("counted")
        while questions := review.questions():
            for question in questions:
                review.answer(question, ask_a_person(question))
        review.save("decisions.json")

    It goes on from the decisions that `report` has applied to the count, and writes nothing until
    it is saved.

    Args:
        folder: One that `find` or `predict` wrote.
        seed: For the random draws.
        samples: A sample sheet, as for `report`. Without it, each folder of images is a sample.
        taxa: A taxon sheet, as for `report`.
        dates: "day-first" or "month-first", if the sample sheet's could be either.
        decisions: Files that a review has saved, to go on from.
        author: The name that each new decision carries.

    Raises:
        InputError: If the folder or any of the files cannot be read.
    """

    def __init__(
        self,
        folder: AnyPath,
        seed: int = 0,
        *,
        samples: AnyPath | None = None,
        taxa: AnyPath | None = None,
        dates: Order | None = None,
        decisions: AnyPath | Sequence[AnyPath] = (),
        author: str = "",
    ) -> None:
        options = ReportOptions(
            samples=Path(samples) if samples else None,
            taxa=Path(taxa) if taxa else None,
            dates=dates,
        )
        count = open_count(Path(folder))
        sheet = read_sample_sheet(options, count.predictions)
        loaded = load_count(count, sheet.images)
        given = [decisions] if isinstance(decisions, str | os.PathLike) else decisions
        files = DecisionFiles([Path(file) for file in given], applied_files(loaded.folder))
        super().__init__(loaded, apply_decisions(loaded.review_set, files).decisions, seed, author)
        describe(self, Metadata(sheet, read_taxon_sheet(options, self)))
