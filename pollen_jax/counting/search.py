"""Searching many images on all devices. Finished work is kept, so that a count can resume.

An image is one piece of work, which a process claims. A large one is divided into blocks, which
are claimed one by one, and joined when all are searched.
"""

import contextlib
import functools
import hashlib
import itertools
import json
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from pollen_jax.console import log, tracked
from pollen_jax.counting import areas, detection_files
from pollen_jax.counting.options import SearchOptions
from pollen_jax.counting.records import ImageRecord, file_facts
from pollen_jax.counting.workspace import Workspace
from pollen_jax.data.images.frames import ImageFiles
from pollen_jax.data.images.recordings import Window
from pollen_jax.data.images.slides import Slide, WholeImage, open_slide
from pollen_jax.data.tables import number
from pollen_jax.detection.detector import Detector
from pollen_jax.detection.scale import Scale
from pollen_jax.detection.slicer import Region
from pollen_jax.detections import Detections
from pollen_jax.drawing import save_jpeg, veiled, with_boxes, with_counts
from pollen_jax.errors import InputError
from pollen_jax.files import escaped, sampled_digest, write_text
from pollen_jax.ops.boxes import centres
from pollen_jax.ops.suppression import further_grains
from pollen_jax.structures import Floats
from pollen_jax.threads import in_threads, share_out

BLOCK_SIDE = 4096  # in the network's pixels: the work that an interruption can cost


@dataclass
class ImageTask:
    """The work on one field of view."""

    record: ImageRecord
    key: str  # changes with the files, the model and the options
    is_settled: bool = False  # finished, or failed
    blocks: list[Window] = field(default_factory=list)  # none unless it has been divided

    @classmethod
    def of(cls, name: str, files: ImageFiles, settings: str) -> Self:
        """`settings` is all else that its result depends on."""
        record = ImageRecord(**file_facts(name, files))
        content = json.dumps([settings, record.model_dump(mode="json")])
        return cls(record, hashlib.sha256(content.encode()).hexdigest()[:24])

    def block_key(self, block: Window) -> str:
        return f"{self.key}-{block[0]}-{block[1]}"

    def fail(self, error: InputError) -> None:
        if not self.record.problem:
            log.warning(str(error))
        self.record.problem, self.record.warnings, self.is_settled = escaped(str(error)), [], True


