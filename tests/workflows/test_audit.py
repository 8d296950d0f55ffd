import csv
import shutil

import numpy as np
import pytest

from pollen_jax.evaluation.separation import separation
from pollen_jax.files import write_csv
from pollen_jax.ops.neighbours import unit_vectors
from tests.browser import opened, save
from tests.helpers import boxes_of, pollen_jax, rows_of


def test_planted_mistakes_are_found_and_mended(demo, run, tmp_path):
    data = shutil.copytree(demo / "new_slides", tmp_path / "set")
    rows = list(csv.reader((data / "bboxes.csv").read_text().splitlines()))
    wrong, missed, loose = [row for row in rows if row[5] == "saccate"][:9:3]
    wrong[5] = "spiny"
    rows.remove(missed)
    loose[3] = (int(loose[1]) + int(loose[3])) // 2
    write_csv(data / "bboxes.csv", rows)

    pollen_jax("audit", run, "--data", data, "--out", out := tmp_path / "audit")
    suspects = rows_of(out / "suspects.csv")
    places = {
        (row["image"], row["reason"], row["suggested"]): n for n, row in enumerate(suspects[:10])
    }
    planted = ((wrong, "wrong taxon"), (missed, "missed grain"), (loose, "loose box"))
    cards = [places[row[0], reason, "saccate"] for row, reason in planted]
    assert float(suspects[cards[0]]["x1"]) == float(wrong[1])
    assert (out / suspects[0]["picture"]).stat().st_size

    with opened(out / "review.html") as page:
        for card in cards[:2]:
            page.locator(".card").nth(card).click()
            page.keyboard.press("r")
        decisions = save(page, tmp_path / "decisions.json")
    pollen_jax("audit", run, "--data", data, "--out", out, "--decisions", decisions)
    mended, original = (
        sorted((b[0], b[5]) for b in boxes_of(f)) for f in (out / "labels", demo / "new_slides")
    )
    assert mended == original


def test_separation_is_scikit_learns():
    metrics = pytest.importorskip("sklearn.metrics")
    rng = np.random.default_rng(0)
    taxa = np.r_[rng.integers(0, 4, 300), 4]
    vectors = unit_vectors(rng.normal(size=(301, 6)) + 2 * np.eye(6)[taxa])
    nearest = (vectors @ vectors.T - 9 * np.eye(301)).argmax(axis=1)
    expected = (
        metrics.silhouette_score(vectors, taxa, metric="cosine"),
        np.mean(taxa[nearest] == taxa),
    )
    assert separation(vectors, taxa) == pytest.approx(expected, abs=1e-5)


def test_each_grain_gets_a_vector_and_the_figure_is_drawn(demo, run, tmp_path):
    pollen_jax("embed", run, demo / "run", "--data", demo / "new_slides", "--out", tmp_path / "out")
    saved = np.load(tmp_path / "out" / "embeddings" / "run.npz")
    assert sorted(zip(saved["images"], *saved["boxes"].T, saved["taxa"], strict=True)) == boxes_of(
        demo / "new_slides"
    )
    assert separation(saved["vectors"], saved["taxa"]).neighbour_accuracy > 0.7
    assert (tmp_path / "out" / "umap.png").stat().st_size
