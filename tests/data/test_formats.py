import itertools
import shutil
import zipfile

import numpy as np
import pytest

from pollen_jax.data import archives, checks
from pollen_jax.errors import InputError
from pollen_jax.files import write_csv
from tests.helpers import boxes_of, noise, pollen_jax, read, refusal, write_files

IMAGES = {"images/a.jpg": None, "images/b.jpg": None}
CLEAN = "a.jpg,10,20,50.5,58,birch\nb.jpg,90,8,126,40,hazel\n"
BOXES = [("a.jpg", 10, 20, 50.5, 58, "birch"), ("b.jpg", 90, 8, 126, 40, "hazel")]
HEADER = "image,x1,y1,x2,y2,taxon\n"

RESAVED = {
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("50.5", "50,5"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "spaces": CLEAN.replace(",", " , "),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "no-break spaces": CLEAN.replace("birch", "\xa0birch"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "title and shouting header": "Counts of May\n\n" + HEADER.upper() + CLEAN,
    "Excel's separator line": "sep=,\n" + CLEAN,
    "header repeated": HEADER + CLEAN.replace("\nb", f"\n{HEADER}b"),
    "empty columns after": CLEAN.replace("\n", ",,\n"),
    "file names in other case": CLEAN.replace("a.jpg", "A.JPG"),
    "paths of another machine": CLEAN.replace("a.jpg", r"C:\Users\lab\a.jpg"),
    "sizes under a header": (
        "label,file,left,top,width,height\nbirch,a.jpg,10,20,40.5,38\nhazel,b.jpg,90,8,36,32"
    ),
}


@pytest.mark.parametrize("form", RESAVED)
def test_a_resaved_table_reads_as_the_clean_one(tmp_path, form):
    assert boxes_of(write_files(tmp_path, IMAGES | {"bboxes.csv": RESAVED[form]})) == BOXES


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("126", "12b"), "row 2: '12b' is not a number"),
        (CLEAN.replace("hazel", ""), "no usable class"),
        (CLEAN.replace("hazel", "hazel, old"), "too many cells"),
        (CLEAN.replace("hazel", "Hêtre").encode("cp1252"), "--encoding"),
        ("a.jpg,0.1,0.1,0.5,0.5,birch", "fractions"),
        ('a.jpg,10,20,"1,050",58,birch', "thousands separator"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(tmp_path, content, cause):
    assert cause in refusal("inspect", write_files(tmp_path, IMAGES | {"bboxes.csv": content}))


def test_all_problems_are_listed_at_once(tmp_path):
    rows = CLEAN + (
        "gone.jpg,1,1,9,9,birch\na.jpg,5,5,5,9,birch\nb.jpg,90,8,126,40,hazel\nb.jpg,1,1,9,9,Hazel"
    )
    write_files(tmp_path, IMAGES | {"bboxes.csv": rows})
    problems = "\n".join(pollen_jax("inspect", tmp_path, "--json", status=2).json()["problems"])
    for expected in ("row 3: the image 'gone.jpg'", "row 4", "no area", "repeats", "only by case"):
        assert expected in problems


@pytest.mark.parametrize("seed", range(4))
def test_converting_through_every_format_moves_no_box(tmp_path, seed):
    rng, rows = np.random.default_rng(seed), [("empty.png", *[""] * 5)]
    names = ["NA", "007", "1e3", "no", "Берёза", 'a "b", <c> & d', "=SUM(1)"]
    (source := tmp_path / "source").mkdir()
    noise(99).save(source / "empty.png")
    for number in range(4):
        size = rng.integers(50, 900, 2)
        noise(number, tuple(size)).save(source / f"-slide {number}.v2.png")
        for _ in range(3):
            low, high = np.sort(rng.uniform(0, size, (2, 2)).round(2), axis=0)
            rows.append((f"-slide {number}.v2.png", *low, *high, rng.choice(names)))
    write_csv(source / "bboxes.csv", rows)
    for format_ in [*rng.permutation(["coco", "voc", "yolo"]), "csv"]:
        pollen_jax("convert", source, "--to", format_, "--out", source := tmp_path / format_)
        assert boxes_of(source) == sorted(rows[1:])
        assert len(read(source)[0].images) == 5


def _voc(*objects):
    return f"<annotation>{''.join(objects)}</annotation>"


def _object(name, extra=""):
    box = "<bndbox><xmin>10</xmin><ymin>20</ymin><xmax>50</xmax><ymax>58</ymax></bndbox>"
    return f"<object><name>{name}</name>{extra}{box}</object>"


def _coco(file_name, **marks):
    return {
        "images": [{"id": 7, "file_name": file_name}],
        "categories": [{"id": 3, "name": "birch"}],
        "annotations": [{"image_id": 7, "category_id": 3, "bbox": [10, 20, 40, 38], **marks}],
    }


def test_crowd_and_difficult_boxes_are_no_grains(tmp_path):
    voc = {"a.jpg": None, "a.xml": _voc(_object("birch", "<difficult>1</difficult>"))}
    coco = {"a.jpg": None, "a.json": _coco("a.jpg", iscrowd=1)}
    for role, files in (("difficult", voc), ("crowd", coco)):
        (image,) = read(write_files(tmp_path / role, files))[0].images
        assert [box.role for box in image.boxes] == [role]


def test_labelme_shapes(tmp_path):
    shapes = [
        {"label": "a", "shape_type": "rectangle", "points": [[50, 58], [10, 20]]},
        {"label": "b", "shape_type": "circle", "points": [[100, 60], [103, 64]]},
        {"label": "c", "shape_type": "polygon", "points": [[60, 70], [80, 75], [65, 99]]},
    ]
    write_files(tmp_path, {"s.png": None, "s.json": {"shapes": shapes, "imagePath": "..\\s.png"}})
    expected = [(10, 20, 50, 58, "a"), (60, 70, 80, 99, "c"), (95, 55, 105, 65, "b")]
    assert [box[1:] for box in boxes_of(tmp_path)] == expected


LINE = "0 0.5 0.5 0.2 0.2"
PARTS = (("train", "a"), ("valid", "b"), ("test", "c"))
LAYOUTS = {
    "Roboflow COCO": [
        {f"{s}/{n}.jpg": None, f"{s}/_annotations.coco.json": _coco(f"{n}.jpg")} for s, n in PARTS
    ],
    "COCO 2017": [
        {f"{s}2017/{n}.jpg": None, f"annotations/instances_{s}2017.json": _coco(f"{n}.jpg")}
        for s, n in PARTS
    ],
    "Roboflow YOLO": [{f"{s}/images/{n}.jpg": None, f"{s}/labels/{n}.txt": LINE} for s, n in PARTS],
    "Ultralytics": [{f"images/{s}/{n}.jpg": None, f"labels/{s}/{n}.txt": LINE} for s, n in PARTS],
    "VOC": [
        {
            f"JPEGImages/{n}.jpg": None,
            f"Annotations/{n}.xml": _voc(_object("x")),
            f"ImageSets/Main/{s}.txt": n,
        }
        for s, n in PARTS
    ],
    "CSV": [{f"images/{n}.jpg": None, f"bboxes_{s}.csv": f"{n}.jpg,1,2,30,40,x"} for s, n in PARTS],
}


@pytest.mark.parametrize(("layout", "zipped"), list(itertools.product(LAYOUTS, (False, True))))
def test_the_split_layouts_that_tools_export(tmp_path, layout, zipped):
    source = write_files(
        tmp_path / "set", {k: v for part in LAYOUTS[layout] for k, v in part.items()}
    )
    if zipped:
        source = tmp_path / shutil.make_archive(tmp_path / "export", "zip", tmp_path, "set")
    found = [(image.name, image.split, len(image.boxes)) for image in read(source)[0].images]
    assert found == [("a.jpg", "train", 1), ("b.jpg", "val", 1), ("c.jpg", "test", 1)]


def test_two_formats_in_one_folder_need_a_choice(tmp_path):
    write_files(tmp_path, IMAGES | {"bboxes.csv": CLEAN, "a.xml": _voc(_object("oak"))})
    assert "--format" in refusal("inspect", tmp_path)
    assert boxes_of(tmp_path, format="csv") == BOXES


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("class;taxon\nbirch;Betula", [("Betula", "grain"), ("hazel", "grain")]),
        ("*,pollen", [("pollen", "grain"), ("pollen", "grain")]),
        ("birch,Ignore\nhazel,background", [("birch", "ignored")]),
    ],
)
def test_a_taxon_table(tmp_path, table, expected):
    write_files(tmp_path, {"taxa.csv": table})
    data, _ = read(
        write_files(tmp_path / "set", IMAGES | {"bboxes.csv": CLEAN}), taxa=tmp_path / "taxa.csv"
    )
    assert [box[4:6] for image in data.images for box in image.boxes] == expected


