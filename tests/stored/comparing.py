"""Opening an archive that an earlier release made, and holding today's tables to its own."""

import re
import shutil
from pathlib import Path

import pytest

from tests.helpers import rows_of


def unpacked(archive, folder):
    shutil.unpack_archive(Path(__file__).with_name(archive), folder)
    return folder


# These now follow from a sample's basis.
BY_BASIS = r"_low$|_high$|^class$|^grains_per"


def assert_holds(new_table, old_table, but="^$"):
    """Every cell of the old table is in the new one, which may have further columns.

    `but` matches the columns that are not compared.
    """
    new_rows, old_rows = rows_of(new_table), rows_of(old_table)
    assert old_rows
    assert list(new_rows[0])[: len(old_rows[0])] == list(old_rows[0])
    for new, before in zip(new_rows, old_rows, strict=True):
        for key, text in before.items():
            if re.search(but, key):
                continue
            assert new[key] == text or float(new[key]) == pytest.approx(float(text), abs=0.011)
