"""How well feature vectors part the taxa, in two numbers and a figure."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np

from pollen_jax.ops.neighbours import nearest_others
from pollen_jax.plots import figure
from pollen_jax.structures import Floats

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


def draw_separation(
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