def test_nothing_outside_a_zip_or_an_xml_file_is_touched(tmp_path):
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        archive.writestr("../escaped.txt", "x")
    assert "outside the archive" in refusal("inspect", tmp_path / "set.zip")

    (tmp_path / "private.txt").write_text("private")
    entity = f'<!DOCTYPE a [<!ENTITY e SYSTEM "{(tmp_path / "private.txt").as_uri()}">]>'
    write_files(tmp_path / "voc", {"a.jpg": None, "a.xml": entity + _voc(_object("&e;"))})
    assert "cannot be read as XML" in refusal("inspect", tmp_path / "voc")

    write_files(
        tmp_path,
        {"outside.jpg": None, "csv/a.jpg": None, "csv/bboxes.csv": "../outside.jpg,1,1,9,9,x"},
    )
    assert "is missing" in refusal("inspect", tmp_path / "csv")


def test_limits_of_size(tmp_path, monkeypatch):
    source = write_files(tmp_path / "set", IMAGES | {"bboxes.csv": CLEAN * 2})
    monkeypatch.setattr(checks, "MAX_BOXES", 1)
    assert "the limit for one image" in refusal("inspect", source)
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(InputError, match="would unpack to"):
        read(tmp_path / shutil.make_archive(tmp_path / "set", "zip", source))


def test_converting_never_replaces_the_users_files(tmp_path):
    source = write_files(tmp_path, IMAGES | {"bboxes.csv": CLEAN})
    assert "did not write" in refusal("convert", source, "--to", "csv", "--out", source)
    assert (source / "bboxes.csv").read_text() == CLEAN


def test_contact_sheets(slides, tmp_path):
    classes = pollen_jax("inspect", slides, "--sheets", tmp_path, "--json").json()["classes"]
    assert [p.stem[3:] for p in sorted((tmp_path / "sheets").iterdir())] == sorted(classes)


def test_a_converted_copy_inside_the_set_is_passed_over_aloud(tmp_path):
    write_files(tmp_path, IMAGES | {"bboxes.csv": CLEAN})
    pollen_jax("convert", tmp_path, "--to", "coco", "--out", tmp_path / "copy")
    assert boxes_of(tmp_path) == BOXES
    assert "taken for a copy" in " ".join(read(tmp_path)[1].warnings)
