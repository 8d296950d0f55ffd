"""Whether a class σ for each grain finds wrong labels and look-alikes better than the softmax.

A tenth of the training labels get another taxon at random. In grains23, three pairs of taxa also
swap three labels in ten, as look-alikes do. Pollen13K has a real pair: its two kinds of Corylus.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import HERE, ours, parser, table, work_folder
from scipy import stats
from sets import labelled_set

from pollen_jax import load_detector
from pollen_jax.data.images.frames import ImageFiles
from pollen_jax.data.labels.writer import write_set
from pollen_jax.files import new_folder
from pollen_jax.runs.plugins import load_plugins
from pollen_jax.structures import Box, LabelledImage, LabelledSet

PLUGIN = HERE.parent / "docs" / "examples" / "heteroscedastic.py"
LOSSES, SEEDS = ("softmax", "heteroscedastic"), (0, 1, 2)
WRONG, SWAPPED = 0.1, 0.3
# Only the namer is measured, so it gets nearly all of each step.
SETTINGS = (
    *("train.steps=600", "train.batch_size=1", "namer.grains=32", "namer.pixels=64"),
    *("namer.features=null", "namer.false_alarms=0", "namer.surroundings=1.2", "augment.paste=0"),
    *("namer.views=1", "detect.views=1", "train.checkpoint_every=600"),
)
POLLEN13K = {"1": "Corylus", "2": "anomalous Corylus", "3": "Alnus", "4": "debris"}


def pollen13k(folder: Path) -> LabelledSet:
    """Every third picture, with a box on it, split by the field that its name begins with."""
    files = sorted(folder.glob("[1-4]/train_OBJ/*.png"))[::3]
    fields = sorted({file.name[:14] for file in files})
    splits = np.random.default_rng(0).choice(
        ["train", "val", "test"], len(fields), p=(0.6, 0.2, 0.2)
    )
    images = [
        LabelledImage(
            f"{file.parts[-3]}-{file.name}",
            ImageFiles((file,)),
            (Box(4, 4, 80, 80, POLLEN13K[file.parts[-3]]),),
            str(splits[fields.index(file.name[:14])]),
        )
        for file in files
    ]
    return LabelledSet(tuple(sorted(images, key=lambda i: i.name)), tuple(POLLEN13K.values()))


def with_noise(data: LabelledSet, pairs: Sequence[Sequence[str]], seed: int) -> LabelledSet:
    rng = np.random.default_rng(seed)
    partners = {a: b for pair in pairs for a, b in (pair, pair[::-1])}

    def noisy(box: Box) -> Box:
        if rng.random() < WRONG:
            return box._replace(taxon=str(rng.choice([t for t in data.taxa if t != box.taxon])))
        is_swapped = box.taxon in partners and rng.random() < SWAPPED
        return box._replace(taxon=partners[box.taxon]) if is_swapped else box

    images = (
        replace(image, boxes=tuple(map(noisy, image.boxes))) if image.split == "train" else image
        for image in data.images
    )
    return replace(data, images=tuple(images))


def auroc(scores: np.ndarray, is_sought: np.ndarray) -> float:
    found = stats.mannwhitneyu(scores[is_sought], scores[~is_sought]).statistic
    return float(found / is_sought.sum() / (~is_sought).sum())


def measured(
    run: Path, true: LabelledSet, noisy: LabelledSet, alike: Sequence[str], held_out: str
) -> dict[tuple[str, str], float]:
    """By what is sought, and the signal that ranks the grains for it."""
    detector, figures = load_detector(run).with_scale(1), {}
    for split in ("train", held_out):
        truth, labels = (
            np.array(
                [detector.taxa.index(b.taxon) for i in each.part(split).images for b in i.grains]
            )
            for each in (true, noisy)
        )
        naming = detector.classify_labelled(true.part(split).images)
        p = naming.probabilities
        signals = {"1 − max p": 1 - p.max(axis=1)}
        if naming.extras:
            signals["σ"] = naming.extras["class_noise"]  # σ rises with it, so the ranks are σ's.
        if split == "train":
            signals["1 − p of the label"] = 1 - p[np.arange(len(p)), labels]
            sought = {"wrong labels": labels != truth}
        else:
            is_alike = np.isin(np.array(detector.taxa)[truth], alike)
            sought = {"look-alike taxa": is_alike, "misnamed grains": p.argmax(axis=1) != truth}
            figures["accuracy", ""] = float(np.mean(p.argmax(axis=1) == truth))
        figures |= {(w, s): auroc(signals[s], sought[w]) for w in sought for s in signals}
    return figures


def rows(name: str, true: LabelledSet, work: Path, held_out: str) -> Iterator[tuple[str, ...]]:
    results: dict[str, list[dict[tuple[str, str], float]]] = {loss: [] for loss in LOSSES}
    for seed in SEEDS:
        pairs = np.random.default_rng(seed).permutation(true.taxa)[:6].reshape(-1, 2).tolist()
        is_planted = name == "grains23"
        noisy = with_noise(true, pairs if is_planted else [], seed)
        alike = np.ravel(pairs).tolist() if is_planted else true.taxa[:2]
        if not (data := work / f"{name}-{seed}").exists():
            with new_folder(data) as draft:
                write_set(noisy, "csv", draft)
        for loss in LOSSES:
            run, own = (
                work / f"{name}-{seed}-{loss}",
                (f"seed={seed}", f"loss.classification={loss}"),
            )
            ours(
                "train", "quick", "--data", data, "--out", run, "--plugin", PLUGIN, *SETTINGS, *own
            )
            results[loss].append(measured(run, true, noisy, alike, held_out))
    for key in results["heteroscedastic"][0]:
        values = ([each[key] for each in results[loss] if key in each] for loss in LOSSES)
        yield (
            name,
            *key,
            *(f"{np.mean(v):.3f} ± {np.std(v, ddof=1):.3f}" if v else "" for v in values),
        )


if __name__ == "__main__":
    options = parser(__doc__, "grains23", "pollen13k")
    options.add_argument("--split", default="val", help="the held-out grains: val or test")
    given = options.parse_args()
    load_plugins([PLUGIN])
    sets = {"grains23": labelled_set(given.grains23), "Pollen13K": pollen13k(given.pollen13k)}
    table(
        ("data", "sought", "ranked by", *LOSSES),
        (row for name in sets for row in rows(name, sets[name], work_folder(given), given.split)),
    )
