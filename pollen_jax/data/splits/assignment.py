"""Giving every image a split, so that no field of view is on both sides of a score."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.data.splits.near_duplicates import near_duplicate_pairs
from pollen_jax.data.splits.partition import Group, hashed_partition, random_partition
from pollen_jax.data.splits.relatives import families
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
    # A split that is given whole needs no groups. Its scores leave out what has leaked.
    is_whole = keeps_own and all(i.split for i in data.images) and data.part("val").images
    pairs = [] if at_random or is_whole else near_duplicate_pairs(data.images)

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

    def splits_of(groups: list[Group]) -> dict[str, str]:
        if not keeps_own:
            test = TEST_SHARE_OF_FIELDS if data.labels_from in ("fields", "review") else TEST_SHARE
            val = (1 - test) * VAL_SHARE
            return assigned(groups, {"train": 1 - test - val, "test": test, "val": val})
        splits = {i.name: i.split or _first_split(group) for group in groups for i in group}
        if "val" not in splits.values():
            training = [[i for i in group if splits[i.name] == "train"] for group in groups]
            splits |= assigned(
                list(filter(None, training)), {"train": 1 - VAL_SHARE, "val": VAL_SHARE}
            )
        return splits

    groups = _groups(data.images, pairs)
    splits = splits_of(groups)
    has_found_slides = any(i.group for i in data.images) and not options.grouping
    if has_found_slides and (unnamed := [i.name for i in data.images if not i.group]):
        problems.warn(
            f"{len(unnamed)} images name no slide, so each is taken for a slide of its own: "
            f"{some_of(unnamed)}. Fill it in for every image."
        )
    if has_found_slides and not is_whole and (fault := _why_unusable(data, splits)):
        groups = _groups([replace(image, group="") for image in data.images], pairs)
        splits = splits_of(groups)
        problems.warn(
            f"The slides cannot be kept apart, since {fault}. So some are in several splits, and "
            "scores on those do not show how the model does on a new slide. Label more slides."
        )
    if not keeps_own:
        _check_group_sizes(groups, len(data.images), problems)
        data = replace(data, split_by=options.split_by or "content")
    elif unassigned := [image.name for image in data.images if not image.split]:
        problems.warn(
            f"{len(unassigned)} images are in no split, and join a near-duplicate or the training "
            f"split: {some_of(unassigned)}."
        )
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


def _groups(images: Sequence[LabelledImage], pairs: Sequence[tuple[int, int]]) -> list[Group]:
    groups: dict[int, Group] = {}
    for image, family in zip(images, families(images, pairs).tolist(), strict=True):
        groups.setdefault(family, []).append(image)
    return list(groups.values())


def _first_split(group: Group) -> str:
    return min((image.split for image in group if image.split), key=SPLITS.index, default="train")


def _why_unusable(data: LabelledSet, splits: Mapping[str, str]) -> str | None:
    """Reference slides, for one, have each taxon on a single slide."""
    taxa: dict[str, set[str]] = {split: set() for split in SPLITS}
    for image in data.images:
        taxa[splits[image.name]] |= {box.taxon for box in image.grains}
    if unlearnt := sorted((taxa["val"] | taxa["test"]) - taxa["train"]):
        return f"training would have no grain of {some_of(unlearnt)}"
    comes_without_test = data.is_split and not data.part("test").images
    if not taxa["val"] or not (taxa["test"] or comes_without_test):
        return "they are too few to fill each split"
    return None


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
