"""`quick` on pictures of single grains, beside a linear classifier on DINOv2's frozen features.

`pollen13k` takes a folder with the pictures of each class in 1 to 4, and splits them by field.
`library` takes a labelled set, and trains on 25 of each taxon's grains.
"""

import shutil
from pathlib import Path

import jax
import numpy as np
from common import ours, parser, table, work_folder
from PIL import Image
from sets import labelled_set, write_pictures
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pollen_jax.data.images.slides import WholeImage
from pollen_jax.detection.embedding import frozen_features
from pollen_jax.runs.downloads import DINOV2, published_file
from pollen_jax.runs.pretrained import pretrained_vit

CLASSES = {"1": "Corylus", "2": "anomalous Corylus", "3": "Alnus", "4": "other"}
SPLITS = ("test", "val", "train", "train", "train")  # by a field's number
EACH, GRID = 25, 8  # pictures of a taxon in the library; patches across a picture, for the peer


def write_pollen13k(source: Path, folder: Path) -> None:
    for number, name in CLASSES.items():
        for file in (source / number).glob("*.png"):
            own = folder / SPLITS[int(file.name[:14]) % len(SPLITS)] / name
            own.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, own)


def write_library(source: Path, folder: Path) -> None:
    data = labelled_set(source)
    for split in ("train", "val", "test"):
        write_pictures(data.part(split).images, folder / split)
    rng = np.random.default_rng(0)
    for taxon in sorted((folder / "train").iterdir()):
        for file in rng.permutation(sorted(taxon.iterdir()))[EACH:]:
            file.unlink()


def linear_accuracy(folder: Path) -> float:
    """With all of DINOv2's blocks."""
    vit = jax.device_put(pretrained_vit(published_file(DINOV2), GRID))

    def described(split: str) -> tuple[np.ndarray, list[str]]:
        files = sorted(folder.glob(f"{split}/*/*"))
        slides = (WholeImage(np.asarray(Image.open(file).convert("RGB"))) for file in files)
        features = [frozen_features(vit, s, np.array([[0.0, 0, *s.size]]))[0] for s in slides]
        return np.array(features), [file.parent.name for file in files]

    peer = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    return peer.fit(*described("train")).score(*described("test"))


if __name__ == "__main__":
    options = parser(__doc__, "data")
    options.add_argument("kind", choices=["pollen13k", "library"])
    options.add_argument("overrides", nargs="*")
    given = options.parse_args()
    folder, run = (work_folder(given) / name for name in ("pictures", "run"))
    if not folder.exists():
        (write_library if given.kind == "library" else write_pollen13k)(given.data, folder)
    trained = ours("train", "quick", "--data", folder, "--out", run, *given.overrides)
    scores = ours("evaluate", run, "--data", folder, "--json").json()
    peer = linear_accuracy(folder) if given.kind == "library" else ""
    row = scores["images"], scores["accuracy"], peer, trained.seconds / 60
    table(("test pictures", "accuracy", "the linear classifier's", "minutes"), [row])
