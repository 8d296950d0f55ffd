import shutil
from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from pollen_jax.data.images.drawn import draw_slide
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.data.splits.assignment import assign_splits
from pollen_jax.data.splits.near_duplicates import near_duplicate_pairs
from pollen_jax.files import write_csv
from pollen_jax.structures import SPLITS, Box, LabelledImage, LabelledSet
from tests.helpers import pollen_jax, read, write_files

PAIRS = 40


@pytest.fixture(scope="module")
def twinned(tmp_path_factory):
    """Slide n and slide n + PAIRS are one field of view, refocused, shifted and recompressed."""
    folder, rng = tmp_path_factory.mktemp("copies"), np.random.default_rng(0)
    rows = [("image", "x1", "y1", "x2", "y2", "taxon", "day")]
    for number in range(PAIRS):
        pixels, boxes = draw_slide(rng, number % 6)
        copy = np.roll(cv2.GaussianBlur(pixels, (0, 0), 2), (3, -2), axis=(0, 1))
        copy[:3] = 0
        for index, picture, shift in ((number, pixels, (0, 0)), (number + PAIRS, copy, (-2, 3))):
            Image.fromarray(picture).save(
                folder / (name := f"d{index % 8}_{index}.jpg"), quality=70
            )
            moved = [(*np.add(box[:4], shift * 2), box.taxon) for box in boxes]
            rows += [(name, *box, index % 8) for box in moved or [("",) * 5]]
    write_csv(folder / "bboxes.csv", rows)
    return folder


def splits_of(folder, **options):
    data, problems = read(folder, split=True, **options)
    assert not problems.errors
    return {int(image.name[3:-4]): image.split for image in data.images}


def parted(splits):
    return sum(splits[number] != splits[number + PAIRS] for number in range(PAIRS))


@pytest.mark.parametrize("seed", range(3))
def test_near_duplicates_stay_together_and_shares_hold(twinned, seed):
    splits = splits_of(twinned, split_seed=seed)
    assert parted(splits) == 0
    assert 16 <= Counter(splits.values())["test"] <= 28
    data, _ = read(twinned, split=True, split_seed=seed)
    for taxon, count in data.grain_counts().items():
        assert data.part("test").grain_counts()[taxon] >= 0.12 * count
        assert data.part("train").grain_counts()[taxon] >= 0.5 * count
        assert data.part("val").grain_counts()[taxon]


def made_up_set(count, taxa):
    images = (
        LabelledImage(f"{n}", None, (Box(0, 0, 9, 9, f"{n % taxa}"),), digest=f"pixels {n}")
        for n in range(count)
    )
    return LabelledSet(tuple(images), tuple(map(str, range(taxa))))


def assigned(data, seed=0, earlier=None, **options):
    split = assign_splits(data, DataOptions(split_seed=seed, **options), Problems(), earlier or {})
    return {image.name: image.split for image in split.images}


@pytest.mark.parametrize("seed", range(5))
def test_an_image_keeps_its_split_as_a_set_grows(seed):
    before, after = (assigned(made_up_set(count, 3), seed) for count in (600, 690))
    assert before.items() <= after.items()
    assert 0.2 < Counter(after.values())["test"] / 690 < 0.3


@pytest.mark.parametrize("seed", range(10))
def test_a_rare_taxon_is_trained_on_first_and_then_scored(seed):
    for each, wanted in ((1, {"train"}), (5, {"train", "test"}), (8, set(SPLITS))):
        splits = assigned(made_up_set(6 * each, 6), seed)
        found = [{splits[f"{n}"] for n in range(taxon, 6 * each, 6)} for taxon in range(6)]
        assert sum(wanted <= own for own in found) >= (6 if each > 1 else 4)


@pytest.mark.parametrize("options", [{}, {"split_by": "random"}])
def test_earlier_splits_hold_against_any_new_deal(options):
    earlier = assigned(made_up_set(60, 3), seed=1)
    assert earlier.items() <= assigned(made_up_set(69, 3), 2, earlier, **options).items()


def test_a_given_split_cannot_test_on_what_the_weights_have_seen():
    data = made_up_set(6, 1)
    images = [replace(image, split=SPLITS[n % 3]) for n, image in enumerate(data.images)]
    splits = assigned(replace(data, images=images), earlier={"0": "test", "1": "train", "2": "val"})
    assert list(splits.values()) == ["train", "train", "val", "train", "val", "test"]


