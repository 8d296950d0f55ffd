import json
import os
import shutil
from collections import Counter

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from pollen_jax import InputError, load_detector
from pollen_jax.counting import search
from pollen_jax.counting.workspace import Workspace
from pollen_jax.data.images import slides as slide_files
from pollen_jax.data.images.drawn import draw_slide
from pollen_jax.detection.calibration import Calibration
from pollen_jax.detections import Detections
from pollen_jax.evaluation.counts import confusion
from pollen_jax.ops.boxes import iou
from pollen_jax.runs.folder import Run
from tests.helpers import labelled, pollen_jax, refusal, rows_of

PIXELS, BOXES = draw_slide(np.random.default_rng(7), 6)
LARGE, LARGE_BOXES = draw_slide(np.random.default_rng(8), 250, (2300, 1500))


@pytest.fixture(scope="module")
def detector(demo):
    return load_detector(demo / "run")


def found_in(folder):
    rows = rows_of(folder / "detections.csv")
    boxes = [[float(row[edge]) for edge in ("x1", "y1", "x2", "y2")] for row in rows]
    return Detections.of(
        boxes, [float(row["score"]) for row in rows], [row["taxon"] for row in rows]
    )


def missed_and_extra(found, boxes):
    cells = confusion([labelled(*boxes)], [found])
    return [sum(count for pair, count in cells.items() if pair[side] is None) for side in (1, 0)]


def test_a_file_an_array_and_the_command_agree(detector, run, tmp_path):
    Image.fromarray(PIXELS).save(path := tmp_path / "-=ü, 1.png")
    found = detector(PIXELS)
    assert missed_and_extra(found, BOXES) == [0, 0]
    np.testing.assert_array_equal(detector(path).boxes, found.boxes)
    np.testing.assert_allclose(found.probabilities.sum(axis=1), 1)
    assert (found.runners_up != found.likeliest).all()

    pollen_jax("predict", run, path, "--out", out := tmp_path / "out")
    np.testing.assert_allclose(found_in(out).boxes, found.boxes, atol=0.02)
    counts = Counter({row["taxon"]: int(row["count"]) for row in rows_of(out / "counts.csv")})
    assert +counts == found.counts()
    assert Image.open(out / "pictures" / f"{path.name}.jpg").width == 256


def test_boxes_are_in_the_images_own_pixels(detector):
    doubled = detector(PIXELS.repeat(2, 0).repeat(2, 1), scale=2)
    assert (iou(doubled.boxes[:, None] / 2, detector(PIXELS).boxes).max(axis=0) > 0.9).all()


@pytest.mark.parametrize("shape", [(256, 256, 3), (1, 1, 3), (3, 3000, 3)])
def test_a_blank_image_of_any_shape_has_no_grains(detector, shape):
    found = detector(np.full(shape, 220, np.uint8))
    assert (found.boxes.shape, found.counts()) == ((0, 4), {})


def test_an_array_of_the_wrong_kind_is_refused(detector):
    with pytest.raises(InputError, match="uint8"):
        detector(PIXELS / 255)


