import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from pollen_jax.detections import Detections
from pollen_jax.evaluation.coco import coco_metrics
from pollen_jax.evaluation.counts import confusion, count_errors
from pollen_jax.evaluation.precision import precision_curves
from pollen_jax.evaluation.uncertainty import Outcomes
from pollen_jax.files import write_csv
from tests.helpers import labelled, noise, pollen_jax, random_boxes, refusal, write_files

HEADER = ("image", "x1", "y1", "x2", "y2", "taxon", "score")


def square(n):
    return (60 * (n % 15), 60 * (n // 15), 60 * (n % 15) + 40, 60 * (n // 15) + 40)


def test_all_point_average_precision_by_hand():
    image = labelled(*((*square(n), "a") for n in range(4)))
    # Hit, repeat, miss, hit, hit: precision 1 up to a recall of ¼, then 3/5 up to ¾.
    found = Detections.of(
        [square(n) for n in (0, 0, 9, 1, 2)], [0.9, 0.8, 0.7, 0.6, 0.5], ["a"] * 5
    )
    assert precision_curves([image], [found])["a"].average_precision == pytest.approx(
        0.25 + 0.5 * 0.6
    )


@pytest.mark.parametrize("role", ["difficult", "crowd", "ignored"])
@pytest.mark.parametrize("is_found", [True, False])
def test_an_unlearnt_box_neither_costs_nor_earns(role, is_found):
    image = labelled((*square(0), "a"), (*square(1), "a", role))
    found = Detections.of([square(1), square(0)], [0.9, 0.8], ["a", "a"]).select([is_found, True])
    assert precision_curves([image], [found])["a"].average_precision == 1
    assert coco_metrics([image], [found])["ap"] == pytest.approx(1)
    assert confusion([image], [found]) == {("a", "a"): 1}


@pytest.mark.parametrize("seed", range(3))
def test_coco_results_score_as_pycocotools_scores_them(tmp_path, seed):
    rng, labels, results = np.random.default_rng(seed), [], []
    for image in (11, 5, 8):
        noise(image, (420, 420)).save(tmp_path / f"{image}.jpg")
        for box in random_boxes(rng, 12).round():
            bbox = np.r_[box[:2], box[2:] - box[:2]]
            kind = {"image_id": image, "category_id": int(rng.choice([7, 2]))}
            labels.append(
                kind
                | {
                    "id": len(labels) + 1,
                    "bbox": list(bbox),
                    "area": bbox[2] * bbox[3],
                    "iscrowd": int(rng.random() < 0.1),
                }
            )
            results += [
                kind | {"bbox": list(abs(bbox + rng.normal(0, 4, 4))), "score": rng.random()}
                for _ in "12"
            ]
    images = [{"id": n, "file_name": f"{n}.jpg"} for n in (11, 5, 8)]
    truth = {
        "info": {},
        "images": images,
        "annotations": labels,
        "categories": [{"id": 7, "name": "a"}, {"id": 2, "name": "b"}],
    }
    write_files(tmp_path, {"truth.json": truth, "results.json": results})

    ours = pollen_jax("score", tmp_path / "results.json", "--data", tmp_path, "--json").json()
    reference = COCO(tmp_path / "truth.json")
    scorer = COCOeval(reference, reference.loadRes(results), "bbox")
    for stage in (scorer.evaluate, scorer.accumulate, scorer.summarize):
        stage()
    assert [-1 if v is None else v for v in ours["coco"].values()] == pytest.approx(
        scorer.stats[:6].tolist()
    )


@pytest.fixture
def crowded(tmp_path):
    """150 grains on a test slide, and a taxon that only training has."""
    noise(9, (900, 600)).save(tmp_path / "full.png")
    write_files(tmp_path, {"other.png": None, "bboxes_train.csv": "other.png,1,1,30,30,b"})
    write_csv(tmp_path / "bboxes_test.csv", [("full.png", *square(n), "a") for n in range(150)])
    return tmp_path


@pytest.mark.parametrize(("found", "expected"), [(150, 1), (0, 0)])
def test_many_detections_or_none_and_an_absent_taxon(crowded, found, expected):
    write_csv(
        path := crowded / "found.csv",
        [HEADER, *(("full.png", *square(n), "a", 0.9) for n in range(found))],
    )
    scores = pollen_jax("score", path, "--data", crowded, "--json", "--out", crowded / "out").json()
    assert scores["per_class"] == {"a": pytest.approx(expected), "b": None}
    assert [scores["map50"], scores["coco"]["ap"], scores["coco"]["medium"]] == pytest.approx(
        [expected] * 3
    )
    assert scores["coco"]["small"] is None
    assert json.loads((crowded / "out" / "scores.json").read_text()) == scores


def test_results_that_cannot_be_matched_by_name_are_refused(crowded):
    write_csv(path := crowded / "found.csv", [HEADER, ("full.png", *square(0), "0", 0.9)])
    assert "share no taxon" in refusal("score", path, "--data", crowded)
    write_files(
        crowded,
        {"r.json": [{"image_id": "full", "category_id": 1, "bbox": [0, 0, 9, 9], "score": 1}]},
    )
    assert "category_id 1" in refusal("score", crowded / "r.json", "--data", crowded)


def test_count_errors():
    image = labelled(*((*square(n), taxon) for n, taxon in enumerate("aaabb")))
    found = Detections.of(
        [square(n) for n in (0, 1, 2, 3, 9)], [0.9] * 5, ["a", "b", "indeterminate", "b", "b"]
    )
    errors = count_errors(confusion([image], [found]))
    assert errors["per_class"]["b"] == {"labelled": 2, "counted": 3, "right": 1, "error": 0.5}
    assert (errors["error"], errors["indeterminate"]) == (3 / 5, 1)


def test_uncertainty_measures_by_hand():
    scores, right = np.repeat([0.25, 0.95], 10), np.arange(20) >= 5
    summary = Outcomes(
        scores, np.ones(20, bool), right, np.tile([0.1, 1, 1.6, 2], (20, 1))
    ).summary()
    assert list(summary.values()) == pytest.approx([(0.25 + 0.05) / 2, 0.75, 5, 2 / 5])
