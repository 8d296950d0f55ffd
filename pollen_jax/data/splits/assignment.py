"""Giving every image a split, so that no field of view is on both sides of a score."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from scipy.cluster.hierarchy import DisjointSet

from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.data.splits.near_duplicates import near_duplicate_pairs
from pollen_jax.data.splits.partition import Group, hashed_partition, random_partition
from pollen_jax.errors import some_of
from pollen_jax.structures import SPLITS, LabelledImage, LabelledSet

TEST_SHARE = 0.25
# A laboratory has few fields of each reference slide, and a score against boxes that the program
# made says little.
TEST_SHARE_OF_FIELDS = 0.1
VAL_SHARE = 0.15  # of what the test split leaves


def assign_splits(
    data: LabelledSet, options: DataOptions, problems: Problems, earlier: Mapping[str, str]
) -> LabelledSet:
    """Keep the set's own splits and add validation if it has none, or else split it anew.

    `earlier` has the splits that images had in a run that this one builds on, by their names.
    """
    keeps_own = data.is_split and not options.asks_for_new_split
    if data.is_split and not keeps_own:
        problems.warn("The data's own splits are set aside for a new split, as asked.")
    at_random = options.split_by == "random"
    groups = _groups(data.images, by_content=not at_random)

    def assigned(groups: list[Group], shares: dict[str, float]) -> dict[str, str]:
        parts = (random_partition if at_random else hashed_partition)(
            groups, shares, options.split_seed
        )
        splits = _by_name(groups, parts, list(shares))
        for group in groups:
            if had := {i.name: earlier[i.name] for i in group if earlier.get(i.name) in shares}:
                first = min(had.values(), key=SPLITS.index)
                splits |= {image.name: had.get(image.name, first) for image in group}
        return splits

    if not keeps_own:
        test = TEST_SHARE_OF_FIELDS if data.labels_from in ("fields", "review") else TEST_SHARE
        val = (1 - test) * VAL_SHARE
        splits = assigned(groups, {"train": 1 - test - val, "test": test, "val": val})
        _check_group_sizes(groups, len(data.images), problems)
        data = replace(data, split_by=options.split_by or "content")
    else:
        splits = _own_splits(groups, problems)
        if "val" not in splits.values():
            training = [g for g in groups if all(splits[image.name] == "train" for image in g)]
            splits |= assigned(training, {"train": 1 - VAL_SHARE, "val": VAL_SHARE})
    data = replace(data, images=tuple(replace(i, split=splits[i.name]) for i in data.images))
    return _without_scores_on_seen(without_copies_across_splits(data, problems), earlier, problems)


def _without_scores_on_seen(
    data: LabelledSet, earlier: Mapping[str, str], problems: Problems
) -> LabelledSet:
    back = {
        image.name: earlier[image.name]
        for image in data.images
        if SPLITS.index(earlier.get(image.name, "test")) < SPLITS.index(str(image.split))
    }
    if back:
        problems.warn(
            f"{len(back)} images that this data holds out were trained or validated on by the run "
            f"that the weights come from, so they go back to that split: {some_of(list(back))}."
        )
    images = tuple(replace(image, split=back.get(image.name, image.split)) for image in data.images)
    return replace(data, images=images)


def without_copies_across_splits(data: LabelledSet, problems: Problems) -> LabelledSet:
    """A picture stays only in the first of train, val and test that has it."""
    first: dict[str, LabelledImage] = {}
    dropped = set()
    for image in (image for split in SPLITS for image in data.part(split).images if image.digest):
        if (original := first.setdefault(image.digest, image)).split != image.split:
            dropped.add(image.name)
            problems.warn(
                f"The same picture is in two splits: {original.name} ({original.split}) and "
                f"{image.name} ({image.split}). The second is left out."
            )
    return replace(data, images=tuple(i for i in data.images if i.name not in dropped))


def _groups(images: Sequence[LabelledImage], by_content: bool) -> list[Group]:
    sets = DisjointSet(range(len(images)))
    first: dict[tuple[str, str], int] = {}
    for index, image in enumerate(images):
        for key in (("group", image.group), ("digest", image.digest)):
            if key[1]:
                sets.merge(first.setdefault(key, index), index)
    for pair in near_duplicate_pairs(images) if by_content else ():
        sets.merge(*pair)
    return [[images[i] for i in subset] for subset in sorted(map(sorted, sets.subsets()))]


def _own_splits(groups: list[Group], problems: Problems) -> dict[str, str]:
    splits: dict[str, str] = {}
    unassigned = []
    for group in groups:
        given = {image.split: image for image in group if image.split}
        if len({image.digest for image in given.values()}) > 1:
            members = " and ".join(f"{image.name} ({split})" for split, image in given.items())
            problems.warn(
                f"{members} seem to show the same field of view in two splits, which flatters "
                "the score. Pass --split-by content for a new split that keeps them together."
            )
        splits |= {image.name: image.split or next(iter(given), "train") for image in group}
        unassigned += [image.name for image in group if not image.split]
    if unassigned:
        problems.warn(
            f"{len(unassigned)} images are in no split, and join a near-duplicate or the training "
            f"split: {some_of(unassigned)}."
        )
    return splits


def _by_name(groups: list[Group], parts: list[int], splits: list[str]) -> dict[str, str]:
    """Names → splits. In a tiny set, training (index 0) gives a group to a split that got none."""
    for part in range(1, len(splits)):
        training = [index for index, own in enumerate(parts) if own == 0]
        if part not in parts and len(training) > 1:
            parts[min(training, key=lambda i: sum(len(image.boxes) for image in groups[i]))] = part
    return {image.name: splits[part] for g, part in zip(groups, parts, strict=True) for image in g}


def _check_group_sizes(groups: list[Group], total: int, problems: Problems) -> None:
    largest = max(groups, key=len, default=[])
    if len(largest) > max(10, TEST_SHARE * total):
        problems.warn(
            f"{len(largest)} of {total} images ({some_of([i.name for i in largest], 3)}) look "
            "alike "
            "or share a group, and stay in one split. --split-by random ignores their likeness."
        )