def test_a_slide_in_tiles_and_blocks_counts_each_grain_once_and_resumes(run, tmp_path, monkeypatch):
    monkeypatch.setattr(slide_files, "WHOLE_PIXELS", 0)
    monkeypatch.setattr(search, "BLOCK_SIDE", 700)
    tifffile.imwrite(path := tmp_path / "slide.tif", LARGE, tile=(256, 256), compression="zlib")
    assert "--scale 1" in pollen_jax("predict", run, path, "--out", tmp_path / "whole").err
    assert max(missed_and_extra(found_in(tmp_path / "whole"), LARGE_BOXES)) <= 5

    blocks, grains = [], Calibration.decided

    def interrupted_once(self, found):
        blocks.append(found)
        if len(blocks) == 3:
            raise KeyboardInterrupt
        return grains(self, found)

    monkeypatch.setattr(Calibration, "decided", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        pollen_jax("predict", run, path, "--out", tmp_path / "resumed")
    pollen_jax("predict", run, path, "--out", tmp_path / "resumed")
    assert len(blocks) == 1 + 6
    assert rows_of(tmp_path / "resumed" / "detections.csv") == rows_of(
        tmp_path / "whole" / "detections.csv"
    )

    halves = []
    for region in ("0,0,1000,1500", "1000,0,9999,9999"):
        pollen_jax("predict", run, path, "--out", tmp_path / "half", "--region", region)
        halves.append(len(found_in(tmp_path / "half")))
    assert sum(halves) == pytest.approx(len(found_in(tmp_path / "whole")), abs=2)


def test_scale_comes_from_microns_a_pixel(run, tmp_path):
    doubled = PIXELS.repeat(2, 0).repeat(2, 1)
    tifffile.imwrite(
        path := tmp_path / "a.tif", doubled, imagej=True, resolution=(4, 4), metadata={"unit": "um"}
    )
    assert "--training-microns" in refusal(
        "predict", run, path, "--out", tmp_path / "o", "--microns-per-pixel", 1
    )
    pollen_jax("predict", run, path, "--out", tmp_path / "o", "--training-microns-per-pixel", 0.5)
    twice = [(*np.multiply(box[:4], 2), box.taxon) for box in BOXES]
    assert missed_and_extra(found_in(tmp_path / "o"), twice) == [0, 0]


@pytest.mark.parametrize("options", [(), ("--stack-pattern", r"_z\d")])
def test_focal_planes_count_once(run, tmp_path, options):
    (folder := tmp_path / "planes").mkdir()
    for number, blur in enumerate((4, 2, 0.01, 2, 4)):
        Image.fromarray(cv2.GaussianBlur(PIXELS, (0, 0), blur)).save(folder / f"a_z{number}.png")
    pollen_jax("predict", run, folder, "--out", tmp_path / "out", *options)
    assert missed_and_extra(found_in(tmp_path / "out"), BOXES) == [0, 0]


def test_an_unreadable_image_leaves_a_gap_and_the_rest_go_on(run, slides, tmp_path):
    folder = shutil.copytree(slides / "images", tmp_path / "images")
    (folder / "slide_002.jpg").write_bytes((folder / "slide_002.jpg").read_bytes()[:900])
    (folder / "z.tif").write_text("no image")
    for _ in range(2):  # the second time, the first's pictures lie among the images
        assert "2 of 13 images" in refusal("predict", run, folder, "--out", folder / "out")
    status = {row["image"]: row["status"] for row in rows_of(folder / "out" / "images.csv")}
    assert {name for name in status if status[name] == "failed"} == {"slide_002.jpg", "z.tif"}
    assert len({row["image"] for row in rows_of(folder / "out" / "counts.csv")}) == 11


def test_an_edited_result_is_never_overwritten(demo, run, slides, tmp_path):
    out = shutil.copytree(demo / "predictions", tmp_path / "out")
    (out / "counts.csv").write_text("my notes")
    assert "counts.csv" in refusal("predict", run, slides, "--out", out)
    assert (out / "counts.csv").read_text() == "my notes"


def test_an_image_unlike_the_training_ones_is_warned_of_with_the_cause(run, tmp_path):
    pixels, _ = draw_slide(np.random.default_rng(1), 8)
    images = {
        "usual": pixels,
        "darker": pixels // 2,
        "colour": np.uint8(pixels * (1, 0.7, 0.9)),
        "focus": cv2.GaussianBlur(pixels, (0, 0), 2.5),
        "scale": cv2.resize(pixels, None, fx=1.7, fy=1.7),
    }
    warnings, said = {}, ""
    for name, image in images.items():  # Together, they would be taken for one field.
        Image.fromarray(image).save(path := tmp_path / f"{name}.png")
        said += pollen_jax("predict", run, path, "--out", tmp_path / "o", "--scale", 1).err
        warnings[name] = rows_of(tmp_path / "o/images.csv")[0]["warning"]
    assert warnings.pop("usual") == ""
    assert [cause for cause, text in warnings.items() if cause not in text] == []
    assert "check the focus" in said
    stated = json.loads((tmp_path / "o/predictions.json").read_text())["expected_error"]
    assert 0 <= stated["low"] < stated["high"] < 0.5


def test_grains_of_no_known_taxon_are_counted_unnamed_and_grouped(run, tmp_path):
    pixels, boxes = draw_slide(np.random.default_rng(9), 40, (700, 700))
    (folder := tmp_path / "slides").mkdir()
    Image.fromarray(pixels).save(folder / "known.png")
    for x1, y1, x2, y2 in np.array([box[:4] for box in boxes], int):
        inside = pixels[y1:y2, x1:x2]
        y, x = np.indices(inside.shape[:2])
        inside[np.hypot(2 * x / (x2 - x1) - 1, 2 * y / (y2 - y1) - 1) < 0.8] //= 5
    Image.fromarray(pixels[::-1]).save(folder / "opaque.png")
    pollen_jax("predict", run, folder, "--out", tmp_path / "o", "--scale", 1)

    strange = [r for r in rows_of(tmp_path / "o/detections.csv") if r["taxon"] == "indeterminate"]
    by_image = Counter(row["image"] for row in strange)
    assert by_image["known.png"] <= 4
    assert by_image["opaque.png"] >= len(boxes) / 3
    assert sum(row["group"] == "1" for row in strange) >= 3
    warnings = [row["warning"] for row in rows_of(tmp_path / "o/images.csv")]
    assert ["unlike every known taxon" in text for text in warnings] == [False, True]


def test_odd_names_and_files_of_several_fields_reach_the_report(run, tmp_path):
    (folder := tmp_path / "slides").mkdir()
    for seed, name in enumerate((os.fsdecode(b"gr\xe4ser.png"), f"{'x' * 250}.png")):
        Image.fromarray(draw_slide(np.random.default_rng(seed), 6)[0]).save(folder / name)
    with tifffile.TiffWriter(folder / "a.ome.tif") as tiff:
        for place in (PIXELS, np.full_like(PIXELS, 220)):
            tiff.write(place)
    pollen_jax("predict", run, folder, "--out", out := tmp_path / "out", "--qupath")
    counts = {row["image"][:20]: row["grains"] for row in rows_of(out / "images.csv")}
    assert counts == {"a.ome.tif#1": "6", "a.ome.tif#2": "0", "gr\\xe4ser.png": "6", "x" * 20: "6"}
    assert len(list((out / "pictures").iterdir())) == len(list((out / "qupath").iterdir())) == 4
    assert "no picture" not in pollen_jax("report", out).err


def test_damaged_unfinished_work_is_done_again(run, slides, tmp_path, monkeypatch):
    command = ("predict", run, slides / "images", "--out", tmp_path, "--no-pictures")
    with monkeypatch.context() as patch:
        patch.setattr(Workspace, "remove", lambda _: None)
        pollen_jax(*command)
    before = rows_of(tmp_path / "detections.csv")
    for file in sorted((tmp_path / ".unfinished").iterdir())[::2]:
        file.write_bytes(file.read_bytes()[:40])
    pollen_jax(*command)
    assert rows_of(tmp_path / "detections.csv") == before


def test_an_expected_error_is_given_only_for_the_settings_that_were_validated(
    run, slides, tmp_path
):
    def expected_error(*options):
        image = slides / "images" / "slide_000.jpg"
        pollen_jax("predict", run, image, "--out", tmp_path / "out", "--no-pictures", *options)
        return json.loads((tmp_path / "out" / "predictions.json").read_text())["expected_error"]

    assert expected_error("--views", 1) == expected_error() is not None
    assert expected_error("--views", 2) is expected_error("--threshold", 0.99) is None


def test_unfinished_work_of_other_weights_is_not_taken_up(run, slides, tmp_path, monkeypatch):
    command = ("predict", run, slides / "images" / "slide_000.jpg", "--out", out := tmp_path / "o")
    with monkeypatch.context() as patch:
        patch.setattr(Workspace, "remove", lambda _: None)
        pollen_jax(*command)
    assert len(found_in(out))
    best = Run.open(run).checkpoint()
    best.arrays["weights"]["class_head/output/bias"] += np.float32([-99, 0])
    Run.open(run).checkpoints("best").save(best)
    pollen_jax(*command)
    assert not len(found_in(out))
