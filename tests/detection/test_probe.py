import numpy as np
import pytest
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from pollen_jax.detection import probe, strangeness


def test_the_probe_is_scikit_learns_discriminant():
    rng, labels = np.random.default_rng(0), np.arange(600) % 4
    features = 3 + rng.normal(0, 0.4, (4, 12))[labels] + rng.normal(size=(600, 12))
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    known = strangeness.fit_known_taxa("frozen", features, labels, 4)
    theirs = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=strangeness.SHRINKAGE)
    ours = softmax(probe.probe_logits(known, features) / probe.SURENESS, axis=1)
    assert ours == pytest.approx(theirs.fit(features, labels).predict_proba(features), abs=1e-3)


@pytest.mark.parametrize(("network", "linear"), [(2, 0), (0, 2), (1, 1), (1.5, 0.5)])
def test_each_classifier_gets_the_share_that_its_evidence_earns(network, linear):
    """For independent Gaussian evidence, Bayes' rule weighs each by its separation."""
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=3000)
    first, second = (
        gap * np.eye(3)[labels] + rng.normal(size=(3000, 3)) for gap in (network, linear)
    )
    share = probe.fit_share(softmax(first, axis=1), second, labels)
    assert share == pytest.approx(linear / (network + linear), abs=0.05)
