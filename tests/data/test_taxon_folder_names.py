import pytest

from pollen_jax.data.labels.reader import read_labels
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.structures import Grouping
from tests.helpers import write_files


@pytest.mark.parametrize(
    "layout",
    [
        "{}/1.jpg",
        "library/{}/1.jpg",
        "train/{}/1.jpg",
        "{}/train/1.jpg",
        "{}/slide 2/1.jpg",
        "library/images/val/{}/1.PNG",
    ],
)
def test_the_folder_names_the_taxon(tmp_path, layout):
    taxa = ("Bétula pendula", "007")
    write_files(tmp_path, {layout.format(taxon): None for taxon in taxa})
    data = read_labels(tmp_path, DataOptions(), Problems(), Grouping())
    assert sorted(data.taxa) == sorted(taxa)
    assert all(image.boxes[0].taxon in image.name for image in data.images)


def test_an_image_in_no_folder_is_not_dropped_in_silence(tmp_path):
    write_files(tmp_path, dict.fromkeys(["birch/1.jpg", "pine/1.jpg", "loose.jpg"]))
    read_labels(tmp_path, DataOptions(), problems := Problems(), Grouping())
    assert "loose.jpg" in " ".join(problems.warnings)
