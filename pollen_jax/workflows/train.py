"""The `train` command: check the config against the data and the run folder, then loop."""

import contextlib
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pollen_jax.config import Config, recipes_digest
from pollen_jax.data.checks import checked
from pollen_jax.data.composing.mixed_slides import mixed_slides, on_plain_background
from pollen_jax.data.fingerprint import fingerprint
from pollen_jax.data.opening import Data, Recall, split_and_check
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.detection.appearance import fit_appearance
from pollen_jax.errors import InputError, some_of
from pollen_jax.files import locked
from pollen_jax.machine import require_gpu_if_meant
from pollen_jax.ops.boxes import sizes
from pollen_jax.review.labelled import named_images
from pollen_jax.review.session import Reviews, reviewed
from pollen_jax.runs.folder import BATCH_PICTURE, VIT_FILE, Run
from pollen_jax.runs.membership import INHERITED, remember_splits
from pollen_jax.runs.plugins import plugins_of, require_plugins
from pollen_jax.runs.records import RunInfo
from pollen_jax.runs.thumbnails import THUMBNAILS
from pollen_jax.structures import LabelledImage, LabelledSet, corners
from pollen_jax.training import cluster
from pollen_jax.training.fitting import fit_to_data, with_usable_namer
from pollen_jax.training.initial_weights import initial_vit, starting_digest
from pollen_jax.training.label_origin import with_origin_resolved
from pollen_jax.training.loop import Loop
from pollen_jax.training.magnification import at_one_magnification
from pollen_jax.training.pseudolabels import set_aside
from pollen_jax.training.resuming import (
    binding_splits,
    inherited_grouping,
    resumable,
    resumed,
    with_recipe_of,
)
from pollen_jax.workflows.any_data import open_any

_OURS = (
    "config.yaml",
    "metrics.jsonl",
    "splits.csv",
    INHERITED,
    THUMBNAILS,
    "checkpoints",
    "curves.png",
    BATCH_PICTURE,
    "grains.jpg",
    VIT_FILE,
    *set_aside.OUTPUTS,
)


def train(
    config: Config,
    source: Data | Reviews,
    options: DataOptions,
    out: Path,
    own_keys: Collection[str] = (),
    decisions: Sequence[Path] = (),
) -> Run:
    """Train into `out`, or go on where an earlier call stopped.

    `own_keys` are those of `config` that the user set. The others come from a shipped recipe.
    With `decisions`, `source` is the folder of predictions that they were made on.
    """
    old, problems = resumable(out), Problems()
    config = with_recipe_of(old, config, own_keys)
    if old:
        require_plugins(old.config, old.info.plugins, out)
    _check_devices(config)
    recall = binding_splits(config, old).splits_in
    if decisions and isinstance(source, Path):
        source = reviewed(source, decisions)
    opened = (
        _reviewed(source, options, problems, recall)
        if isinstance(source, dict)
        else open_any(
            source,
            options,
            problems,
            split=True,
            recall=recall,
            grouping=inherited_grouping(config, old),
        )
    )
    with _locked(out), opened as data:
        problems.settle()
        return _train(config, data, out)


@contextlib.contextmanager
def _reviewed(
    reviews: Reviews, options: DataOptions, problems: Problems, recall: Recall
) -> Iterator[LabelledSet]:
    if options != DataOptions(split_by=options.split_by, split_seed=options.split_seed):
        raise InputError("With --decisions, only --split-by and --split-seed apply to the data.")
    data = named_images(reviews, problems)
    yield split_and_check(checked(data, problems), options, problems, recall)


def train_on(config: Config, data: LabelledSet, out: Path) -> Run:
    """The same for a set that is checked and split already."""
    _check_devices(config)
    with _locked(out):
        return _train(config, data, out)


def _train(config: Config, data: LabelledSet, out: Path) -> Run:
    """`data` is what the user gave, and `slides` what the networks see of it."""
    config = with_origin_resolved(with_usable_namer(config, data.taxa), data.labels_from)
    config, resampled, misstated = at_one_magnification(config, data)
    with tempfile.TemporaryDirectory() as folder:
        compose = config.augment.compose
        originals = () if compose == "replace" else resampled.images
        mixed = () if compose == "never" else mixed_slides(resampled, Path(folder), config.seed)
        slides = replace(data, images=originals + mixed)
        # What is fitted to the images must suit future samples, which are real slides if any are.
        like_samples = replace(data, images=originals or mixed).part("train")
        run = Run(
            out, fit_to_data(config, like_samples), _describe(config, data, like_samples, misstated)
        )
        # The slides hold only so many grains of a taxon, and cutting out trims what is faint.
        has_pictures = data.labels_from == "pictures" and not originals
        pictures = on_plain_background(resampled.part("train").images) if has_pictures else ()
        return _start_or_resume(run, data, slides, like_samples, tuple(pictures))


def _start_or_resume(
    run: Run,
    data: LabelledSet,
    slides: LabelledSet,
    like_samples: LabelledSet,
    pictures: tuple[LabelledImage, ...],
) -> Run:
    out, config = run.path, run.config
    taken = [name for name in _OURS if (out / name).exists()]
    if taken and not (out / "run.json").exists():
        raise InputError(f"{out} holds {some_of(taken)}, but is no run. Name another folder.")
    if old := resumable(out):
        run = resumed(old, run, data)
        vit = run.vit()
    else:
        vit = initial_vit(run.config)
        run.info.has_vit, run.info.started_from = vit is not None, starting_digest(config)
        run.info.appearance = fit_appearance(like_samples, config.seed)

    loop = Loop(run, slides, pictures, vit)
    cluster.highest(0)  # Every process has read the folder before the first one writes to it.
    if cluster.is_first():
        run.write()
        if not old:
            remember_splits(data, out, binding_splits(config, None))
            set_aside.write_set_aside(data, out)
            if vit:
                run.write_vit(vit)
    loop.finish()
    return run


def _check_devices(config: Config) -> None:
    require_gpu_if_meant()
    cluster.training_devices(config.train)


def _locked(out: Path) -> contextlib.AbstractContextManager[None]:
    return locked(out, ".lock") if cluster.is_first() else contextlib.nullcontext()


def _describe(
    config: Config, data: LabelledSet, train: LabelledSet, misstated: tuple[float, ...]
) -> RunInfo:
    sides = sizes(corners([box for image in train.images for box in image.grains]))
    return RunInfo(
        devices=len(cluster.training_devices(config.train)),
        taxa=data.taxa,
        data_fingerprint=fingerprint(data),
        relabelling=data.relabelling,
        grouping=data.grouping,
        labels_from=data.labels_from,
        recipes=recipes_digest(),
        plugins=plugins_of(config),
        train_images=len(train.images),
        image_sizes=[size for size, _ in Counter(i.size for i in train.images).most_common(50)],
        grain_size=train.median_grain_size(),
        misstated_microns=misstated,
        # The bound keeps one absurd box from making every tile huge.
        largest_grain=round(float(min(sides.max(), 3 * np.quantile(sides, 0.99))), 1),
    )
