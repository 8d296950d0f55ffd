import dataclasses

import jax
import numpy as np
import pytest
from scipy.special import expit, logit, softmax

from pollen_jax import load_detector
from pollen_jax.data.images.drawn import draw_slide
from pollen_jax.data.images.slides import WholeImage
from pollen_jax.detection import loading, namers
from pollen_jax.detection.calibration import Calibration
from pollen_jax.detection.namers.base import Namer, Naming
from pollen_jax.detection.strangeness import KNOWN
from pollen_jax.detections import Detections
from pollen_jax.ops.boxes import area
from pollen_jax.runs.folder import Run
from pollen_jax.structures import corners
from tests.helpers import pollen_jax, refusal


def test_a_threshold_or_a_scale_makes_a_new_detector(demo):
    detector, (pixels, boxes) = load_detector(demo / "run"), draw_slide(np.random.default_rng(7), 6)
    strict, doubled = detector.with_thresholds(1, {}), detector.with_scale(2)
    assert (len(strict(pixels)), strict.provenance.validation_applies) == (0, False)
    assert len(doubled(pixels.repeat(2, 0).repeat(2, 1))) == len(boxes)
    assert (len(detector(pixels)), detector.provenance.validation_applies) == (len(boxes), True)
    with pytest.raises(dataclasses.FrozenInstanceError):
        detector.calibration = strict.calibration


def test_a_grain_in_doubt_is_also_seen_upside_down_and_a_sure_one_is_not(demo):
    detector, rng = loading.load_detector(demo / "run", views=1), np.random.default_rng(0)
    pixels, _ = draw_slide(rng, 12)
    boxes = np.tile(rng.integers(40, 200, (30, 2)), 2) + np.array([0.0, 0, 40, 40])

    def named(below, pixels, boxes):
        inputs = detector.namer.inputs
        config = inputs.config.updated({"namer.second_view_below": below})
        namer = type(detector.namer)(dataclasses.replace(inputs, config=config))
        return namer.classify(detector.region_of(WholeImage(pixels)), boxes).probabilities

    first = named(0, pixels, boxes)
    turned = np.tile(pixels.shape[1::-1], 2) - boxes[:, [2, 3, 0, 1]]
    second = named(0, np.ascontiguousarray(pixels[::-1, ::-1]), turned)
    below = float(np.quantile(first.max(axis=1), 0.8))
    is_sure, is_doubtful = first.max(axis=1) > below, first.max(axis=1) < below - 0.1
    both = named(below, pixels, boxes)
    assert np.abs(first - second)[is_doubtful].max() > 0.05
    np.testing.assert_array_equal(both[is_sure], first[is_sure])
    np.testing.assert_allclose(both[is_doubtful], (first + second)[is_doubtful] / 2, atol=0.01)


def test_a_squeezed_grain_is_never_seen_transposed(demo):
    detector = loading.load_detector(demo / "run")
    pixels, boxes = draw_slide(np.random.default_rng(0), 4)

    def named(views, aspect):
        inputs = detector.namer.inputs
        config = inputs.config.updated({"namer": {"views": views, "aspect": aspect}})
        namer = type(detector.namer)(dataclasses.replace(inputs, config=config))
        return namer.classify(detector.region_of(WholeImage(pixels)), corners(boxes)).embeddings

    np.testing.assert_array_equal(named(8, 0.75), named(4, 1))
    assert np.abs(named(8, 1) - named(4, 1)).max() > 0.01


def test_columns_of_unequal_length_are_refused_and_arrays_keep_all():
    with pytest.raises(ValueError, match="labels"):
        Detections.of([[0, 0, 1, 1]], [0.5], ["a", "b"])
    with pytest.raises(ValueError, match="probabilities"):
        Detections.of([[0, 0, 1, 1]], [0.5], ["a"], taxa=("a", "b"))
    found = Detections.of([[0, 0, 1, 1]], [0.5], ["Å"], warnings=("dark",))
    np.testing.assert_equal(vars(Detections.from_arrays(found.to_arrays())), vars(found))


@pytest.mark.parametrize("seed", range(3))
def test_the_calibration_is_its_formula_in_numpy_and_under_jit(seed):
    rng, taxa = np.random.default_rng(seed), ("a", "b", "c")
    objectness, distances = rng.uniform(0.01, 0.99, 200), rng.normal(size=(200, 2))
    named = rng.dirichlet([1, 1, 1], 200)
    calibration = Calibration(
        grain_weights=(0.4, 1.2, -0.3),
        temperature=0.7,
        taxon_thresholds={"b": 0.3},
        distance_weights=(0.5, 0.25),
        distance_offset=0.1,
    )
    is_grain = expit(0.4 * logit(objectness * named.max(1)) + 1.2 * logit(objectness) - 0.3)
    probabilities = softmax(np.log(named) / 0.7, axis=1)
    is_named = (probabilities.max(1) >= 0.5) & (distances @ [0.5, 0.25] + 0.1 <= 1)
    is_counted = is_grain >= np.where(named.argmax(1) == 1, 0.3, 0.5)
    for apply in (calibration.apply, jax.jit(calibration.apply, static_argnums=3)):
        found = apply(objectness, named, distances, taxa)
        np.testing.assert_allclose(found.scores, is_grain * probabilities.max(1), rtol=1e-4)
        np.testing.assert_array_equal(found.classes, np.where(is_named, named.argmax(1), 3))
        np.testing.assert_array_equal(found.is_counted, is_counted)
    assert objectness[is_counted].min() > calibration.least_objectness


class SizeNamer(Namer):
    """Gives each box the taxon whose grains are nearest to it in size."""

    fits_statistics = True

    def measure(self, region, boxes):
        return {"sizes": np.log(area(boxes) / region.scale.factor**2)}

    def fit(self, measures, labels):
        means = [measures["sizes"][labels == n].mean() for n in range(len(self.taxa))]
        return {f"{KNOWN}mean_sizes": np.array(means)}

    def classify(self, region, boxes):
        sizes = self.measure(region, boxes)["sizes"][:, None]
        gaps = abs(sizes - self.statistics[f"{KNOWN}mean_sizes"])
        return Naming(softmax(-20 * gaps, axis=1), sizes, distances=sizes[:, :0])


def test_another_kind_of_namer_needs_only_its_class_and_its_entry(demo, tmp_path, monkeypatch):
    monkeypatch.setattr(namers.base, "SizeNamer", SizeNamer, raising=False)
    monkeypatch.setitem(namers.NAMERS, "size", "base:SizeNamer")
    (table := tmp_path / "taxa.csv").write_text("saccate,large\nsmooth,large\n*,small\n")
    data, run = ("--data", demo / "new_slides"), tmp_path / "run"
    settings = (f"model.weights={demo / 'run'}", "train.steps=1", "--taxa", table)
    assert "Did you mean 'size'" in refusal("train", "demo", *data, "--out", run, "namer.kind=sise")
    pollen_jax("train", "demo", *data, "--out", run, "namer.kind=size", *settings)
    assert not any(
        path.startswith("namer/") for path in Run.open(run).checkpoint().arrays["weights"]
    )
    assert pollen_jax("evaluate", run, *data, "--json").json()["map50"] > 0.9
    assert "cannot be exported" in refusal("export", run, "--out", tmp_path / "model.onnx")
