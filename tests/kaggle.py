"""A miniature of the Kaggle zip, with its layout and its 20 class names."""

import io
import zipfile

from pollen_jax.data.taxa import LATIN_NAMES
from tests.helpers import noise


def write_kaggle_zip(path, taxa=tuple(LATIN_NAMES), images=40):
    """Image n holds taxon n, and the taxon three further on."""
    rows = []
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(images):
            name = f"{'-' * (number % 3)}{number}_png_jpg.rf.{number:032x}.jpg"
            noise(number, (416, 416)).save(content := io.BytesIO(), "JPEG")
            archive.writestr(f"archive/pollen/images/{name}", content.getvalue())
            rows.append(f"{name},0,{number},90,{100 + number},{taxa[number % len(taxa)]}")
            rows.append(f"{name},300,310,416,416,{taxa[(number + 3) % len(taxa)]}")
        archive.writestr("archive/pollen/bboxes.csv", "\n".join(rows))
        classes = "\n".join(f"{name},{id_}" for id_, name in enumerate(LATIN_NAMES))
        archive.writestr("archive/pollen/class_map.csv", classes)
    return path
