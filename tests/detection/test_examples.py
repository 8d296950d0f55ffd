import numpy as np
import pytest

from pollen_jax.detection import examples
from pollen_jax.detection.grouping import principal_components


def test_without_a_prior_it_is_scikit_learns_logistic_regression(monkeypatch):
    linear = pytest.importorskip("sklearn.linear_model")
    monkeypatch.setattr(examples, "ITERATIONS", 1000)
    rng = np.random.default_rng(0)
    classes, priors = rng.integers(0, 4, 200), np.zeros((200, 4))
    features = 0.1 * (np.eye(4, 6)[classes] + rng.normal(size=(200, 6)))
    is_grain, taxa = examples.classify(examples.fit(features, priors, classes), features, priors)

    def theirs(rows, targets, variance):
        model = linear.LogisticRegression(C=variance, fit_intercept=False, tol=1e-8)
        return model.fit(features[rows], targets[rows]).predict_proba(features)

    variance = examples.PRIOR_VARIANCE
    np.testing.assert_allclose(taxa, theirs(classes > 0, classes, variance), atol=1e-3)
    np.testing.assert_allclose(
        is_grain, theirs(classes >= 0, classes > 0, 2 * variance)[:, 1], atol=1e-3
    )


def test_grains_alone_do_not_make_every_box_a_grain():
    features, scores = np.ones((5, 2)), np.linspace(0.2, 0.9, 5)
    priors = examples.prior_logits(scores, np.zeros((5, 0)), 2)
    weights = examples.fit(features, priors, np.array([1, 1, 1, 2, 2]))
    np.testing.assert_allclose(examples.classify(weights, features, priors)[0], scores, atol=1e-5)


def test_a_limit_on_examples_spares_the_rare_classes():
    classes = np.array([0] * 500 + [1] * 3 + [2] * 500)
    kept = examples.within_limit(classes, 103)
    assert np.bincount(classes[kept]).tolist() == [50, 3, 50]
    assert kept[:50].all()


@pytest.mark.parametrize("rows", [1, 3, 20, 60])
def test_principal_components_are_those_of_an_svd(rows):
    features = np.random.default_rng(rows).normal(size=(rows, 40))
    left, values, _ = np.linalg.svd(features - features.mean(axis=0), full_matrices=False)
    expected = np.pad(np.abs(left * values), ((0, 0), (0, 5)))[:, :5]
    assert np.abs(principal_components(features, 5)) == pytest.approx(expected, abs=1e-4)
