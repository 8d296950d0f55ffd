"""The shipped finder never saw the demo's drawn taxa, so their boxes are independent truth."""

import json
from pathlib import Path

import cv2
import matplotlib
import numpy as np
import pytest
import tifffile
from PIL import Image

from pollen_jax.data.images import slides as slide_files
from pollen_jax.data.images.drawn import draw_slide
from pollen_jax.ops.boxes import iou
from pollen_jax.structures import Box, corners
from tests.helpers import f1, found_in, noise, pollen_jax, refusal, rows_of

pytestmark = pytest.mark.usefixtures("backbones")
PIXELS, BOXES = draw_slide(np.random.default_rng(0), 20, (480, 400), ["smooth", "furrowed"])


def enlarged(zoom):
    boxes = [Box(*np.multiply(box[:4], zoom), box.taxon) for box in BOXES]
    return cv2.resize(PIXELS, None, fx=zoom, fy=zoom), boxes


def test_grains_are_found_grouped_and_reported(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "field.png")
    said = pollen_jax("find", tmp_path / "field.png", "--out", tmp_path / "out", "--diameter", 38)
    assert "as given: 38 pixels" in said.out
    found, rows = found_in(tmp_path / "out"), rows_of(tmp_path / "out" / "detections.csv")
    assert f1(found, BOXES) > 0.9
    assert {row["taxon"] for row in rows} == {"indeterminate"}

    truths = iou(found[:, None], corners(BOXES)).argmax(axis=1)
    groups = {(row["group"], BOXES[n].taxon) for row, n in zip(rows, truths, strict=True)}
    numbers = [group for group, _ in groups if group not in ("", "0")]
    assert 2 <= len(numbers) == len(set(numbers)) <= 9  # No group mixes the two taxa.

    pollen_jax("report", tmp_path / "out")
    lines = {row["taxon"]: row for row in rows_of(tmp_path / "out" / "report" / "report.csv")}
    assert lines["indeterminate"]["count"] == str(len(rows))
    assert "general finder" in (tmp_path / "out" / "report" / "review.html").read_text("utf-8")


def test_each_magnification_gets_its_own_diameter_and_empty_fields_no_grain(tmp_path):
    (folder := tmp_path / "fields").mkdir()
    other = draw_slide(np.random.default_rng(2), 20, (480, 400), ["smooth", "furrowed"])
    fields = {1: other, 4: enlarged(4)}
    for zoom, (pixels, _) in fields.items():
        Image.fromarray(pixels).save(folder / f"{zoom}.png")
    Image.fromarray(draw_slide(np.random.default_rng(1), 0, (480, 400))[0]).save(folder / "0.png")
    noise(0, (480, 400)).save(folder / "other.png")
    out = tmp_path / "out"
    assert "estimated" in pollen_jax("find", folder, "--out", out).out
    records = {i["name"]: i for i in json.loads((out / "predictions.json").read_text())["images"]}
    for zoom in (1, 4):
        assert records[f"{zoom}.png"]["diameter"] == pytest.approx(38 * zoom, rel=0.3)
        assert f1(found_in(out, f"{zoom}.png"), fields[zoom][1]) > 0.9
    assert records["0.png"]["grains"] == records["other.png"]["grains"] == 0


def test_a_tiled_slide_gives_the_grains_of_a_frame(tmp_path, monkeypatch):
    monkeypatch.setattr(slide_files, "WHOLE_PIXELS", 0)
    pixels, boxes = enlarged(3)
    tifffile.imwrite(tmp_path / "slide.tif", pixels, tile=(256, 256))
    pollen_jax("find", tmp_path / "slide.tif", "--out", tmp_path / "out")
    assert f1(found_in(tmp_path / "out"), boxes) > 0.9


def found_without_options(pixels, folder):
    Image.fromarray(pixels).save(folder / "field.png")
    pollen_jax("find", folder / "field.png", "--out", folder / "out", "--no-pictures")
    return found_in(folder / "out")


