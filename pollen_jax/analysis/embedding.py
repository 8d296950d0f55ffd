"""A vector for each labelled grain, how well those part the taxa, and their UMAP figure."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np

from pollen_jax.analysis.evaluating import open_for_run
from pollen_jax.analysis.labelled_grains import guesses_at_labels, nearest_others, unit_vectors
from pollen_jax.console import log
from pollen_jax.data.options import DataOptions
from pollen_jax.data.taxa import LATIN_NAMES
from pollen_jax.errors import InputError, needs_extra
from pollen_jax.files import output_folder, safe_file_name, write_json
from pollen_jax.inference.detector import Detector
from pollen_jax.plots import figure
from pollen_jax.structures import Floats, LabelledSet, corners

OUTPUTS = ("embeddings", "separation.json", "umap.png")
LEAST_GRAINS = 5
_MARKERS = "o^sDv"


class Separation(NamedTuple):
    silhouette: float | None  # by cosine distance, from −1 to 1
    neighbour_accuracy: float  # the share of grains whose nearest other grain has their taxon


def separation(vectors: Floats, taxa: np.ndarray) -> Separation:
    """For unit `vectors` [N, D]. Mean cosine distances need only each taxon's sum of vectors."""
    names, labels, sizes = np.unique(taxa, return_inverse=True, return_counts=True)
    accuracy = float(np.mean(labels[nearest_others(vectors, 1)[:, 0]] == labels))
    if len(names) < 2:
        return Separation(None, accuracy)
    is_own = labels[:, None] == np.arange(len(names))
    summed = (
        sizes - vectors @ (is_own.T @ vectors.astype(float)).T
    )  # distances to each taxon's grains
    own = summed[is_own] / (sizes[labels] - 1).clip(min=1)
    other = np.where(is_own, np.inf, summed / sizes).min(axis=1)
    values = np.where(sizes[labels] > 1, (other - own) / np.maximum(own, other).clip(min=1e-12), 0)
    return Separation(float(values.mean()), accuracy)


def embed_runs(
    runs: Sequence[Path], source: Path, options: DataOptions, split: str, out: Path
) -> dict[str, Separation]:
    if not runs:
        raise InputError("Name one run folder or more.")
    names = [safe_file_name(run.resolve().name) for run in runs]
    if len(set(names)) < len(names):
        names = [f"{number}-{name}" for number, name in enumerate(names, start=1)]
    detectors = dict(zip(names, map(Detector.from_run, runs), strict=True))
    relabelling = detectors[names[0]].info.relabelling
    with (
        output_folder(out, OUTPUTS) as draft,
        open_for_run(runs[0], relabelling, source, options, split) as data,
    ):
        return embed(detectors, data, draft, LATIN_NAMES if relabelling.subset else {})


def embed(
    detectors: Mapping[str, Detector], data: LabelledSet, folder: Path, shown_as: Mapping[str, str]
) -> dict[str, Separation]:
    """Write OUTPUTS for these detectors, whose names must suit a file."""
    grains = [(image.name, box) for image in data.images for box in image.grains]
    if len(grains) < LEAST_GRAINS:
        raise InputError(
            f"This split has {len(grains)} grains, and embedding needs {LEAST_GRAINS}."
        )
    taxa = np.array([box.taxon for _, box in grains])
    described: dict[str, Any] = {
        "images": np.array([name for name, _ in grains]),
        "boxes": corners([box for _, box in grains]),
    }
    (folder / "embeddings").mkdir()
    vectors, results = {}, {}
    for name, detector in detectors.items():
        vectors[name] = unit_vectors(guesses_at_labels(detector, data.images, None).features)
        np.savez(
            folder / "embeddings" / f"{name}.npz", vectors=vectors[name], taxa=taxa, **described
        )
        results[name] = separation(vectors[name], taxa)
    write_json(
        folder / "separation.json", {name: result._asdict() for name, result in results.items()}
    )
    try:
        with needs_extra("umap"):
            from umap import UMAP
    except InputError as error:
        log.warning(f"umap.png is not drawn. {error}")
        return results
    with warnings.catch_warnings(action="ignore"):  # a seed makes UMAP remark on its threads
        settings = {"n_neighbors": min(15, len(taxa) - 1), "min_dist": 0.5, "init": "pca"}
        places = {
            n: UMAP(metric="cosine", random_state=0, **settings).fit_transform(v)
            for n, v in vectors.items()
        }
    _draw(
        places,
        np.array([shown_as.get(taxon, taxon) for taxon in taxa]),
        results,
        folder / "umap.png",
    )
    return results


def _draw(
    places: Mapping[str, Floats], taxa: np.ndarray, results: Mapping[str, Separation], path: Path
) -> None:
    """No eye tells 20 colours apart, so each taxon also has a shape and a number."""
    names = sorted(set(taxa))
    with figure(path, 5.2 * len(places) + 2.4, max(5.4, 0.2 * len(names))) as drawn:
        panels = drawn.subplots(1, len(places), squeeze=False)[0]
        for axes, (title, points) in zip(panels, places.items(), strict=True):
            for index, taxon in enumerate(names):
                own = points[taxa == taxon]
                style: Any = {
                    "color": matplotlib.colormaps["tab10"](index % 10),
                    "marker": _MARKERS[index // 10 % 5],
                }
                axes.scatter(*own.T, s=14, lw=0, alpha=0.75, label=f"{index + 1} {taxon}", **style)
                middle = own[np.linalg.norm(own - np.median(own, axis=0), axis=1).argmin()]
                patch = {
                    "boxstyle": "round,pad=0.12",
                    "fc": "white",
                    "ec": style["color"],
                    "alpha": 0.85,
                }
                axes.annotate(
                    str(index + 1), middle, (7, 7), textcoords="offset points", size=8, bbox=patch
                )
            silhouette, accuracy = results[title]
            measures = (
                f"silhouette {silhouette or 0:.2f}, nearest neighbour right {100 * accuracy:.1f} %"
            )
            axes.set(
                title=f"{title}\n{measures}", xticks=(), yticks=(), xlabel="UMAP 1", ylabel="UMAP 2"
            )
        drawn.legend(
            *panels[0].get_legend_handles_labels(), loc="outside right center", markerscale=1.8
        )
