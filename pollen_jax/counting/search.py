"""Searching many images block by block. Finished blocks are kept, so that a job can resume."""

import hashlib
import itertools
import json
import os
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pollen_jax.console import in_threads, log, tracked
from pollen_jax.counting.options import SearchOptions
from pollen_jax.counting.predictions import ImageRecord
from pollen_jax.data.images.frames import ImageFiles
from pollen_jax.data.images.recordings import Window
from pollen_jax.data.images.slides import Slide, WholeImage, open_slide
from pollen_jax.data.tables import number
from pollen_jax.detection.detector import Detector
from pollen_jax.detection.slicer import Field
from pollen_jax.drawing import with_boxes, with_counts
from pollen_jax.errors import InputError
from pollen_jax.files import escaped, replacing, sampled_digest
from pollen_jax.ops.boxes import centres
from pollen_jax.structures import Grains

BLOCK_SIDE = 4096  # in the network's pixels: the work that an interruption can cost
Scaler = Callable[[str, Slide], Field]  # decides how large the grains of a named slide are


@dataclass
class Job:
    """One field of view."""

    record: ImageRecord
    key: str  # changes with the files, the model and the options
    whole: Field | None = None  # while its slide is open

    def blocks(self, side: int) -> list[Window]:
        x1, y1, x2, y2 = self.record.region
        corners = itertools.product(range(y1, y2, side), range(x1, x2, side))
        return [(x, y, min(x + side, x2), min(y + side, y2)) for y, x in corners]