def test_a_folder_gives_the_same_grains_whatever_is_counted_with_it(tmp_path):
    for folder, zoom in (("a", 1), ("b", 1.4)):
        (tmp_path / "both" / folder).mkdir(parents=True)
        pixels = draw_slide(np.random.default_rng(int(10 * zoom)), 12, (320, 320))[0]
        field = Image.fromarray(cv2.resize(pixels, None, fx=zoom, fy=zoom))
        field.save(tmp_path / "both" / folder / "field.png")
    pollen_jax("find", tmp_path / "both", "--out", tmp_path / "together")
    pollen_jax("find", tmp_path / "both" / "a", "--out", tmp_path / "alone")
    alone = found_in(tmp_path / "alone")
    assert len(alone) > 5
    assert found_in(tmp_path / "together", "a/field.png") == pytest.approx(alone, abs=0.01)


def one_grain(taxon, width):
    """Cut along its box, with a narrow rim."""
    pixels, (box,) = draw_slide(np.random.default_rng(3), 1, taxa=[taxon])
    x1, y1, x2, y2 = (round(edge) for edge in box[:4])
    zoom = width / max(x2 - x1, y2 - y1)
    picture = cv2.resize(pixels[y1 - 2 : y2 + 2, x1 - 2 : x2 + 2], None, fx=zoom, fy=zoom)
    return picture, zoom * np.array([2, 2, 2 + x2 - x1, 2 + y2 - y1])


@pytest.mark.parametrize("taxon", ["furrowed", "spiny"])
def test_a_grain_that_fills_the_frame_is_found_whole(tmp_path, taxon):
    pixels, box = one_grain(taxon, 400)
    assert f1(found_without_options(pixels, tmp_path), [Box(*box, taxon)]) == 1


def test_a_grain_six_times_as_wide_as_the_rest_is_found_with_them(tmp_path):
    picture, box = one_grain("furrowed", 230)
    pixels = np.pad(PIXELS, ((0, 0), (0, 320), (0, 0)))
    pixels[:, 480:] = picture[0, 0]
    pixels[80:, 520:][: len(picture), : picture.shape[1]] = picture
    found, large = found_without_options(pixels, tmp_path), np.add(box, [520, 80, 520, 80])
    assert iou(found, large).max() > 0.5
    assert f1(found, [*BOXES, Box(*large, "furrowed")]) > 0.9


@pytest.mark.parametrize("taxon", ["spiny", "porate"])
def test_grains_that_are_not_round_are_found_whole(tmp_path, taxon):
    pixels, boxes = draw_slide(np.random.default_rng(0), 12, (480, 400), [taxon])
    assert f1(found_without_options(pixels, tmp_path), boxes) > 0.9


def test_grains_are_found_in_dark_field(tmp_path):
    glow = 2 * (np.median(PIXELS, axis=(0, 1)) - PIXELS).clip(min=0)
    assert f1(found_without_options(np.uint8(glow.clip(max=255)), tmp_path), BOXES) > 0.9


def test_a_portrait_has_no_clear_grain_and_says_so(tmp_path):
    portrait = Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg")
    pollen_jax("find", portrait, "--out", tmp_path)
    (row,) = rows_of(tmp_path / "images.csv")
    assert int(row["grains"]) <= 1
    assert "No grain was clear" in row["warning"]


def test_a_guessed_diameter_is_a_warning(tmp_path):
    Image.new("RGB", (400, 300), "white").save(tmp_path / "blank.png")
    pollen_jax("find", tmp_path / "blank.png", "--out", tmp_path / "out")
    (row,) = rows_of(tmp_path / "out" / "images.csv")
    assert (row["grains"], "--diameter" in row["warning"]) == ("0", True)


@pytest.mark.parametrize("diameter", ["0", "-40", "1e9", "nan"])
def test_an_impossible_diameter_is_refused(slides, tmp_path, diameter):
    assert "--diameter" in refusal("find", slides, "--out", tmp_path, f"--diameter={diameter}")
