"""The images that a score may use: those that no model in it has learnt from, nor their like."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pollen_jax.console import log
from pollen_jax.data.opening import Data, split_and_check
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
def open_held_out(
    runs: Sequence[Run], source: Data, options: DataOptions, split: str, has_others: bool = False
) -> Iterator[tuple[LabelledSet, HeldOut]]:
    """All of `source`, and what may be scored of one split. `has_others` is as for `held_out`."""
    if isinstance(source, LabelledSet) and source.split_by and not has_others:
        # `load_data` made that split up, and it would hide most of a set that the runs never saw.
        source = replace(source, images=tuple(replace(i, split=None) for i in source.images))
    stored = StoredSplits.of([run.path for run in runs])
    with open_as_run_names(runs, source, options) as data:
        if (grouping := _grouping_of(runs)) and not data.grouping:
            known = stored.splits_in(data)
            if unplaced := [i.name for i in data.images if not i.group and i.name not in known]:
                raise InputError(
                    f"The run told slides by '{grouping.column or grouping.pattern}', and this set "
                    f"was loaded or prepared without that, so {some_of(unplaced)} may be of its "
                    "training slides. Give the set's own folder, or load it with that option."
                )
        yield data, held_out(data, split, stored, has_others)


@contextlib.contextmanager
def open_as_run_names(
    runs: Sequence[Run], source: Data, options: DataOptions
) -> Iterator[LabelledSet]:
    """All of `source`, with the runs' taxon table, subset and way of telling slides."""
    problems, whole = Problems(), replace(options, subset=None)
    relabellings = [run.info.relabelling for run in runs] or [Relabelling()]
    if any(other != relabellings[0] for other in relabellings) and not (
        options.taxa or options.subset
    ):
        raise InputError(
            "These runs have different taxon tables or subsets. Choose what to score them on, with "
            "--taxa or --subset."
        )
    with open_any(
        source,
        whole if options.asks_for_new_split else options,
        problems,
        grouping=_grouping_of(runs),
    ) as data:
        # Naming the slides does not undo a split that a detector has been trained by.
        if options.split_by or (options.grouping and not data.is_split):
            data = split_and_check(data, options, problems)
        elif options.subset and options.asks_for_new_split:
            data = with_subset(data, options.subset)
        problems.settle()
        table, subset = relabellings[0].table, relabellings[0].subset
        if table and not data.relabelling.table:
            data = with_table(data, table)
        if subset and not data.relabelling.subset and set(data.taxa) <= set(LATIN_NAMES):
            data = with_subset(data, subset)
        yield data


def _grouping_of(runs: Sequence[Run]) -> Grouping:
    groupings = {run.info.grouping for run in runs if run.info.grouping}
    if len(groupings) > 1:
        raise InputError(
            "These runs told slides in different ways, so no one split holds out the same for all. "
            "Train them with the same --group-by or --group-pattern."
        )
    return groupings.pop() if groupings else Grouping()


def held_out(
    data: LabelledSet, split: str, stored: StoredSplits, has_others: bool = False
) -> HeldOut:
    """One split, for runs with the `stored` splits. With `has_others`, detectors are scored too
    that are taken to have learnt from the data's own earlier splits."""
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
