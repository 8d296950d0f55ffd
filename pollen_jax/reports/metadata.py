"""What a person says about a report's samples and taxa, in sheets or in the app."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pollen_jax.counting.predictions import Predictions
from pollen_jax.reports.options import ReportOptions
from pollen_jax.reports.sheets.samples import SampleSheet, by_folder, read_samples
from pollen_jax.reports.sheets.taxa import Taxon, read_taxa
from pollen_jax.review.session import ReviewSession
from pollen_jax.structures import INDETERMINATE


class Metadata(NamedTuple):
    sheet: SampleSheet
    taxa: Mapping[str, Taxon]  # One that is not listed is in the pollen sum.


def describe(review: ReviewSession, metadata: Metadata) -> None:
    """Tells the review which samples to check, and what their pollen sum leaves out."""
    outside = [name for name, taxon in metadata.taxa.items() if taxon.role != "sum"]
    review.describe({sample.name: sample.images for sample in metadata.sheet.samples}, outside)


def taxa_of(review: ReviewSession) -> list[str]:
    """The model's taxa and those that a person has named, in the order that a report lists them."""
    names = {*review.loaded.predictions.taxa, *(grain.taxon for grain in review.outcome.added)}
    names |= {answer.taxon for answer in review.outcome.answers.values() if answer.taxon}
    return [*sorted(names - {INDETERMINATE}), INDETERMINATE]


def read_metadata(
    options: ReportOptions, predictions: Predictions, taxa: Sequence[str]
) -> Metadata:
    """From the sheets that `options` names. `taxa` are those that the report will list."""
    files = {image.name: image.files[0] for image in predictions.images}
    sheet = (
        read_samples(options.samples, files, options) if options.samples else by_folder(list(files))
    )
    return Metadata(sheet, read_taxa(options.taxa, taxa, options.encoding) if options.taxa else {})
