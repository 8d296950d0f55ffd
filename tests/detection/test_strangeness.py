import numpy as np
import pytest
from scipy.spatial.distance import cdist

from pollen_jax.detection import strangeness
from pollen_jax.detection.grouping import look_alike_groups
from pollen_jax.ops.neighbours import unit_vectors


def test_the_distances_are_scipys(monkeypatch):
    monkeypatch.setattr(strangeness, "SHRINKAGE", 0)
    rng = np.random.default_rng(0)
    labels = np.arange(300) % 3
    known, new = (unit_vectors(rng.normal(size=(300, 8)) + np.eye(8)[n]) for n in (labels, 5))
    means = np.array([known[labels == n].mean(axis=0) for n in range(3)])
    plain, overall = (
        cdist(new, about, "mahalanobis", VI=np.linalg.inv(np.cov(gaps.T, bias=True))) ** 2
        for about, gaps in ((means, known - means[labels]), ([known.mean(axis=0)], known))
    )
    plain = plain[np.arange(300), labels]
    fitted = strangeness.fit_known_taxa("tuned", known, labels, 4)  # One taxon has no grain.
    fitted |= strangeness.fit_known_sizes(sizes := np.zeros(300), labels, 4)
    found = strangeness.distances(fitted, {"tuned": 7 * new}, sizes, np.eye(4)[labels])
    expected = np.column_stack([plain - overall[:, 0], np.log(plain), sizes])
    assert found == pytest.approx(expected, abs=1e-3)

    assert strangeness.spread(fitted, "tuned") == pytest.approx(known.var(axis=0).sum() ** 0.5)
    drawn = strangeness.drawn(fitted, "tuned", np.ones(9000, int), rng) + known.mean(axis=0)
    assert drawn.mean(axis=0) == pytest.approx(means[1], abs=0.02)
    assert np.cov(drawn.T) == pytest.approx(np.cov((known - means[labels]).T), abs=0.01)


def test_a_size_is_judged_by_its_own_taxons_spread_and_the_pooled_one():
    # The variances are 0.01 and 0.49, and 0.25 together.
    known = strangeness.fit_known_sizes(np.array([0.9, 1.1, 2.3, 3.7]), np.array([0, 0, 1, 1]), 3)
    known |= strangeness.fit_known_taxa("tuned", np.eye(4), np.array([0, 0, 1, 1]), 3)
    found = strangeness.distances(known, {"tuned": np.eye(4)[:2]}, np.full(2, 2.0), np.eye(3)[:2])
    assert found[:, 2] == pytest.approx([0.13**-0.5, 0.37**-0.5])


@pytest.mark.parametrize("each", [3, 900])
def test_grains_that_look_alike_share_a_group_and_the_largest_comes_first(each):
    kinds = np.repeat([0, 1, 2], [each, 3 * each, 2 * each])
    features = np.eye(16)[kinds] + np.random.default_rng(0).normal(0, 0.05, (len(kinds), 16))
    groups = look_alike_groups(np.vstack([np.eye(16)[9], features]))
    assert groups.tolist() == [0, *np.array([3, 1, 2])[kinds]]