def test_one_field_is_known_by_its_grains_though_the_eyepiece_has_moved(tmp_path):
    rng, rows, (y, x) = np.random.default_rng(0), [], np.indices((400, 400))
    for number in range(6):
        pixels, boxes = draw_slide(rng, 9)
        for shot, (left, top) in enumerate(((60, 50), (95, 90))):
            field = np.full((400, 400, 3), np.median(pixels), np.uint8)
            field[top : top + 256, left : left + 256] = pixels
            field[np.hypot(x - left - 128, y - top - 128) > 185] = 0
            Image.fromarray(field).save(tmp_path / (name := f"{number}-{shot}.png"))
            drawn = [np.add(box[:4], (left, top) * 2) + rng.normal(0, 1, 4) for box in boxes]
            rows += [(name, *edges, box.taxon) for edges, box in zip(drawn, boxes, strict=True)]
    write_csv(tmp_path / "bboxes.csv", rows)
    assert set(near_duplicate_pairs(read(tmp_path)[0].images)) == {
        (n, n + 1) for n in range(0, 12, 2)
    }


def test_the_split_follows_its_seed(twinned):
    assert splits_of(twinned) == splits_of(twinned) != splits_of(twinned, split_seed=1)


def test_the_papers_split_is_plainly_random(twinned):
    splits = splits_of(twinned, split_by="random")
    assert Counter(splits.values()) == {"train": 51, "val": 9, "test": 20}
    assert parted(splits) > 10


@pytest.mark.parametrize("option", [{"group_by": "Day"}, {"group_pattern": r"^d\d"}])
def test_groups_stay_together(twinned, option):
    assert len({(number % 8, split) for number, split in splits_of(twinned, **option).items()}) == 8


def test_a_given_split_is_kept(twinned, tmp_path):
    given = {n: ("train", "val", "test")[n % 3] for n in range(2 * PAIRS)}
    write_csv(
        tmp_path / "s.csv",
        [("Image", "Split"), *((f"d{n % 8}_{n}.jpg", s) for n, s in given.items())],
    )
    assert splits_of(twinned, splits=tmp_path / "s.csv") == given


