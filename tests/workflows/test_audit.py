import csv
import re
import shutil

import numpy as np
import pytest

from pollen_jax.data.images.drawn import write_slides
from pollen_jax.evaluation.separation import separation
from pollen_jax.files import write_csv
from pollen_jax.ops.boxes import iou
from pollen_jax.ops.neighbours import unit_vectors
from pollen_jax.review.corrections import corrected
from pollen_jax.review.outcome import outcome_of
from pollen_jax.review.review_set import Item, ReviewImage, ReviewSet
from pollen_jax.structures import LabelledSet
from tests.browser import ReviewPage
from tests.helpers import boxes_of, labelled, pollen_jax, read, refusal, rows_of
from tests.review.decided import decisions_on


@pytest.fixture
def spoilt(demo, tmp_path):
    """New slides with three planted mistakes, and beside them slides that the run has learnt."""
    data = shutil.copytree(demo / "new_slides", tmp_path / "set")
    rows = list(csv.reader((data / "bboxes.csv").read_text().splitlines()))
    wrong, missed, loose = [row for row in rows if row[5] == "saccate"][:9:3]
    wrong[5] = "spiny"
    rows.remove(missed)
    loose[3] = (int(loose[1]) + int(loose[3])) // 2
    for name, *box in csv.reader((demo / "data" / "bboxes.csv").read_text().splitlines()):
        if name < "slide_006":
            shutil.copy(demo / "data" / "images" / name, data / "images" / f"old_{name}")
            rows.append([f"old_{name}", *box])
    write_csv(data / "bboxes.csv", rows)
    return data, ((wrong, "wrong taxon"), (missed, "missed grain"), (loose, "loose box"))


def test_planted_mistakes_are_found_and_mended(browser, demo, run, spoilt, tmp_path):
    data, planted = spoilt
    pollen_jax("audit", run, "--data", data, "--out", out := tmp_path / "audit", "--split", "all")
    suspects = rows_of(out / "suspects.csv")
    places = {
        (row["image"], row["reason"], row["suggested"]): n for n, row in enumerate(suspects[:10])
    }
    cards = [places[row[0], reason, "saccate"] for row, reason in planted]
    assert float(suspects[cards[0]]["x1"]) == float(planted[0][0][1])
    assert (out / suspects[0]["picture"]).stat().st_size

    page = ReviewPage(browser, out / "review.html")
    for card, mine in zip(cards, ("spiny", "no box", "saccate"), strict=True):
        page.select(card)
        assert re.search(f"Mine: {mine}.* Suggested: saccate", page.text("#about"))
        page.press("Enter")
    kept = page.save(tmp_path / "kept.json")
    for card in cards:
        page.select(card)
        page.press("r")
    taken = page.save(tmp_path / "taken.json")

    # Without the page's --split, the whole set is still written, with no split of our making.
    command = ("audit", run, "--out", out, "--data")
    pollen_jax(*command, data, "--decisions", kept)
    assert boxes_of(out / "labels") == boxes_of(data)
    assert not read(out / "labels")[0].is_split
    assert f"are in {out / 'labels'}" in pollen_jax(*command, data, "--decisions", taken).err
    mended, before = boxes_of(out / "labels"), boxes_of(data)
    assert len(set(before) - set(mended)) == 2
    assert len(set(mended) - set(before)) == 3
    for name, *edges, taxon in set(mended) - set(before):
        true = [box[1:5] for box in boxes_of(demo / "new_slides") if box[0] == name]
        assert (iou(np.array(true), np.array(edges)).max() > 0.7, taxon) == (True, "saccate")

    # Its own result is audited again into the same folder.
    pollen_jax(*command, out / "labels")
    assert "labels_2" in pollen_jax(*command, out / "labels", "--decisions", taken).err
    assert boxes_of(out / "labels") == boxes_of(out / "labels_2") == mended
    assert "which is read" in refusal("convert", out / "labels", "--to", "yolo", "--out", out)


def test_a_correction_leaves_the_classes_that_the_run_knows_by_other_names():
    labels = (("a", 0), ("b", 50), ("b", 100), ("ignored by the run", 150))
    image = labelled(*((x, 0, x + 40, 40, name) for name, x in labels))
    review_image = ReviewImage(image.name, "d", image.size, (0, 0, *image.size), None)
    review_set = ReviewSet(
        [review_image], [Item("a.jpg", b[:4], "merged", 1) for b in image.boxes[:3]], True
    )
    outcome = outcome_of(review_set, decisions_on(review_set, {0: "merged", 1: None, 2: "other"}))
    (mended,) = corrected(LabelledSet((image,), ()), review_set, outcome).images
    assert [(b.taxon, b.x1) for b in mended.boxes] == [labels[0], ("other", 100), labels[3]]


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
    write_slides(data := tmp_path / "slides", 5, seed=7)  # few, as UMAP is not compiled here
    pollen_jax("embed", run, demo / "run", "--data", data, "--out", tmp_path / "out")
    saved = np.load(tmp_path / "out" / "embeddings" / "run.npz")
    grains = zip(saved["images"], *saved["boxes"].T, saved["taxa"], strict=True)
    assert sorted(grains) == boxes_of(data)
    assert separation(saved["vectors"], saved["taxa"]).neighbour_accuracy > 0.7
    assert (tmp_path / "out" / "umap.png").stat().st_size