class Search:
    """Leaves KEY.npz, KEY.json and KEY.jpg in `work` for each image that can be read."""

    def __init__(
        self,
        tasks: list[ImageTask],
        detectors: list[Detector],
        region_of: Callable[[str, Slide], Region],
        options: SearchOptions,
        work: Workspace,
    ) -> None:
        """`detectors` are one detector, once for each thread, on that thread's device."""
        self.tasks, self.detectors, self.detector = tasks, detectors, detectors[0]
        self.region_of, self.options, self.work = region_of, options, work
        self.window = _parsed_window(options.region)
        self._running: dict[Region, ImageTask] = {}
        self._searched: set[str] = set()  # the keys of blocks whose files are known to be whole

    def run(self) -> bool:
        """Do all that no other process has claimed. Returns whether every task is settled."""
        waiting = [task for task in self.tasks if not (task.is_settled or self._is_finished(task))]
        try:
            with contextlib.closing(in_threads(self._opened_if_free, waiting)) as opened:
                images = tracked(opened, len(waiting), "Detecting")
                regions = (region for image in images for region in self._free_regions(*image))
                share_out(regions, [functools.partial(self._search, d) for d in self.detectors])
            for task in waiting:  # A process may have died while it joined one.
                self._join_if_searched(task)
        finally:
            self.work.release_all()
        return all(task.is_settled for task in waiting)

    def _opened_if_free(self, task: ImageTask) -> tuple[ImageTask, Region | None]:
        """The first to claim an image finds its scale, and divides it if it is large."""
        if not self.work.claim(task.key, lambda: self._is_finished(task) or self._is_divided(task)):
            return task, None
        whole = None
        with _failing(task):
            whole = self._open(task.record)
            if len(blocks := self._blocks(task.record)) > 1:
                task.blocks = blocks
                self._write_record(task, ".divided.json")
        if task.blocks or task.is_settled:
            self.work.release(task.key)
        return task, whole

    def _open(self, record: ImageRecord) -> Region:
        slide = open_slide(record.image_files)
        width, height = slide.size
        x1, y1, x2, y2 = self.window or (0, 0, width, height)
        if x1 >= width or y1 >= height:
            raise InputError(f"{record.name}: --region lies outside its {width} × {height} pixels.")
        record.size, record.region = slide.size, (x1, y1, min(x2, width), min(y2, height))
        record.digest = sampled_digest(record.image_files.paths)
        record.planes = record.image_files.plane_count()
        whole = replace(self.region_of(record.name, slide), window=record.region)
        record.scale, record.microns_per_pixel, warnings = whole.scale
        record.warnings = list(warnings)
        record.diameter = round(record.scale * self.detector.scale_settings.grain_size, 1)
        return whole

    def _blocks(self, record: ImageRecord) -> list[Window]:
        x1, y1, x2, y2 = record.region
        side = round(BLOCK_SIDE * record.scale / self.detector.finder.tiling.scale)
        corners = itertools.product(range(y1, y2, side), range(x1, x2, side))
        return [(x, y, min(x + side, x2), min(y + side, y2)) for y, x in corners]

    def _free_regions(self, task: ImageTask, whole: Region | None) -> Iterator[Region]:
        if whole and not task.blocks:
            self._running[whole] = task
            yield whole
        with _failing(task):
            for position, block in enumerate(task.blocks, start=1):
                is_searched = functools.partial(self._is_searched, key := task.block_key(block))
                if not task.is_settled and self.work.claim(key, is_searched):
                    log.info(f"{task.record.name}: part {position} of {len(task.blocks)}")
                    whole = whole or _whole_of(task.record)
                    self._running[region := replace(whole, window=block)] = task
                    yield region

    def _search(self, detector: Detector, regions: Iterator[Region]) -> None:
        for region, grains in detector.search(regions):
            task = self._running.pop(region)
            key = task.block_key(region.bounds) if task.blocks else task.key
            with _failing(task):
                if isinstance(grains, InputError):
                    raise grains
                if task.blocks:
                    detection_files.save(grains, self.work.boxes_file(key))
                else:
                    self._finish(task, region, grains)
            self.work.release(key)
            self._join_if_searched(task, region.slide)

    def _join_if_searched(self, task: ImageTask, slide: Slide | None = None) -> None:
        keys = list(map(task.block_key, task.blocks))
        is_due = keys and not task.is_settled and all(map(self._is_searched, keys))
        if is_due and self.work.claim(task.key, functools.partial(self._is_finished, task)):
            parts = [detection_files.load(self.work.boxes_file(key)) for key in keys]
            with _failing(task):
                self._finish(task, _whole_of(task.record, slide), Detections.concatenated(parts))
            self.work.release(task.key)

    def _finish(self, task: ImageTask, whole: Region, every: Detections) -> None:
        record = task.record
        # Neighbouring blocks both report a grain that lies on their seam.
        found = _inside(self.detector.finder.distinct(every.counted()), record.region)
        found = self.detector.checked(whole, found)
        # A person would name two boxes on one grain, and so count it twice.
        others = _inside(every.less_likely(), record.region)
        others = others.select(further_grains(np.vstack([found.boxes, others.boxes]), len(found)))
        kept = Detections.concatenated([found, others])
        record.grains, record.less_likely = len(found), len(others)
        record.warnings = list(found.warnings)
        assert record.diameter
        record.grid = areas.grid_for(record.region, record.diameter)
        record.unboxed = areas.unboxed(whole.slide, record.region, record.grid, kept.boxes)
        detection_files.save(kept, self.work.boxes_file(task.key))
        if self.options.pictures and isinstance(whole.slide, WholeImage):
            draw(whole.slide, found, self.work.picture_file(task.key))
        self._write_record(task, ".json")
        task.is_settled = True

    # What any process has done, now or before an interruption

    def _is_finished(self, task: ImageTask) -> bool:
        record = self._read_record(task, ".json")
        if record and _is_whole(self.work.boxes_file(task.key)):
            task.record, task.is_settled = record, True
        return task.is_settled

    def _is_divided(self, task: ImageTask) -> bool:
        if record := self._read_record(task, ".divided.json"):
            task.record, task.blocks = record, self._blocks(record)
        return bool(record)

    def _is_searched(self, block_key: str) -> bool:
        if block_key not in self._searched and _is_whole(self.work.boxes_file(block_key)):
            self._searched.add(block_key)
        return block_key in self._searched

    def _read_record(self, task: ImageTask, suffix: str) -> ImageRecord | None:
        path = self.work.folder / f"{task.key}{suffix}"
        try:
            return ImageRecord.model_validate_json(path.read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def _write_record(self, task: ImageTask, suffix: str) -> None:
        write_text(self.work.folder / f"{task.key}{suffix}", task.record.model_dump_json())


@contextlib.contextmanager
def _failing(task: ImageTask) -> Iterator[None]:
    """An image that cannot be read does not stop the others."""
    try:
        yield
    except InputError as error:
        task.fail(error)


def _whole_of(record: ImageRecord, slide: Slide | None = None) -> Region:
    """At the scale that it was divided at, which another machine might estimate otherwise."""
    scale = Scale(record.scale, record.microns_per_pixel, tuple(record.warnings))
    return Region(slide or open_slide(record.image_files), scale, record.region)


def draw(slide: WholeImage, found: Detections, path: Path, ceded: Sequence[Floats] = ()) -> None:
    """`ceded` are the rings [N, 2] around what other images count."""
    boxed = with_boxes(veiled(slide.pixels, ceded), found, found.taxa)
    save_jpeg(with_counts(boxed, found.counts(), found.taxa), path, 88)


def _inside(found: Detections, window: Window) -> Detections:
    middles = centres(found.boxes)
    return found.select(np.all((middles >= window[:2]) & (middles < window[2:]), axis=1))


def _is_whole(file: Path) -> bool:
    """What a power cut has damaged is searched again."""
    try:
        detection_files.load(file)
    except (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile):
        return False
    return True


def _parsed_window(text: str | None) -> Window | None:
    if text is None:
        return None
    edges = [round(number(cell, "--region")) for cell in text.split(",")]
    if len(edges) != 4 or min(edges) < 0 or edges[0] >= edges[2] or edges[1] >= edges[3]:
        raise InputError(f"--region {text}: give left, top, right and bottom, as in 0,0,5000,4000.")
    return edges[0], edges[1], edges[2], edges[3]
