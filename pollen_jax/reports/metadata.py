"""What a person says about a report's samples and taxa, in sheets or in the app."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pollen_jax.counting.predictions import Predictions
from pollen_jax.reports.options import ReportOptions
from pollen_jax.reports.sheets.samples import SampleSheet, by_folder, read_samples
from pollen_jax.reports.sheets.taxa import Taxon, read_taxa


class Metadata(NamedTuple):
    sheet: SampleSheet
    taxa: Mapping[str, Taxon]  # One that is not listed is in the pollen sum.


def read_metadata(
    options: ReportOptions, predictions: Predictions, taxa: Sequence[str]
) -> Metadata:
    """From the sheets that `options` names. `taxa` are those that the report will list."""
    files = {image.name: image.files[0] for image in predictions.images}
    sheet = (
        read_samples(options.samples, files, options) if options.samples else by_folder(list(files))
    )
    return Metadata(sheet, read_taxa(options.taxa, taxa, options.encoding) if options.taxa else {})
