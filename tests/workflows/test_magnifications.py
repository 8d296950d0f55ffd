"""Files that state their microns a pixel: every command takes the same scale from them."""

import json
import shutil

import numpy as np
import pytest
import tifffile

from pollen_jax.config import load_config
from pollen_jax.data.checks import checked
from pollen_jax.data.images.drawn import draw_slide
from pollen_jax.data.opening import split_and_check
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.files import write_csv
from pollen_jax.review.labelled import named_images
from pollen_jax.review.session import reviewed
from pollen_jax.runs.folder import Run
from pollen_jax.structures import corners
from pollen_jax.training.magnification import at_one_magnification
from tests.helpers import TINY, pollen_jax, read, refusal, rows_of
from tests.review.decided import write_decisions

MICRONS, SENSOR = 0.8, 6.45


def write_set(folder, zooms, stated=None):
    """The first of the `slides`, each enlarged by its zoom, which leaves its pixels recoverable."""
    rng, rows = np.random.default_rng(5), []
    (folder / "images").mkdir(parents=True)
    for number, zoom in enumerate(zooms):
        pixels, boxes = draw_slide(rng, int(rng.integers(3, 9)))
        tifffile.imwrite(
            folder / "images" / f"{number:02d}.tif",
            pixels.repeat(zoom, 0).repeat(zoom, 1),
            ome=True,
            metadata=dict.fromkeys(("PhysicalSizeX", "PhysicalSizeY"), stated or MICRONS / zoom),
        )
        rows += [(f"{number:02d}.tif", *np.multiply(box[:4], zoom), box.taxon) for box in boxes]
    write_csv(folder / "bboxes.csv", rows)
    return folder


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("mixed"), [1, 1, 2] * 4)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("plain"), [1] * 12)


@pytest.fixture
def knowing(run):
    """The demo's run, with its microns a pixel."""
    config = load_config(run / "config.yaml", [f"input.microns_per_pixel={MICRONS}"])
    (run / "config.yaml").write_text(config.to_yaml())
    return run


def test_training_records_the_pixel_size_and_sees_one_magnification(mixed, plain, tmp_path):
    pollen_jax("prepare", mixed, "--out", tmp_path / "prepared")
    config, data, _ = at_one_magnification(load_config("quick"), read(tmp_path / "prepared")[0])
    assert (config.input.microns_per_pixel, config.input.resample) == (MICRONS, True)
    for image, original in zip(data.images, read(plain)[0].images, strict=True):
        np.testing.assert_array_equal(image.picture.read(), original.picture.read())
        np.testing.assert_allclose(corners(image.boxes), corners(original.boxes), atol=1e-3)

    command = ("train", "quick", "--data", mixed, "--out", tmp_path / "run", *TINY)
    pollen_jax(*command)
    run = Run.open(tmp_path / "run")
    assert (run.config.input.microns_per_pixel, run.info.image_sizes) == (MICRONS, [(256, 256)])
    assert "finished already" in pollen_jax(*command).err
    assert "input.microns_per_pixel was 0.8" in refusal(*command, "input.microns_per_pixel=0.4")


def test_a_converted_set_keeps_its_pixel_sizes(mixed, tmp_path):
    pollen_jax("prepare", mixed, "--out", tmp_path / "prepared")
    pollen_jax("convert", tmp_path / "prepared", "--to", "coco", "--out", tmp_path / "coco")
    stated = pollen_jax("inspect", tmp_path / "coco", "--json").json()["microns_per_pixel"]
    assert stated == {"0.8": 8, "0.4": 4}


