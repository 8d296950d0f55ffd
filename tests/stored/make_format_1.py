"""Made `format_1.zip`. Run it with a checkout of commit fe8e708 first on PYTHONPATH."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from pollen_jax.demo.slides import write_slides

SMALL = ("model.backbone_width=6", "model.width=12", "train.steps=500", "optimizer.rate=0.006")


def command(*arguments):
    line = [sys.executable, "-m", "pollen_jax", *arguments]
    return subprocess.run(line, cwd=folder, check=True, stdout=subprocess.PIPE).stdout


folder = Path(tempfile.mkdtemp(prefix="format_1"))
write_slides(folder / "data", 24)
command("prepare", "data", "--out", "prepared")
shutil.rmtree(folder / "data")
write_slides(folder / "new", 3, seed=1)
command("train", "demo", "--data", "prepared", "--out", "run", *SMALL)
(folder / "scores.json").write_bytes(
    command("evaluate", "run", "--data", "prepared", "--json", "--out", tempfile.mkdtemp())
)
command("predict", "run", "new/images", "--out", "predictions", "--no-pictures")
command("report", "predictions", "--out", "report")

decisions = {
    "format": 1,
    "subject": re.search(r'"subject": ?"(\w+)"', (folder / "report/review.html").read_text())[1],
    "taxa": {"0": None, "1": "new taxon"},
    "added": [{"image": "slide_001.jpg", "box": [1, 2, 30, 40], "taxon": "spiny"}],
    "checked_images": [],
}
(folder / "decisions.json").write_text(json.dumps(decisions))
command("report", "predictions", "--out", "report", "--decisions", "decisions.json", "--no-page")
for unneeded in ("run/batch.jpg", "run/curves.png", "report/figure.png", "report/report.xlsx"):
    (folder / unneeded).unlink()
for which in ("latest", "best"):
    for older in sorted((folder / "run/checkpoints" / which).glob("[0-9]*"))[:-1]:
        shutil.rmtree(older)
shutil.make_archive(str(Path(__file__).with_name("format_1")), "zip", folder)
