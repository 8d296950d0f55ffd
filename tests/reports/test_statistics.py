import pytest
from scipy import stats

from pollen_jax.reports.statistics import honey_class, poisson, ratio, share


@pytest.mark.parametrize(
    ("count", "total", "low", "high"), [(225, 500, 40.69, 49.38), (0, 300, 0, 1.26)]
)
def test_worked_shares(count, total, low, high):
    assert [round(100 * end, 2) for end in share(count, total)[1:]] == [low, high]


@pytest.mark.parametrize("count", [0, 1, 7, 120, 300])
def test_intervals_by_their_definitions(count):
    for end in share(count, 300)[1:]:  # Wilson's ends are where the score test just rejects.
        assert (count - 300 * end) ** 2 == pytest.approx(1.959964**2 * 300 * end * (1 - end))
    _, low, high = poisson(count)
    assert stats.poisson.cdf(count, high) == pytest.approx(0.025)
    assert stats.poisson.sf(count - 1, low) == pytest.approx(0.025 if count else 1)
    assert ratio(count, 60).value == pytest.approx(count / 60)
    assert ratio(count, 60).high > high / 60  # the marker's own error widens it


def test_the_borders_of_honeys_classes():
    expected = [
        "predominant",
        "secondary",
        "secondary",
        "important minor",
        "important minor",
        "minor",
    ]
    assert [honey_class(count, 1000) for count in (451, 450, 160, 159, 30, 29)] == expected
