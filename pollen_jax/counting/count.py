"""Counting many images into the folder that `predict` and `find` write.

The process that has the folder's lock leads: it sees that all is searched, and writes the results.
Others that share the count help to search, and one of them leads if the leader dies.
"""

import contextlib
import copy
import hashlib
import json
import time
from collections.abc import Callable, Sequence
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
from pollen_jax.files import locked, output_folder
from pollen_jax.machine import require_gpu_if_meant
from pollen_jax.version import VERSION

POLL_SECONDS = 1.0


def count(
    detector: Detector,
    surveyed: Survey,
    out: Path,
    options: SearchOptions,
    region_of: Callable[[str, Slide], Region],
    usual_diameter: float | None = None,
) -> Predictions:
    """An unreadable image does not stop the rest: its record in the result has a `problem`.

    The tables list each grain once, as if all the images were one sample.

    `region_of` gives a named slide its scale. If that depends on the other images, it may do so
    only through `usual_diameter`, so that a resumed count knows which work still holds.
    """
    detector = _with_thresholds(detector, options.threshold)
    model = [detector.provenance.digest, repr(detector.calibration), repr(detector.scale_settings)]
    settings = json.dumps([VERSION, predictions.FORMAT, *model, repr(options), usual_diameter])
    tasks = [ImageTask.of(name, files, settings) for name, files in surveyed.fields.items()]
    whole = repr([[task.key for task in tasks], list(surveyed.left_out), settings])
    work = Workspace(out, hashlib.sha256(whole.encode()).hexdigest()[:24])
    detectors = [detector, *map(detector.on, jax.local_devices()[1:])]

    def lead() -> Predictions:
        with output_folder(out, predictions.OUTPUTS) as draft:
            if any(work.folder.glob("*.npz")):
                log.info("Resuming: what an earlier call has searched is kept.")
            search = Search(tasks, detectors, region_of, options, work)
            work.open()
            while not search.run():
                time.sleep(POLL_SECONDS)
                work.open()
            return assemble(detector, surveyed, tasks, options, work, draft)

    if options.shared:
        require_gpu_if_meant()
    # What a helper has seen finished may be gone by the time that it leads, so it has a copy.
    helping, said = Search(copy.deepcopy(tasks), detectors, region_of, options, work), OnceLog()
    while True:
        try:
            with locked(out, ".pollen-jax.count"):
                result = (_finished(work) if options.shared else None) or lead()
                work.remove()
                return result
        except FolderBusy:
            if not options.shared:
                raise
        if (key := work.open_for) == work.key:
            with contextlib.suppress(FileNotFoundError):  # The leader has ended the count.
                helping.run()
        elif key:
            said.warn([f"Waiting, since {out} is in use for other images, weights or options."])
        time.sleep(POLL_SECONDS)


def _finished(work: Workspace) -> Predictions | None:
    """This very count, if its files are all in place."""
    with contextlib.suppress(InputError):
        if not work.open_for and (stored := Predictions.read(work.out)).key == work.key:
            log.info("Another process has finished this count.")
            return stored
    return None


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
