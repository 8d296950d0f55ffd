"""What a job's step can do. Each calls the workflow of a command, and puts its result in words."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pollen_jax.app import details, words
from pollen_jax.app.folder import WorkingFolder
from pollen_jax.console import log
from pollen_jax.counting.options import FindOptions, PredictOptions
from pollen_jax.counting.predictions import Predictions
from pollen_jax.data.options import DataOptions
from pollen_jax.errors import InputError

REVIEW = "review"  # in place of a folder of examples


class Result(NamedTuple):
    said: list[str]
    faults: Sequence[tuple[str, str]] = ()


class Tasks:
    """Each imports its workflow when it runs, so that a short job starts soon."""

    def __init__(self, root: Path, job: Path) -> None:
        self.folder, self.root, self.job = WorkingFolder(root), root, job
        journal = job / self.folder.journal.name
        self.decisions = (journal,) if journal.exists() else ()

    def demo(self) -> Result:
        from pollen_jax.workflows.demo import draw_labelled_slides, draw_sample

        draw_labelled_slides(self.root / "labelled" / "demo")
        for seed, name in enumerate(("demo A", "demo B"), start=1):
            draw_sample(self.root / "samples" / name, seed)
        return Result(["Two samples of drawn slides are ready, and a labelled set to train on."])

    def check(self, source: str) -> Result:
        from pollen_jax.workflows.inspect import inspect, inspect_images

        if source == "samples":
            fields, faults = inspect_images(self.root / source)
            said = f"{fields - len(faults)} of {words.plural(fields, 'image')} can be read."
            return Result([said], [(self.folder.name_of(path), text) for path, text in faults])
        inspection = inspect(self.root / source, DataOptions())
        for warning in inspection.problems.warnings:
            log.warning(warning)
        said = words.about_set(inspection.summary())
        return Result([said], [("", text) for text in inspection.problems.errors[:20]])

    def find(self, out: str, **options: Any) -> Result:
        from pollen_jax.workflows.find import find

        given = FindOptions(pictures=False, **options)
        return self._counted(find([self.root / "samples"], self.root / out, given))

    def predict(self, run: str, out: str, **options: Any) -> Result:
        from pollen_jax.detection.loading import load_detector
        from pollen_jax.workflows.predict import predict

        detector = load_detector(self.root / run)
        given = PredictOptions(pictures=False, **options)
        return self._counted(predict(detector, [self.root / "samples"], self.root / out, given))

    def _counted(self, predictions: Predictions) -> Result:
        images = predictions.images
        for text, count in Counter(text for i in images for text in i.warnings).most_common():
            log.warning(f"{count} of {len(images)} images are in doubt. {text}")
        return Result(words.about_count(predictions))

    def train(self, recipe: str, source: str, out: str, count: str = "") -> Result:
        from pollen_jax.config import load_config, own_keys
        from pollen_jax.workflows.train import train

        name = str(self.root / recipe) if recipe.endswith(".yaml") else recipe
        data, decisions = self._examples(source, count)
        run = train(
            load_config(name), data, DataOptions(), self.root / out, own_keys(name, {}), decisions
        )
        return Result(words.about_run(run))

    def teach(self, run: str, source: str, out: str, count: str = "") -> Result:
        from pollen_jax.workflows.teach import teach

        if (self.root / out).exists():  # It appears only once it is whole.
            return Result([f"{Path(out).name} is ready."])
        data, decisions = self._examples(source, count)
        lessons = teach(self.root / run, data, DataOptions(), self.root / out, decisions)
        return Result(words.about_lessons(Path(out).name, lessons))

    def _examples(self, source: str, count: str) -> tuple[Path, Sequence[Path]]:
        if source != REVIEW:
            return self.root / source, ()
        if not self.decisions:
            raise InputError("Nothing has been reviewed yet. Name or confirm some grains first.")
        return self.root / count, self.decisions

    def report(self, count: str) -> Result:
        from pollen_jax.workflows.report import report

        settings, folder = WorkingFolder(self.job).settings(), self.root / count
        with details.as_options(settings, Predictions.read(folder), self.job) as options:
            lines = report(folder, folder / "report", replace(options, decisions=self.decisions))
        samples = sum(line["role"] == "total" for line in lines)
        return Result([f"The report on {words.plural(samples, 'sample')} is ready."])
