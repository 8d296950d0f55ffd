"""Random work on a working folder, and what must hold after each step of it."""

import contextlib
import hashlib
import json
import os
import random
import shutil
from collections import Counter
from unittest import mock

from pollen_jax.errors import InputError
from pollen_jax.files import sampled_digest
from pollen_jax.laboratory import editing, issuing, removal
from pollen_jax.laboratory.adoption import adopt_counts
from pollen_jax.laboratory.counts import SampleCounter, counts_of, go_back
from pollen_jax.laboratory.opening import open_laboratory
from pollen_jax.laboratory.reviews import SampleReview
from pollen_jax.laboratory.samples import CountOptions
from pollen_jax.laboratory.status import status_of
from tests.laboratory.made_up import check, made_up_count, write_images

NAMES = ("H-1", "H-2", "h-2", "H-10", "Å", "7")


class Weeks:
    def __init__(self, lab, seed):
        self.lab, self.rng, self.done = lab, random.Random(seed), Counter()
        self.issued = {}  # each file's bytes, by its path in the folder
        self.decided = {}  # each sample's decisions, by its id

    def run(self, steps):
        weights = {self.add: 3, self.go_on: 14, self.add_image: 1, self.remove_image: 1}
        weights |= dict.fromkeys((self.remove, self.put_back, self.rename, self.describe), 1)
        weights |= dict.fromkeys((self.improve, self.undo_count, self.command, self.merge), 0.7)
        for _ in range(steps):
            (step,) = self.rng.choices(list(weights), list(weights.values()))
            samples = self.lab.samples.all()
            step = step if samples else self.add
            is_killed = self.rng.random() < 0.2
            kill = self.killed() if is_killed else contextlib.nullcontext()
            with kill, contextlib.suppress(InputError):
                step(self.rng.choice(samples or [None]))
                self.done[step.__name__] += 1
            self.verify()

    @contextlib.contextmanager
    def killed(self):
        """The folder is copied just before one of the step's renames, which is how a kill would
        leave it. The work then goes on in that copy, with half a line at the journal's end."""
        left, root = self.rng.choice((0, 0, 1, 2, 4, 8)), self.lab.root
        copy = root.with_name(f"after kill {self.done['kill']}")
        decided = {id_: list(own) for id_, own in self.decided.items()}

        def watching(rename):
            def renaming(*paths):
                nonlocal left
                if (left := left - 1) == -1:
                    shutil.copytree(root, copy, symlinks=True)
                return rename(*paths)

            return renaming

        with mock.patch.multiple(os, rename=watching(os.rename), replace=watching(os.replace)):
            yield
        if copy.exists():
            shutil.rmtree(root)
            with (copy / "decisions.jsonl").open("ab") as file:
                file.write(b'{"format":3,"sam')
            self.lab, self.decided = open_laboratory(copy), decided
            self.done["kill"] += 1

    def add(self, _):
        name, seeds = self.rng.choice(NAMES), self.rng.sample(range(30), 2)
        files = {name: [f"{seed}.jpg" for seed in seeds]}
        write_images(self.lab.samples.add(files, "honey", CountOptions())[0].path, *seeds)

    def go_on(self, sample):
        match status_of(self.lab, sample, self.lab.register.by_sample()).next_step:
            case "add images":
                write_images(sample.path, *(int(n[:-4]) for n in sample.record.awaited), 0)
            case "count":
                SampleCounter(self.lab).count(sample, "")
            case "check":
                self.decided.setdefault(sample.id, []).extend(d.id for d in check(self.lab, sample))
            case "issue":
                issuing.issue(self.lab, sample.id, "Ana", "It has changed.")
                self.done["issue"] += 1

    def add_image(self, sample):
        write_images(sample.path, self.rng.randrange(30))

    def remove_image(self, sample):
        removal.remove_image(self.lab, sample, self.rng.choice(sorted(sample.files()) or [""]))

    def remove(self, sample):
        removal.remove(self.lab, sample.path)

    def put_back(self, sample):
        for entry in removal.removed_images(self.lab, sample)[:1]:
            removal.put_back(self.lab, entry.key, sample)
        for entry in removal.removed_entries(self.lab)[:1]:
            removal.put_back(self.lab, entry.key)

    def rename(self, sample):
        self.lab.samples.rename(sample.id, self.rng.choice(NAMES))

    def describe(self, sample):
        editing.describe(self.lab, sample, {"client": self.rng.choice(NAMES)})

    def improve(self, sample):
        SampleCounter(self.lab).count(sample, "model" + "+" * self.rng.randrange(5))

    def undo_count(self, sample):
        go_back(self.lab, sample)

    def command(self, _):
        made_up_count(self.lab.samples.folder, self.lab.root / "counts" / "mine", "other")

    def merge(self, _):
        with self.lab.changing() as settings:
            if not settings.renamed.pop("Vicia", None):
                settings.rename_taxon("Vicia", self.rng.choice(("Tilia", "Bean")))

    def verify(self):
        lab = self.lab
        assert adopt_counts(lab) == []
        files = lab.root.glob("issued/[!.]*/*")
        now = {file.relative_to(lab.root): file.read_bytes() for file in files}
        assert now.items() >= self.issued.items()
        self.issued = now
        for id_, own in self.decided.items():
            assert {decision.id for decision in lab.journal.read(id_, (), 0)[0]} >= set(own)
        reports = lab.register.whole()
        assert len({own[0].number for own in reports.values()}) == len(reports)
        for sample in lab.samples.all():
            status = status_of(lab, sample, reports)
            images = sorted(sample.path.glob("[!.]*.jpg"))
            if status.state != "added" and images:
                self._verify_current(sample, status, images)
        assert lab.samples.faults == []

    def _verify_current(self, sample, status, images):
        """From the files themselves."""
        stored = json.loads((counts_of(sample)[-1] / "predictions.json").read_text())
        digests = sorted(sampled_digest([image]) for image in images)
        assert sorted(image["digest"] for image in stored["images"]) == digests
        review = SampleReview(self.lab, sample)
        if status.state != "issued":
            assert review.session().check(sample.name).has_ended == (status.state == "checked")
            return
        folder = self.lab.register.folder / status.report.folder_name
        sums = (folder / "images.sha256").read_text().split()[::2]
        assert sorted(sums) == sorted(hashlib.sha256(i.read_bytes()).hexdigest() for i in images)
        said = status.report.name, status.report.details.get("client")
        assert said == (sample.name, sample.record.details.get("client"))
        if not status.note:
            assert status.report.counts == review.session().counts()[sample.name]