class Search:
    """Leaves KEY.npz, KEY.json and KEY.jpg in `work` for each job that can be read."""

    def __init__(
        self, detector: Detector, scaled: Scaler, options: SearchOptions, work: Path
    ) -> None:
        self.detector, self.scaled, self.options, self.work = detector, scaled, options, work
        self.region = _region(options.region)
        self.owners: dict[Field, tuple[Job, list[Path], bool]] = {}

    def run(self, jobs: list[Job]) -> None:
        waiting = []
        for job in jobs:
            if done := self._finished(job):
                job.record = done
            else:
                waiting.append(job)
        opened = tracked(in_threads(self._open, waiting), len(waiting), "Detecting")
        fields = (field for job in opened for field in self._fields(job))
        for field, found in self.detector.search(fields):
            job, parts, is_last = self.owners.pop(field)
            if isinstance(found, InputError):
                _fail(job, found)
            elif not job.record.problem:
                grains = replace(self.detector.grains(found), warnings=tuple(field.warnings))
                try:
                    if is_last:
                        self._join(job, parts, grains)
                    else:
                        _save(self._part(job, field.region), grains)
                except InputError as error:
                    _fail(job, error)
            if is_last:
                job.whole = None

    def _finished(self, job: Job) -> ImageRecord | None:
        try:
            record = ImageRecord.model_validate_json((self.work / f"{job.key}.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return record if self._is_whole(self.work / f"{job.key}.npz") else None

    def _is_whole(self, part: Path) -> bool:
        """What a power cut has damaged is searched again."""
        try:
            load_grains(part, self.detector.taxa)
        except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile):
            return False
        return True

    def _open(self, job: Job) -> Job:
        try:
            slide = open_slide(job.record.image_files)
            width, height = slide.size
            x1, y1, x2, y2 = self.region or (0, 0, width, height)
            if x1 >= width or y1 >= height:
                raise InputError(
                    f"{job.record.name}: --region lies outside its {width} × {height} pixels."
                )
            slide.microns_per_pixel = self.options.microns_per_pixel or slide.microns_per_pixel
            job.record.size, job.record.microns_per_pixel = slide.size, slide.microns_per_pixel
            job.record.region = (x1, y1, min(x2, width), min(y2, height))
            job.record.digest = sampled_digest(job.record.image_files.paths)
            job.record.planes = job.record.image_files.plane_count()
            whole = self.scaled(job.record.name, slide)
            job.whole, job.record.scale = replace(whole, region=job.record.region), whole.scale
            if not slide.microns_per_pixel and (
                trained := self.detector.config.input.microns_per_pixel
            ):
                job.record.microns_per_pixel = trained / whole.scale
            job.record.diameter = round(whole.scale * self.detector.info.grain_size, 1)
        except InputError as error:
            _fail(job, error)
        return job

    def _fields(self, job: Job) -> Iterator[Field]:
        if not job.whole:
            return
        blocks = job.blocks(round(BLOCK_SIDE * job.record.scale / self.detector.tiling.scale))
        # The last block is never kept but always searched, so that its result can close the job.
        parts = [self._part(job, block) for block in blocks[:-1]]
        missing = [b for b, part in zip(blocks, parts, strict=False) if not self._is_whole(part)]
        for position, block in enumerate([*missing, blocks[-1]], start=len(blocks) - len(missing)):
            if len(blocks) > 1:
                log.info(f"{job.record.name}: part {position} of {len(blocks)}")
            field = Field(job.whole.slide, job.record.scale, block)
            self.owners[field] = job, parts, block == blocks[-1]
            yield field

    def _part(self, job: Job, block: Window | None) -> Path:
        assert block
        return self.work / f"{job.key}-{block[0]}-{block[1]}.npz"

    def _join(self, job: Job, parts: list[Path], last: Grains) -> None:
        found = Grains.joined([*(load_grains(part, self.detector.taxa) for part in parts), last])
        assert job.whole
        found = found.select(self.detector.one_a_grain(found.boxes, found.scores, found.is_cut))
        middles, region = centres(found.boxes), job.record.region
        found = found.select(np.all((middles >= region[:2]) & (middles < region[2:]), axis=1))
        found = self.detector.with_warnings(job.whole, found)
        job.record.grains, job.record.warnings = len(found), list(found.warnings)
        _save(self.work / f"{job.key}.npz", found)
        if self.options.pictures and isinstance(job.whole.slide, WholeImage):
            picture = with_counts(
                with_boxes(job.whole.slide.pixels, found, found.taxa), found.counts(), found.taxa
            )
            picture.save(self.work / f"{job.key}.jpg", quality=88)
        with replacing(self.work / f"{job.key}.json") as draft:
            draft.write_text(job.record.model_dump_json(), encoding="utf-8")


def _fail(job: Job, error: InputError) -> None:
    if not job.record.problem:
        log.warning(str(error))
    job.record.problem = escaped(str(error))


def _save(path: Path, found: Grains) -> None:
    arrays = {name: value for name, value in vars(found).items() if name != "taxa"}
    texts = {"labels": found.labels.astype(str), "warnings": np.array(found.warnings, str)}
    with replacing(path) as draft:
        np.savez(draft, allow_pickle=False, **arrays | texts)


def load_grains(path: Path, taxa: tuple[str, ...]) -> Grains:
    with np.load(path) as arrays:
        found = Grains(**arrays, taxa=taxa)
    return replace(
        found, labels=found.labels.astype(object), warnings=tuple(map(str, found.warnings))
    )


def job_for(name: str, files: ImageFiles, settings: str) -> Job:
    paths = [path.absolute() for path in files.paths]
    record = ImageRecord(name=name, files=list(map(escaped, paths)), field=files.field)
    versions = [(status.st_size, status.st_mtime_ns) for status in map(os.stat, paths)]
    content = json.dumps([settings, name, record.files, versions])
    return Job(record, hashlib.sha256(content.encode()).hexdigest()[:24])


def _region(text: str | None) -> Window | None:
    if text is None:
        return None
    edges = [round(number(cell, "--region")) for cell in text.split(",")]
    if len(edges) != 4 or min(edges) < 0 or edges[0] >= edges[2] or edges[1] >= edges[3]:
        raise InputError(f"--region {text}: give left, top, right and bottom, as in 0,0,5000,4000.")
    return edges[0], edges[1], edges[2], edges[3]
