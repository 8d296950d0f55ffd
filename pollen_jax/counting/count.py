"""Counting many images into the folder that `predict` and `find` write.

The process that has the folder's lock leads: it sees that all is searched, and writes the results.
Others that share the count help to search, and one of them leads if the leader dies.
"""

import contextlib
import copy
import hashlib
import json
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import jax

from pollen_jax.console import OnceLog, log
from pollen_jax.counting import predictions
from pollen_jax.counting.assembly import assemble
from pollen_jax.counting.options import SearchOptions
from pollen_jax.counting.predictions import Predictions
from pollen_jax.counting.search import ImageTask, Search
from pollen_jax.counting.workspace import Workspace
from pollen_jax.data.fields.survey import Survey
from pollen_jax.data.images.slides import Slide
from pollen_jax.data.tables import number
from pollen_jax.detection.detector import Detector
from pollen_jax.detection.slicer import Region
from pollen_jax.errors import FolderBusy, InputError, did_you_mean
from pollen_jax.files import is_complete, locked, output_folder
from pollen_jax.machine import require_gpu_if_meant
from pollen_jax.threads import cores
from pollen_jax.version import VERSION

POLL_SECONDS = 1.0
LEADERS_LOCK = ".pollen-jax.count"


def count(
    detector: Detector,
    surveyed: Survey,
    out: Path,
    options: SearchOptions,
    region_of: Callable[[str, Slide], Region],
    usual_diameters: Mapping[str, float | None] = {},
) -> Predictions:
    """An unreadable image does not stop the rest: its record in the result has a `problem`.

    The tables list each grain once, as if all the images were one sample.

    `region_of` gives a named slide its scale. If that depends on the other images, it may do so
    only through `usual_diameters`, by name, so that a resumed count knows which work still holds.
    """
    detector = _with_thresholds(detector, options.threshold)
    model = [detector.provenance.digest, repr(detector.calibration), repr(detector.scale_settings)]
    settings = [VERSION, predictions.FORMAT, *model, repr(options)]
    tasks = [
        ImageTask.of(name, files, json.dumps([*settings, usual_diameters.get(name)]))
        for name, files in surveyed.fields.items()
    ]
    whole = repr([[task.key for task in tasks], list(surveyed.left_out), detector.provenance.run])
    work = Workspace(out, hashlib.sha256(whole.encode()).hexdigest()[:24])
    detectors = [detector, *map(detector.on, jax.local_devices()[1:])]
    if len(detectors) == 1 and cores() > 1:
        detectors *= 2  # One keeps the device busy while the other cuts crops, draws and writes.

    def new_search() -> Search:
        """Each has its own tasks: what a helper saw finished may be gone when it comes to lead."""
        return Search(copy.deepcopy(tasks), detectors, region_of, options, work)

    def lead() -> Predictions:
        with output_folder(out, predictions.OUTPUTS) as draft:
            if any(work.folder.glob("*.npz")):
                log.info("Resuming: what an earlier call has searched is kept.")
            search = new_search()
            work.open()
            while not search.run():
                time.sleep(POLL_SECONDS)
                work.open()
            return assemble(detector, surveyed, search.tasks, options, work, draft)

    if options.shared:
        return _shared(work, lead, new_search())
    with locked(out, LEADERS_LOCK):
        result = lead()
        work.remove()
    return result


def _shared(work: Workspace, lead: Callable[[], Predictions], search: Search) -> Predictions:
    require_gpu_if_meant()
    has_helped, said = False, OnceLog()
    while True:
        with contextlib.suppress(FolderBusy), locked(work.out, LEADERS_LOCK):
            result = _finished(work)
            if result and (has_helped or not _has_failures(result)):
                log.info("Another process has finished this count.")
            elif has_helped and work.open_for != work.key:
                raise InputError(f"A later count has taken the place of this one in {work.out}.")
            else:
                result = lead()
            if _has_failures(result):
                work.close()  # The next process tries only the failed images again.
            else:
                work.remove()
            return result
        if (key := work.open_for) == work.key:
            has_helped = True
            with contextlib.suppress(FileNotFoundError):  # The leader has ended the count.
                search.run()
        elif key:
            said.warn([f"Waiting: {work.out} is in use for other images, weights or options."])
        time.sleep(POLL_SECONDS)


def _finished(work: Workspace) -> Predictions | None:
    """This very count, if its files are all in place."""
    with contextlib.suppress(InputError):
        stored = Predictions.read(work.out)
        if stored.key == work.key and not work.open_for:
            return stored if is_complete(work.out, predictions.OUTPUTS) else None
    return None


def _has_failures(result: Predictions) -> bool:
    return any(image.problem for image in result.images)


def _with_thresholds(detector: Detector, texts: Sequence[str]) -> Detector:
    """A plain number replaces all the run's thresholds, and TAXON=number then sets that taxon's."""
    shared, by_taxon = detector.calibration.threshold, dict(detector.calibration.taxon_thresholds)
    for text in sorted(texts, key=lambda text: "=" in text):
        taxon, _, value = text.rpartition("=")
        if taxon and taxon not in detector.taxa:
            raise InputError(
                f"--threshold: the run has no taxon '{taxon}'. {did_you_mean(taxon, detector.taxa)}"
            )
        if not 0 <= (threshold := number(value, "--threshold")) <= 1:
            raise InputError(f"--threshold {text}: a threshold lies between 0 and 1.")
        if taxon:
            by_taxon[taxon] = threshold
        else:
            shared, by_taxon = threshold, {}
    return detector.with_thresholds(shared, by_taxon)
