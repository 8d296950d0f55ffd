"""No relative of a training image gets into a test score, and a protocol can still be repeated."""

import shutil

import pytest
from PIL import Image, ImageFilter

import pollen_jax as library
from pollen_jax.data.images.drawn import write_slides
from pollen_jax.files import write_csv
from pollen_jax.runs.folder import Run
from pollen_jax.structures import Grouping
from tests.helpers import TINY, pollen_jax, read, refusal, rows_of

HEADER = ("image", "x1", "y1", "x2", "y2", "taxon", "slide", "split")


def rows_for(image, folder, name, slide="", split="", is_copy=False):
    """Saves the image, or a mirrored and blurred copy of it."""
    picture, boxes = Image.fromarray(image.picture.read()), [box[:5] for box in image.boxes]
    if is_copy:
        picture = picture.transpose(Image.FLIP_LEFT_RIGHT).filter(ImageFilter.GaussianBlur(1))
        boxes = [(256 - x2, y1, 256 - x1, y2, taxon) for x1, y1, x2, y2, taxon in boxes]
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    picture.save(folder / name)
    return [(name, *box, slide, split) for box in boxes]


@pytest.fixture(scope="module")
def fields(tmp_path_factory):
    write_slides(folder := tmp_path_factory.mktemp("fields") / "set", 24, seed=7)
    return [image for image in read(folder)[0].images if len(image.boxes) > 2]


@pytest.fixture(scope="module")
def published(fields, tmp_path_factory):
    """A set whose own test split has three sound images and three that are not, and its run."""
    folder = tmp_path_factory.mktemp("published")
    data, rows = folder / "data", []
    for n, split in enumerate(["train"] * 6 + ["val"] * 2 + ["test"] * 3):
        rows += rows_for(fields[n], data, f"{n}.png", f"s{n}", split)
    rows += rows_for(fields[0], data, "mirrored.png", "", "test", is_copy=True)
    rows += rows_for(fields[1], data, "same.png", "", "test")
    rows += rows_for(fields[11], data, "of_slide.png", "s2", "test")
    rows += rows_for(fields[3], data, "in_val.png", "", "val", is_copy=True)
    write_csv(data / "labels.csv", [HEADER, *rows])
    said = pollen_jax("train", "quick", "--data", data, "--out", folder / "run", *TINY).err
    assert "1 of 3 validation images share" in said
    return data, folder / "run"


def test_a_published_split_gets_both_scores(published, tmp_path):
    data, run = published
    scores = pollen_jax("evaluate", run, "--data", data, "--json").json()
    assert scores["left_out"] == ["mirrored.png", "of_slide.png", "same.png"]
    assert (scores["images"], scores["whole_split"]["images"]) == (3, 6)

    # A detector that knows only what it was trained on
    rows = [(r["image"], *[*r.values()][1:6], 0.9) for r in rows_of(data / "labels.csv")]
    known = [row for row in rows if row[0] in scores["left_out"]]
    write_csv(file := tmp_path / "results.csv", [(*HEADER[:6], "score"), *known])
    theirs = pollen_jax("score", file, "--data", data, "--json").json()
    assert theirs["map50"] == 0 < theirs["whole_split"]["map50"]
    assert "The whole split" in pollen_jax("score", file, "--data", data).out

    both = pollen_jax("compare", run, file, "--data", data, "--json").json()
    for ours, other, compared in (
        (scores, theirs, both),
        (scores["whole_split"], theirs["whole_split"], both["whole_split"]),
    ):
        assert compared["pairs"][0]["difference"] == pytest.approx(other["map50"] - ours["map50"])


def test_new_images_that_are_akin_to_training_ones_are_not_scored(published, fields, tmp_path):
    """The training images themselves are no longer there."""
    data, run = tmp_path / "new", published[1]
    akin = rows_for(fields[4], data, "copy.jpg", is_copy=True)
    akin += rows_for(fields[12], data, "neighbour.jpg", "s5")
    write_csv(data / "labels.csv", [HEADER, *akin])
    assert "No image is left" in refusal("evaluate", run, "--data", data)
    write_csv(data / "labels.csv", [HEADER, *akin, *rows_for(fields[13], data, "new.jpg", "s99")])
    scores = pollen_jax("evaluate", run, "--data", data, "--json").json()
    assert (scores["images"], scores["whole_split"]) == (1, None)


def test_a_run_without_thumbnails_knows_copies_by_the_set_that_has_grown(demo, run, tmp_path):
    before = pollen_jax("evaluate", run, "--data", demo / "data", "--json").json()
    grown = shutil.copytree(demo / "data", tmp_path / "grown")
    trained = {row["image"] for row in rows_of(run / "splits.csv") if row["split"] == "train"}
    originals = [i for i in read(grown)[0].images if i.name in trained and i.boxes][:20]
    rows = [
        r[:6] for i in originals for r in rows_for(i, grown / "images", f"b{i.name}", is_copy=True)
    ]
    with (grown / "bboxes.csv").open("a") as file:
        file.writelines(",".join(map(str, row)) + "\n" for row in rows)
    assert pollen_jax("evaluate", run, "--data", grown, "--json").json() == before


def test_a_run_remembers_how_its_slides_were_told(fields, tmp_path):
    data, run, by_folder = tmp_path / "data", tmp_path / "run", ("--group-pattern", "^([^/]+)/")
    rows = [row for n in range(12) for row in rows_for(fields[n], data, f"day{n // 2}/{n}.png")]
    write_csv(data / "labels.csv", [HEADER, *rows])
    pollen_jax("train", "quick", "--data", data, "--out", run, *TINY, *by_folder)
    before = library.evaluate(run, data)
    pollen_jax("convert", data, "--to", "ultralytics", "--out", tmp_path / "export", *by_folder)
    assert library.evaluate(run, tmp_path / "export" / "data.yaml")["images"] == before["images"]

    day = next(row["slide"] for row in rows_of(run / "splits.csv") if row["split"] == "train")
    write_csv(data / "labels.csv", [HEADER, *rows, *rows_for(fields[12], data, f"{day}/new.png")])
    assert library.evaluate(run, data) == before
    assert library.evaluate(run, library.load_data(data, group_pattern=by_folder[1])) == before
    with pytest.raises(library.InputError, match="may be of its training slides"):
        library.evaluate(run, library.load_data(data))

    # So does a run that starts from it, and a comparison in which it comes second.
    pollen_jax(
        "train",
        "quick",
        "--data",
        data,
        "--out",
        child := tmp_path / "child",
        *TINY,
        f"model.weights={run}",
    )
    assert {row["split"] for row in rows_of(child / "splits.csv") if row["slide"] == day} == {
        "train"
    }
    plain = Run.open(shutil.copytree(run, tmp_path / "plain"))
    plain.info.grouping = Grouping()
    plain.write()
    assert library.compare(plain, run, data=data)["images"] == before["images"]


def test_naming_the_slides_keeps_the_split_that_another_detector_had(published, tmp_path):
    rows = [(*[*row.values()][:6], 0.9) for row in rows_of(published[0] / "labels.csv")]
    write_csv(file := tmp_path / "results.csv", [(*HEADER[:6], "score"), *rows])
    said = pollen_jax("score", file, "--data", published[0], "--group-pattern", "^[^.]+", "--json")
    assert said.json()["left_out"] == ["mirrored.png", "same.png"]
