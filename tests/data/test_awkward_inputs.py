import json

import numpy as np
import pytest

from tests.helpers import SHARED, boxes_of, pollen_jax, read, refusal

_FILE = SHARED / "inputs" / "expected.json"
EXPECTED = json.loads(_FILE.read_text("utf-8")) if _FILE.exists() else {"absent": {}}


@pytest.mark.parametrize("name", EXPECTED)
def test_reads_as_expected(shared, name, tmp_path):
    folder, expected = shared / "inputs" / name, EXPECTED[name]
    if "refuses" in expected:
        for command in (("inspect", folder), ("prepare", folder, "--out", tmp_path / "out")):
            assert all(text in refusal(*command) for text in expected["refuses"])
        assert not (tmp_path / "out").exists()
        return
    summary = pollen_jax("inspect", folder, "--json").json()
    assert (summary["images"], summary["boxes"]) == (expected["images"], len(expected["boxes"]))
    assert sorted(summary["classes"]) == sorted({box[5] for box in expected["boxes"]})
    assert all(text in " ".join(summary["problems"]) for text in expected.get("mentions", ()))

    pollen_jax("prepare", folder, "--out", tmp_path)
    for source in (folder, tmp_path):
        for got, wanted in zip(boxes_of(source), sorted(expected["boxes"]), strict=True):
            assert (got[0], got[5]) == (wanted[0], wanted[5])
            assert got[1:5] == pytest.approx(wanted[1:5], abs=expected.get("tolerance", 0.01))


def test_every_kind_of_image_is_the_picture_it_is(shared):
    for image in read(shared / "inputs" / "image-kinds")[0].images:
        pixels = image.picture.read()
        assert 60 < np.median(pixels) < 250
        assert pixels.std() > 5
