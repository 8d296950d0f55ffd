"""A vector for each labelled grain, how well those part the taxa, and their UMAP figure."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pollen_jax.console import log
from pollen_jax.data.options import DataOptions
from pollen_jax.data.taxa import LATIN_NAMES
from pollen_jax.detection.detector import Detector
from pollen_jax.detection.loading import load_detector
from pollen_jax.errors import InputError, needs_extra
from pollen_jax.evaluation.separation import Separation, draw_separation, separation
from pollen_jax.files import output_folder, safe_file_name, write_json
from pollen_jax.ops.neighbours import unit_vectors
from pollen_jax.runs.folder import Run
from pollen_jax.structures import LabelledSet, corners
from pollen_jax.workflows.held_out import open_held_out

OUTPUTS = ("embeddings", "separation.json", "umap.png")
LEAST_GRAINS = 5


def embed_runs(
    runs: Sequence[Path],
    source: Path,
    options: DataOptions,
    split: str,
    out: Path,
    scale: float | None = None,
) -> dict[str, Separation]:
    if not runs:
        raise InputError("Name one run folder or more.")
    names = [safe_file_name(run.resolve().name) for run in runs]
    if len(set(names)) < len(names):
        names = [f"{number}-{name}" for number, name in enumerate(names, start=1)]
    detectors = {
        name: load_detector(run).with_scale(scale) for name, run in zip(names, runs, strict=True)
    }
    first, *_ = opened = [Run.open(run) for run in runs]
    with (
        output_folder(out, OUTPUTS) as draft,
        open_held_out(opened, source, options, split) as (_, held),
    ):
        unseen = held.unseen().data
        return embed(detectors, unseen, draft, LATIN_NAMES if first.info.relabelling.subset else {})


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
        vectors[name] = unit_vectors(detector.classify_labelled(data.images).embeddings)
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
    draw_separation(
        places,
        np.array([shown_as.get(taxon, taxon) for taxon in taxa]),
        results,
        folder / "umap.png",
    )
    return results
