import numpy as np
import pytest

from pollen_jax.training.pseudolabels.strays import why_stray


@pytest.mark.parametrize("seed", range(5))
def test_planted_strays_are_named_and_few_others(seed):
    rng = np.random.default_rng(seed)
    means, taxa = rng.normal(0, 1, (2, 30)), np.repeat([0, 1], 100)
    looks, sizes = means[taxa] + rng.normal(0, 0.2, (200, 30)), taxa + rng.normal(4, 0.06, 200)
    looks[0] = means[1]
    sizes[1:4] += np.log([2, 0.5, 0.5])
    is_cut, is_sure = np.arange(200) == 3, np.ones(200, bool)
    reasons = why_stray(np.column_stack([looks, sizes]), taxa, is_cut, is_sure)
    assert [reason.split(" ")[0] for reason in reasons[:4]] == ["looks", "larger", "smaller", ""]
    assert sum(map(bool, reasons[4:])) <= 3


def test_unsure_boxes_are_judged_by_the_sure_ones_though_they_outnumber_them():
    is_sure = np.arange(60) < 20
    features = np.column_stack([np.ones((60, 2)), np.where(np.arange(60) < 25, 4.0, 3.0)])
    reasons = why_stray(features, np.zeros(60), np.zeros(60, bool), is_sure)
    assert reasons == [""] * 25 + ["smaller than the rest"] * 35