def changed(pixels, boxes, matrix, side=256):
    """The image under an affine map [2, 3], and the rows of the boxes whose middles stay in it."""
    rows = []
    for box in boxes:
        middle = matrix @ ((box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2, 1)
        half = np.sqrt(matrix[:, :2] ** 2 @ np.square((box.x2 - box.x1, box.y2 - box.y1))) / 2
        if 0 < middle.min() <= middle.max() < side:
            rows.append((*np.r_[middle - half, middle + half].clip(0, side), box.taxon))
    return Image.fromarray(cv2.warpAffine(pixels, matrix, (side, side))), rows


@pytest.mark.parametrize(("tilt", "zoom", "grains"), [(0, 1, 1), (0, 1.1, 4), (15, 1, 9)])
def test_flipped_turned_and_cropped_copies_stay_together(tmp_path, tilt, zoom, grains):
    rng, rows = np.random.default_rng(0), []
    for number in range(12):
        pixels, boxes = draw_slide(rng, grains)
        for copy in range(2):
            angle = 90 * rng.integers(4) + rng.uniform(-tilt, tilt)
            matrix = cv2.getRotationMatrix2D((127.5, 127.5), angle, zoom**copy)
            matrix = matrix @ [[-1, 0, 255], [0, 1, 0], [0, 0, 1]] if rng.integers(2) else matrix
            picture, own = changed(pixels, boxes, matrix)
            picture.save(tmp_path / (name := f"{number:02}-{copy}.jpg"), quality=80)
            rows += [(name, *row) for row in own]
    write_csv(tmp_path / "bboxes.csv", rows)
    assert set(near_duplicate_pairs(read(tmp_path)[0].images)) == {
        (n, n + 1) for n in range(0, 24, 2)
    }


def test_roboflows_names_join_its_copies_but_not_other_fields(tmp_path):
    rng, rows = np.random.default_rng(0), []
    fields = [draw_slide(rng, 3, taxa=["spiny"]) for _ in range(2)]
    for number, (field, angle, zoom) in enumerate(((0, 0, 1), (0, 104, 1.15), (1, 0, 1))):
        picture, own = changed(*fields[field], cv2.getRotationMatrix2D((140, 120), angle, zoom))
        picture.save(tmp_path / (name := f"48_jpg.rf.{number}.jpg"))
        rows += [(name, *row) for row in own]
    write_csv(tmp_path / "bboxes.csv", rows)
    assert near_duplicate_pairs(read(tmp_path)[0].images) == [(0, 1)]


def test_a_recompressed_copy_is_known_though_its_grain_was_relabelled(tmp_path):
    pixels, (box,) = draw_slide(np.random.default_rng(0), 1)
    for name in ("a.png", "b.jpg"):
        Image.fromarray(pixels).save(tmp_path / name)
    write_csv(tmp_path / "bboxes.csv", [("a.png", *box[:5]), ("b.jpg", *box[:4], "other")])
    assert near_duplicate_pairs(read(tmp_path)[0].images) == [(0, 1)]


def with_slides(twinned, folder, heading="Slide ID"):
    copy = shutil.copytree(twinned, folder)
    (copy / "bboxes.csv").write_text((twinned / "bboxes.csv").read_text().replace("day", heading))
    return copy


def test_a_slide_column_keeps_slides_together_through_any_format(twinned, tmp_path):
    sets = [with_slides(twinned, tmp_path / "set")]
    for command in (("prepare",), ("convert", "--to", "yolo")):
        sets.append(tmp_path / command[0])
        pollen_jax(command[0], sets[0], *command[1:], "--out", sets[-1])
    for folder in sets:
        splits = splits_of(folder, split_by="content", split_seed=3)
        assert len({(number % 8, split) for number, split in splits.items()}) == 8


def test_a_slide_is_one_slide_however_its_name_is_typed(twinned, tmp_path):
    folder = shutil.copytree(twinned, tmp_path / "set")
    typed = ("Été {}", "été  {}", "Été\xa0{}", "E\u0301te\u0301 {}", "ÉTÉ {}")
    rows = [(f"d{n % 8}_{n}.jpg", typed[n // 16].format(n % 8)) for n in range(2 * PAIRS)]
    write_csv(folder / "image_slides.csv", [("image", "slide"), *rows])
    splits = splits_of(folder, split_by="random")
    assert len({(number % 8, split) for number, split in splits.items()}) == 8

    write_csv(folder / "image_slides.csv", [("image", "slide"), *rows[1:], ("d0_O.jpg", "Été 0")])
    said = " ".join(read(folder, split=True)[1].warnings)
    assert "the data lacks: d0_O.jpg" in said
    assert "a slide of its own: d0_0.jpg" in said
    write_csv(folder / "image_slides.csv", [("image", "slide"), *rows, ("d0_0.jpg", "Été 1")])
    assert "is in 'Été 0' and 'Été 1'" in read(folder)[1].errors[0]


def test_a_taxon_that_has_one_slide_is_still_learnt_and_validated():
    data = made_up_set(60, 3)
    data = replace(data, images=[replace(i, group=i.boxes[0].taxon) for i in data.images])
    split = assign_splits(data, DataOptions(), problems := Problems(), {})
    assert all(all(split.part(each).grain_counts().values()) for each in SPLITS)
    assert "slides cannot be kept apart" in problems.warnings[0]


def test_a_copy_of_a_training_image_leaves_the_test_split(tmp_path):
    row = "{}.png,1,1,30,30,x\n"
    files = {"a.png": None, "c.png": None, "bboxes_train.csv": row.format("a")}
    write_files(tmp_path, files | {"bboxes_test.csv": row.format("b") + row.format("c")})
    (tmp_path / "b.png").write_bytes((tmp_path / "a.png").read_bytes())
    data, problems = read(tmp_path, split=True)
    assert [image.name for image in data.part("test").images] == ["c.png"]
    assert "same picture is in two splits" in " ".join(problems.warnings)


def test_a_shared_background_joins_nothing(tmp_path):
    rng, rows = np.random.default_rng(0), []
    dusty, _ = draw_slide(rng, 0)
    for number in range(40):
        pixels, (source, boxes) = dusty.copy(), draw_slide(rng, number % 2)
        for x1, y1, x2, y2, *_ in boxes:
            pixels[y1:y2, x1:x2] = source[y1:y2, x1:x2]
        noisy = (pixels + rng.normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8)
        Image.fromarray(noisy).save(tmp_path / f"{number}.png")
        rows += [(f"{number}.png", *box[:5]) for box in boxes or [("",) * 5]]
    write_csv(tmp_path / "bboxes.csv", rows)
    assert near_duplicate_pairs(read(tmp_path)[0].images) == []
