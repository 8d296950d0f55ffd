"""Seeded random weeks of a laboratory's work, with kills. benchmarks/weeks.py runs longer ones."""

import pytest

from tests.laboratory.weeks import Weeks


@pytest.mark.parametrize("seed", range(2))
def test_nothing_issued_changes_nothing_is_lost_and_nothing_stale_is_current(lab, seed):
    weeks = Weeks(lab, seed)
    weeks.run(120)
    assert min(len(weeks.issued), len(weeks.decided), weeks.done["kill"]) > 0
