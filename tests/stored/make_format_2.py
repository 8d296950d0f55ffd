"""Made `format_2.zip`. Run it with a checkout of commit fbd547d first on PYTHONPATH.

Give it the path of a checkout of commit fe8e708, with which it adds that release's audit.
"""

import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy

from pollen_jax.app.journal import Journal
from pollen_jax.data.images.drawn import write_slides
from pollen_jax.data.labels.origin import write_origin
from pollen_jax.review.counted import read_counted
from pollen_jax.review.decisions import Decisions
from pollen_jax.review.subject import Subject
from pollen_jax.workflows import audit
from tests.app.driving import App
from tests.helpers import pollen_jax, rows_of
from tests.review.decided import decision, decisions_on

SMALL = ("model.backbone_width=6", "model.width=12", "train.steps=500", "optimizer.rate=0.006")


def write_small_vit(path):
    """A random one, since DINOv2 itself would take 22 MB."""
    rng, width = np.random.default_rng(0), 64
    layers = {"attn.qkv": (3 * width, width), "attn.proj": (width, width)}
    layers |= {"mlp.fc1": (16, width), "mlp.fc2": (width, 16)}
    layers = {f"blocks.0.{name}": shape for name, shape in layers.items()}
    layers["patch_embed.proj"] = (width, 3, 6, 6)
    tensors = {
        "cls_token": np.zeros((1, 1, width)),
        "pos_embed": rng.normal(0, 0.1, (1, 26, width)),
    }
    for name, shape in layers.items():
        tensors |= {f"{name}.weight": rng.normal(0, 0.1, shape), f"{name}.bias": np.zeros(shape[0])}
    for name in ("norm", "blocks.0.norm1", "blocks.0.norm2"):
        tensors |= {f"{name}.weight": np.ones(width), f"{name}.bias": np.zeros(width)}
    tensors |= {f"blocks.0.ls{n}.gamma": np.ones(width) for n in (1, 2)}
    safetensors.numpy.save_file({k: v.astype(np.float32) for k, v in tensors.items()}, path)


def make_runs():
    """`work/runs/first` is from people's labels, and `voting` from program-made ones."""
    write_small_vit("vit.safetensors")
    write_slides(Path("data"), 24)
    settings = (*SMALL, "namer.features=vit.safetensors")
    pollen_jax("train", "demo", "--data", "data", "--out", "work/runs/first", *settings)
    scores = pollen_jax("evaluate", "work/runs/first", "--data", "data", "--json", "--out", "tmp")
    Path("scores.json").write_text(scores.out)
    write_origin("fields", shutil.copytree("data", Path("proposed")))
    warm = (*SMALL, "model.weights=work/runs/first", "train.steps=2", "optimizer.rate=1e-5")
    pollen_jax("train", "demo", "--data", "proposed", "--out", "voting", *warm)
    pollen_jax("predict", "voting", "new/images", "--out", "voted", "--no-pictures")


def use_the_app():
    for number, image in enumerate(sorted(Path("new/images").iterdir())):
        (sample := Path("work/samples", ("June", "July")[number % 2])).mkdir(
            parents=True, exist_ok=True
        )
        shutil.copy(image, sample)
    with App(folder / "work") as app:
        for name, form in (("check", {"source": "samples"}), ("count", {"diameter": "38"})):
            app.order(name, **form)
            app.finished()
        app.order("count", model="runs/first", scale="1")
        app.finished()
    subject = read_counted(Path("work/counts/count-2")).subject
    commonest = max({i.taxon for i in subject.items}, key=[i.taxon for i in subject.items].count)
    renamed = {n: "Pinus" for n, item in enumerate(subject.items) if item.taxon == commonest}
    rejected = next(n for n in range(len(subject.items)) if n not in renamed)
    drawn = decision(subject, subject.images[0].name, "drawn 1", "grain", (1, 2, 30, 40), "Alnus")
    made = [*decisions_on(subject, renamed | {rejected: None}), drawn]
    Journal(Path("work/decisions.jsonl")).append(made)
    Path("decisions.json").write_text(Decisions(decisions=made).text())
    pollen_jax("report", "work/counts/count-2", "--out", "report", "--decisions", "decisions.json")
    cells = {"June": ("2026-06-01", "5", "2,5"), "July": ("2026-07-01", "10", "4")}
    with App(folder / "work") as app:
        app.order("improve")
        app.finished()
        app.ask("settings", {"key": "kind", "value": "honey"})
        app.ask("settings", {"key": "taxa", "row": "Alnus", "column": "role", "value": "outside"})
        for row, values in cells.items():
            for column, value in zip(
                ("date", "weight (g)", "examined percent"), values, strict=True
            ):
                app.ask(
                    "settings", {"key": "samples", "row": row, "column": column, "value": value}
                )
        app.order("report")
        app.finished()


