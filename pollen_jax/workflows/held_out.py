"""The images that a score may use: those that no model in it has learnt from, nor their like."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pollen_jax.console import log
from pollen_jax.data.opening import Data
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.data.splits.relatives import HeldOut
from pollen_jax.data.taxa import LATIN_NAMES, with_subset, with_table
from pollen_jax.errors import InputError, some_of
from pollen_jax.evaluation.scoring import scored_part
from pollen_jax.runs.folder import Run
from pollen_jax.runs.membership import StoredSplits, with_remembered_splits
from pollen_jax.structures import SPLITS, Grouping, LabelledSet, Relabelling
from pollen_jax.workflows.any_data import open_any


@contextlib.contextmanager
def open_as_run_names(run: Run | None, source: Data, options: DataOptions) -> Iterator[LabelledSet]:
    """All of `source`, with a run's taxon table, subset and way of telling slides."""
    problems, split = Problems(), options.asks_for_new_split
    relabelling, grouping = (
        (run.info.relabelling, run.info.grouping) if run else (Relabelling(), Grouping())
    )
    with open_any(source, options, problems, split=split, grouping=grouping) as data:
        problems.settle()
        if relabelling.table and not data.relabelling.table:
            data = with_table(data, relabelling.table)
        if (
            relabelling.subset
            and not data.relabelling.subset
            and set(data.taxa) <= set(LATIN_NAMES)
        ):
            data = with_subset(data, relabelling.subset)
        yield data


def held_out(
    data: LabelledSet, split: str, runs: Sequence[Run], has_others: bool = False
) -> HeldOut:
    """One split, for these runs. `has_others` says that detectors are scored too that we did not
    train, which are taken to have learnt from the data's own earlier splits."""
    stored = StoredSplits.of([run.path for run in runs])
    remembered = with_remembered_splits(data, stored, split)
    part = scored_part(remembered, split)
    if split == "all" or (split == "train" and remembered.is_split):
        held = HeldOut.of(part)
        if split == "all" and (part.part("train").images or stored.images_in(["train"], ())):
            log.warning("--split all leaves in any training images, which flatter the score.")
        return held

    split = split if remembered.is_split else "test"
    earlier, known = SPLITS[: SPLITS.index(split)], stored.splits_in(data)
    given = {image.name: image.split for image in data.images}
    seen = {
        image.name: image
        for image in remembered.images
        if known.get(image.name) in earlier or (has_others and given[image.name] in earlier)
    }
    # A published split may even hold exact copies of its own training images.
    copied = {image.digest for image in data.images if image.split in earlier}
    names = {image.name for image in part.images} - seen.keys()
    names |= {image.name for image in data.part(split).images if image.digest in copied}
    held = HeldOut.of(
        replace(part, images=tuple(i for i in remembered.images if i.name in names)),
        [*seen.values(), *stored.images_in(earlier, but={i.digest for i in seen.values()})],
    )

    # An image that no split ever held is part of no protocol.
    strays = [name for name in held.leaks if split not in (known.get(name), given[name])]
    if leaks := held.leaks:
        log.warning(
            f"{len(leaks)} of {len(names)} {split} images share a slide or a field of view with "
            f"images that were learnt from, and are left out of the score: {some_of(leaks)}."
        )
    if len(strays) == len(names):
        raise InputError(
            "No image is left to score. Give images of other slides. If these are other slides "
            "already, give them names that the training slides do not have."
        )
    return held.without(set(strays))