def test_predict_evaluate_audit_and_teach_agree_with_one_magnification(
    knowing, mixed, plain, tmp_path
):
    def results(data):
        out, given = tmp_path / data.name, (knowing, "--data", data)
        pollen_jax("predict", knowing, data / "images", "--out", out / "counted", "--no-pictures")
        scores = pollen_jax("evaluate", *given, "--out", out / "scores", "--json").json()
        pollen_jax("audit", *given, "--out", out / "audit")
        pollen_jax("teach", *given, "--out", out / "taught")
        decisions = write_decisions(out / "counted", out / "d.json", dict.fromkeys(range(30), "x"))
        reviewed = ("--data", out / "counted", "--decisions", decisions)
        pollen_jax("teach", knowing, *reviewed, "--out", out / "reviewed")
        suspects = [(row["image"], row["reason"]) for row in rows_of(out / "audit/suspects.csv")]
        sizes = [
            Run.open(out / name).checkpoint().arrays["weights"]["known/sizes"]
            for name in ("taught", "reviewed")
        ]
        return (rows_of(out / "counted/counts.csv"), scores["counts"], sorted(suspects)), sizes

    (found, sizes), (expected, true_sizes) = results(mixed), results(plain)
    assert found == expected
    assert found[1]["error"] < 0.1
    np.testing.assert_allclose(np.vstack(sizes), np.vstack(true_sizes), atol=0.02)


def test_a_sensors_pixel_size_is_refused_and_each_way_out_works(run, tmp_path):
    data, out = write_set(tmp_path / "set", [1] * 12, stated=SENSOR), tmp_path / "out"
    image = data / "images" / "00.tif"

    def sizes(*options):
        pollen_jax("predict", run, image, "--out", out, *options)
        pollen_jax("report", out, "--no-page")
        return [
            float(r["median_size_um"])
            for r in rows_of(out / "report/report.csv")
            if r["median_size_um"]
        ]

    assert "00.tif: At the 6.45 µm a pixel" in refusal("predict", run, image, "--out", out)
    assert "Give --scale" in refusal("evaluate", run, "--data", data)
    assert sizes("--scale", 1) == []
    assert 20 < np.median(sizes("--scale", 1, "--microns-per-pixel", MICRONS)) < 50

    command = ("train", "quick", "--data", data, "--out", own := tmp_path / "own", *TINY)
    assert "input.microns_per_pixel" in refusal(*command)
    pollen_jax(*command, f"input.microns_per_pixel={MICRONS}")
    pollen_jax("predict", own, image, "--out", tmp_path / "by own")  # It knows what they misstate.
    (record,) = json.loads((tmp_path / "by own" / "predictions.json").read_text())["images"]
    assert (record["scale"], record["microns_per_pixel"]) == (1, MICRONS)


def test_what_a_count_overruled_stays_overruled_in_teaching_and_training(knowing, plain, tmp_path):
    def taught_sizes(data, *options):
        out = tmp_path / data.name
        pollen_jax("predict", knowing, data / "images", "--out", out, "--no-pictures", *options)
        decisions = write_decisions(out, out / "d.json", dict.fromkeys(range(60), "x"))
        pollen_jax("teach", knowing, "--data", out, "--decisions", decisions, "--out", out / "run")
        return Run.open(out / "run").checkpoint().arrays["weights"]["known/sizes"]

    wrong = write_set(tmp_path / "files" / "wrong", [1] * 12, stated=2 * MICRONS)
    np.testing.assert_allclose(taught_sizes(wrong, "--scale", 1), taught_sizes(plain))

    data = named_images(reviewed(tmp_path / "wrong", [tmp_path / "wrong" / "d.json"]), Problems())
    data = split_and_check(checked(data, Problems()), DataOptions(), Problems())
    config, _, misstated = at_one_magnification(load_config("quick"), data)
    assert (config.input.microns_per_pixel, misstated) == (MICRONS, (2 * MICRONS,))


def test_an_exported_model_has_one_magnification(knowing, tmp_path):
    near, far = (write_set(tmp_path / f"{m}", [1], m) / "images" / "00.tif" for m in (0.4, 0.8))
    said = refusal("export", knowing, "--out", tmp_path / "a.onnx", "--check", near, far)
    assert "several magnifications" in said


@pytest.mark.usefixtures("backbones")
def test_find_refuses_it_too(tmp_path):
    command = ("find", write_set(tmp_path / "set", [1], stated=SENSOR) / "images", "--diameter", 31)
    assert "200 µm wide" in refusal(*command, "--out", tmp_path / "out")
    shutil.rmtree(tmp_path / "out")
    pollen_jax(*command, "--out", tmp_path / "out", "--microns-per-pixel", 0)
    (record,) = json.loads((tmp_path / "out" / "predictions.json").read_text())["images"]
    assert (record["microns_per_pixel"], record["grains"] > 0) == (None, True)