def spoil_labels():
    """A wrong taxon, a loose box and a missed grain, for the audits to find."""
    rows = [line.split(",") for line in Path("new/bboxes.csv").read_text().splitlines()]
    rows[0][5] = next(row[5] for row in rows if row[5] != rows[0][5])
    for loose in (rows[1], rows[8]):
        loose[3] = str((int(loose[1]) + int(loose[3])) // 2)
    del rows[12]
    Path("new/bboxes.csv").write_text("".join(",".join(row) + "\n" for row in rows))


def audit_by_this_release():
    """The person takes every suggestion."""
    subjects = []
    audit.Subject = lambda *a, **k: subjects.append(Subject(*a, **k)) or subjects[-1]
    command = ("audit", "work/runs/first", "--data", "new", "--split", "all", "--out", "audit")
    pollen_jax(*command)
    made = [
        decision(
            *(subjects[0], item.image, str(number), "grain", item.suggested_box or item.box),
            item.suggestion,
            found=item.box if item.taxon and item.suggested_box else None,
        )
        for number, item in enumerate(subjects[0].items)
        if item.suggestion
    ]
    Path("corrections.json").write_text(Decisions(decisions=made).text())
    pollen_jax(*command, "--decisions", "corrections.json")


def audit_by_the_first_release(checkout):
    """With the run of format_1.zip. The person takes each suggested box in place of its label."""

    def command(*more):
        line = [sys.executable, "-m", "pollen_jax", "audit", "tmp/run", "--data", "new"]
        line += ["--split", "all", "--out", "audit_1", *more]
        subprocess.run(line, env=os.environ | {"PYTHONPATH": checkout}, check=True)

    shutil.unpack_archive(here / "format_1.zip", "tmp")
    command()
    suspects = rows_of(Path("audit_1/suspects.csv"))
    labels = [line.split(",") for line in Path("new/bboxes.csv").read_text().splitlines()]
    labels = [(r[0], float(r[1])) for r in labels if r[0] in {s["image"] for s in suspects}]
    # That release numbered the labels first, and then the suggested boxes.
    taxa, next_box = {}, itertools.count(len(labels))
    for row in suspects:
        if row["label"]:
            own = labels.index((row["image"], float(row["x1"])))
            taxa[own] = None if row["suggested_x1"] else row["suggested"] or None
        if row["suggested_x1"]:
            taxa[next(next_box)] = row["suggested"]
    digest = re.search(r'"subject": ?"(\w+)"', Path("audit_1/review.html").read_text())[1]
    Path("corrections_1.json").write_text(
        json.dumps({"format": 1, "subject": digest, "taxa": taxa})
    )
    command("--decisions", "corrections_1.json")


def leave_out_what_no_test_reads():
    unneeded = (
        "tmp",
        "proposed",
        "vit.safetensors",
        "voting/checkpoints/latest",
        "**/labels/images",
    )
    unneeded += ("**/pictures", "**/review.html", "**/sample_pages", "**/*.png", "**/grains.jpg")
    unneeded += ("voting/batch.jpg", "work/runs/first/checkpoints/latest/400", "**/log.txt")
    for path in [path for pattern in unneeded for path in Path().glob(pattern)]:
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


here, first_release = Path(__file__).resolve().parent, sys.argv[1]
os.chdir(folder := Path(tempfile.mkdtemp(prefix="format_2")))
write_slides(Path("new"), 4, seed=1)
make_runs()
use_the_app()
spoil_labels()
audit_by_this_release()
audit_by_the_first_release(first_release)
leave_out_what_no_test_reads()
shutil.make_archive(str(here / "format_2"), "zip", folder)
