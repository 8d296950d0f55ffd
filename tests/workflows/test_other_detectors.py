"""Our split goes out to other detectors, and their results come back."""

import json

import pytest
import yaml

from tests.helpers import boxes_of, pollen_jax, read, refusal, write_files


@pytest.mark.parametrize("layout", ["ultralytics", "rfdetr"])
def test_an_export_has_the_split_of_training_and_names_its_results(slides, tmp_path, layout):
    pollen_jax("convert", slides, "--to", layout, "--out", out := tmp_path / "out")
    ours, exported = read(slides, split=True)[0], read(out)[0]
    assert [(i.digest, i.split) for i in exported.images] == [
        (i.digest, i.split) for i in ours.images
    ]
    assert boxes_of(out) == boxes_of(slides)

    if layout == "rfdetr":  # Its model gives the index of a class, among the ids in order.
        content = json.loads((out / "test" / "_annotations.coco.json").read_text())
        assert [each["id"] for each in content["categories"]] == list(range(len(ours.taxa)))
        results = [each | {"score": 0.9} for each in content["annotations"]]
    else:  # As `yolo val save_json=True` writes them
        names = yaml.safe_load((out / "data.yaml").read_text())["names"]
        results = [
            {
                "image_id": image.name[:-4],
                "file_name": image.name,
                "category_id": names.index(taxon) + 1,
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "score": 0.9,
            }
            for image in ours.part("test").images
            for x1, y1, x2, y2, taxon, *_ in image.boxes
        ]
    (file := tmp_path / "predictions.json").write_text(json.dumps(results))
    assert pollen_jax("score", file, "--data", out, "--json").json()["map50"] == 1
    assert "--split" in refusal("score", file, "--data", out, "--split", "val")


def test_images_of_one_name_get_names_of_their_own(tmp_path):
    names = ["a/1.png", "b/1.png", "a_1.png", "a/1.jpg", "c.png"]
    rows = "".join(f"{name},1,1,{30 + n},30,x\n" for n, name in enumerate(names))
    data = write_files(tmp_path / "data", dict.fromkeys(names) | {"bboxes.csv": rows})
    pollen_jax("convert", data, "--to", "ultralytics", "--out", out := tmp_path / "out")
    assert len({path.stem for path in out.glob("images/*/*")}) == 5
    boxes = [{(i.digest, i.boxes[0].x2) for i in read(each)[0].images} for each in (data, out)]
    assert boxes[0] == boxes[1]
