"""Pinned weights, on a machine that has no network and an empty cache."""

import hashlib
import re
import shutil
from pathlib import Path

import huggingface_hub
import pytest

from pollen_jax.errors import InputError
from pollen_jax.runs import downloads
from pollen_jax.runs.downloads import DINOV2, IMAGENET, Published, published_file
from tests.helpers import pollen_jax, refusal, rows_of


@pytest.fixture
def go_offline(monkeypatch, tmp_path):
    def unreachable(*_, **__):
        raise ConnectionError

    def cut_off():
        monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)

    monkeypatch.setattr(downloads, "OFFLINE_FOLDER", tmp_path / "weights")
    downloads.OFFLINE_FOLDER.mkdir()
    return cut_off


@pytest.mark.usefixtures("backbones")
def test_the_way_out_that_find_names_can_be_followed(go_offline, slides, tmp_path):
    elsewhere = {each.address: published_file(each) for each in (IMAGENET["resnet18"], DINOV2)}
    go_offline()
    image, out = slides / "images" / "slide_000.jpg", tmp_path / "out"
    command = ("find", image, "--out", out, "--diameter", 38)
    while elsewhere:
        advice = re.search(r"download (https\S+) .* as (\S+)", refusal(*command))
        shutil.copyfile(elsewhere.pop(advice[1]), Path(advice[2]))
    pollen_jax(*command)
    assert rows_of(out / "detections.csv")


@pytest.mark.usefixtures("backbones")
def test_training_stops_if_dinov2_cannot_be_downloaded(go_offline, slides, tmp_path):
    shutil.copyfile(published_file(IMAGENET["resnet18"]), IMAGENET["resnet18"].offline_file)
    go_offline()
    cause = refusal("train", "quick", "--data", slides, "--out", tmp_path / "run")
    assert DINOV2.address in cause
    assert "namer.features=null" in cause
    assert not (tmp_path / "run").exists()


def test_a_backbone_that_cannot_be_had_names_both_ways_out(go_offline):
    go_offline()
    cause = refusal("fetch", "paper/softmax")
    assert str(IMAGENET["resnet50"].offline_file) in cause
    assert "model.weights=null" in cause


def test_a_download_is_of_the_pinned_revision_and_is_verified(go_offline, monkeypatch, tmp_path):
    go_offline()
    weights = Published("a/b", "abc123", hashlib.sha256(b"abc123").hexdigest())

    def download(_, __, revision):
        (tmp_path / "file").write_text(revision)
        return tmp_path / "file"

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert published_file(weights) == tmp_path / "file"
    with pytest.raises(InputError, match="is damaged"):
        published_file(weights._replace(revision="another"))
