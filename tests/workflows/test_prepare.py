import shutil

import pytest
import tensorflow_datasets as tfds

from pollen_jax.data import builders
from pollen_jax.data.taxa import SUBSETS
from tests.helpers import boxes_of, finish, noise, pollen_jax, read, refusal, rows_of, start
from tests.kaggle import write_kaggle_zip


@pytest.mark.parametrize(("subset", "count"), [("pollen20l", 20), ("pollen13l", 13), ("honey8", 8)])
def test_both_routes_build_each_config(tmp_path, subset, count):
    archive = write_kaggle_zip(tmp_path / "kaggle.zip")
    pollen_jax("prepare", archive, "--subset", subset, "--out", tmp_path / "ours")
    builder = tfds.builder(f"pollen20ldet/{subset}", data_dir=tmp_path / "theirs")
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(manual_dir=tmp_path))
    assert boxes_of(tmp_path / "theirs") == boxes_of(tmp_path / "ours")

    names = builder.info.features["objects"]["label"].names
    assert len(names) == count
    assert builder.info.metadata["latin_names"]["linden"] == "Tilia"
    example = builder.as_data_source("train")[0]
    assert example["image"].shape == (416, 416, 3)
    # Every grain keeps its box: those of other taxa are ignored, not background.
    for image in read(tmp_path / "ours")[0].images:
        assert len(image.boxes) == 2
        assert all((box.role == "grain") == (box.taxon in SUBSETS[subset]) for box in image.boxes)


def test_a_subset_without_images_is_refused(tmp_path):
    archive = write_kaggle_zip(tmp_path / "kaggle.zip", ("birch", "alder"), 8)
    assert "No image holds" in refusal(
        "prepare", archive, "--subset", "honey8", "--out", tmp_path / "out"
    )


def test_a_changed_source_is_prepared_anew(slides, tmp_path):
    source, out = shutil.copytree(slides, tmp_path / "set"), tmp_path / "out"
    pollen_jax("prepare", source, "--out", out)
    assert {row["split"] for row in rows_of(out / "splits.csv")} == {"train", "val", "test"}
    noise(1, (256, 256)).save(source / "images" / "slide_000.jpg")
    (source / "bboxes.csv").write_text(
        (slides / "bboxes.csv").read_text().replace("spiny", "ragweed")
    )
    pollen_jax("prepare", source, "--out", out)
    assert boxes_of(out) == boxes_of(source)
    assert (read(out)[0].images[0].picture.read() == read(source)[0].images[0].picture.read()).all()


def test_tfds_too_builds_a_changed_source_anew(tmp_path):
    for images in (12, 16):
        write_kaggle_zip(tmp_path / "kaggle.zip", images=images)
        builder = tfds.builder("pollen20ldet/pollen20l", data_dir=tmp_path / "built")
        builder.download_and_prepare(
            download_config=tfds.download.DownloadConfig(manual_dir=tmp_path / "kaggle.zip")
        )
        assert len(read(tmp_path / "built")[0].images) == images


def test_an_interrupted_prepare_leaves_the_earlier_set_or_nothing(slides, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    pollen_jax("prepare", slides, "--out", tmp_path / "old")
    monkeypatch.setattr(builders, "_record", interrupt)
    for name in ("old", "new"):
        with pytest.raises(KeyboardInterrupt):
            pollen_jax("prepare", slides, "--out", tmp_path / name)
    assert boxes_of(tmp_path / "old") == boxes_of(slides)
    assert not (tmp_path / "new").exists()


def test_it_says_what_windows_lacks(slides, tmp_path):
    absent = "import sys; sys.modules |= dict.fromkeys(['array_record', 'resource'])"
    refused = finish(start("prepare", slides, "--out", tmp_path / "out", prelude=absent), status=2)
    assert "need ArrayRecord" in refused.err
    assert not (tmp_path / "out").exists()
