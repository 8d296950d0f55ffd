"""Labelled images from a review of predictions."""

import posixpath
from collections.abc import Collection
from dataclasses import replace

from pollen_jax.console import log
from pollen_jax.data.labels.large_slides import in_fields
from pollen_jax.data.problems import Problems
from pollen_jax.errors import InputError, some_of
from pollen_jax.review.loading import LoadedPredictions, unchanged_files
from pollen_jax.review.outcome import Outcome
from pollen_jax.review.session import Reviews
from pollen_jax.structures import INDETERMINATE, Box, LabelledImage, LabelledSet, Role


def checked_images(loaded: LoadedPredictions, outcome: Outcome) -> LabelledSet:
    """Those that a person has checked in full. An indeterminate grain is marked as difficult."""
    if disputed := [name for name in outcome.checked if outcome.disputed[name]]:
        log.warning(f"Decisions disagree in {some_of(disputed)}, which the labels leave out.")
    return _labelled(loaded, outcome, set(outcome.checked) - set(disputed), "difficult")


def named_images(reviews: Reviews, problems: Problems) -> LabelledSet:
    """Those in which a person has named any grain. The rest of their grains are not learnt."""
    images: list[LabelledImage] = []
    for folder, review in reviews.items():
        outcome = review.outcome
        names = {g.image for g in outcome.grains if g.is_settled and g.taxon != INDETERMINATE}
        own = _labelled(review.loaded, outcome, names | set(outcome.checked), "ignored").images
        images += [replace(image, name=posixpath.join(folder, image.name)) for image in own]
    if not (taxa := sorted({box.taxon for image in images for box in image.grains})):
        raise InputError("These decisions name no grain. Name some on the review page.")
    fields = tuple(field for image in images for field in in_fields(image, problems))
    return LabelledSet(fields, tuple(taxa), labels_from="review")


def _labelled(
    loaded: LoadedPredictions, outcome: Outcome, names: Collection[str], unnamed: Role
) -> LabelledSet:
    boxes: dict[str, list[Box]] = {name: [] for name in names}
    trusted = {name for name in outcome.checked if not outcome.disputed[name]}
    for grain in (grain for grain in outcome.grains if grain.image in boxes):
        is_named = (grain.is_settled or grain.image in trusted) and grain.taxon != INDETERMINATE
        box = Box(*grain.box, grain.taxon, "grain" if is_named else unnamed, "the review")
        boxes[grain.image].append(box)
    labelled = []
    for image in (image for image in loaded.images if image.name in boxes):
        try:
            files = unchanged_files(image)
            if image.region != (0, 0, *image.size):
                raise InputError("only a region of it was counted.")
        except InputError as error:
            log.warning(f"{image.name} is left out of the labels: {error}")
            continue
        # The count has settled the microns a pixel, perhaps against what the file states.
        microns, own = image.microns_per_pixel or 0, tuple(boxes[image.name])
        # Nobody was asked about the grains that another image counts, but they are no background.
        repeats = loaded.repeats.get(image.name, ())
        own += tuple(Box(*box, INDETERMINATE, unnamed, "the review") for box in repeats)
        labelled.append(
            LabelledImage(image.name, files, own, size=image.size, microns_per_pixel=microns)
        )
    taxa = sorted({box.taxon for image in labelled for box in image.grains})
    return LabelledSet(tuple(labelled), tuple(taxa))
