"""The review of 50,000 grains in Chromium, on disk and in the app: the first view, a key, and
how soon an answer has renamed the other grains."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tifffile
from common import ours, parser, table, work_folder
from counts_to_review import write_count as write_boxes
from PIL import Image

from pollen_jax.counting.records import ImageRecord
from pollen_jax.data.images.drawn import draw_slide
from pollen_jax.detections import Detections
from pollen_jax.laboratory.folder import Laboratory
from tests.app.driving import App
from tests.browser import ReviewPage, launched

GRAINS, TAXA = 50_000, tuple(f"Taxon {letter}" for letter in "ABCDEFGHIJKLMNOPQRST")
FRAME, FRAMES, SLIDE_SIDE = (1280, 960), 500, 20_000
KEYS = ["Enter", "x", "ArrowRight", "r", "ArrowDown", "a", "z", "y", "Enter", "u"] * 10
# From a key until the frame that shows it has been painted.
TIMER = """window.answers = [];
performance.setResourceTimingBufferSize(1e5);
addEventListener("keydown", ({ timeStamp }) => requestAnimationFrame(() =>
  setTimeout(() => answers.push(performance.now() - timeStamp))), true);"""
RENAMING = """performance.getEntriesByType("resource").filter(
  ({ name }) => name.includes("/guidance")).slice(1).map(({ duration }) => duration)"""
IS_PAINTED = "#slide[data-picture=whole]", "#sheet canvas[data-picture=whole]"


def write_count(root: Path, images: list[Path], size: tuple[int, int]) -> Path:
    """Made up, with grains on a grid."""
    rng, each = np.random.default_rng(0), GRAINS // len(images)
    looks = rng.normal(0, 0.03, (len(TAXA), 769))
    side = int(np.ceil(each**0.5))
    corners = np.column_stack(divmod(np.arange(each), side)) / side * size
    boxes, records, found = np.hstack([corners, corners + 60]), [], []
    for file in images:
        facts = {"size": size, "region": (0, 0, *size), "grains": each}
        name = file.relative_to(root / "samples").as_posix()
        records.append(ImageRecord(name=name, files=[str(file)], **facts))
        shares, scores = rng.dirichlet([0.1] * len(TAXA), each), rng.uniform(0.5, 1, each)
        labels = np.array(TAXA, object)[shares.argmax(axis=1)]
        embeddings = shares @ looks + rng.normal(0, 0.02, (each, looks.shape[1]))
        measured = {"probabilities": shares, "embeddings": embeddings.astype(np.float32)}
        found.append(Detections.of(boxes, scores, labels, taxa=TAXA, **measured))
    write_boxes(folder := root / "counts" / "count-1", records, found, run="made up")
    return folder


def write_frames(root: Path, frame: np.ndarray) -> Path:
    files = [root / "samples" / "sample" / f"{n}.jpg" for n in range(FRAMES)]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(frame).save(file) if file == files[0] else os.link(files[0], file)
    return write_count(root, files, FRAME)


def write_slide(root: Path, frame: np.ndarray) -> Path:
    """Tiled and with a pyramid, as a scanner writes it."""
    (file := root / "samples" / "slide.tif").parent.mkdir(parents=True)
    layout = {"tile": (256, 256), "compression": "jpeg", "dtype": np.uint8, "photometric": "rgb"}
    with tifffile.TiffWriter(file, bigtiff=True) as tiff:
        for shrink, more in (
            (1, {"subifds": 2}),
            (4, {"subfiletype": 1}),
            (16, {"subfiletype": 1}),
        ):
            side, tile = SLIDE_SIDE // shrink, cv2.resize(frame[:256, :256], (256 // shrink,) * 2)
            tiles = [np.tile(tile, (shrink, shrink, 1))] * int(np.ceil(side / 256)) ** 2
            tiff.write(iter(tiles), shape=(side, side, 3), **layout, **more)
    return write_count(root, [file], (SLIDE_SIDE, SLIDE_SIDE))


def timings(chromium: Any, address: str) -> tuple[float, str, str]:
    with chromium.new_context(viewport={"width": 1280, "height": 800}) as browser:
        (tab := browser.new_page()).add_init_script(TIMER)
        start = time.monotonic()
        page = ReviewPage(browser, address, tab)
        for selector in IS_PAINTED:
            tab.wait_for_selector(selector)
        first_view = time.monotonic() - start
        for key in KEYS:
            page.press(key)
            time.sleep(0.25)
        assert page.reviewed() > 30
        return first_view, *(summed_up(tab.evaluate(times)) for times in ("answers", RENAMING))


def summed_up(milliseconds: list[float]) -> str:
    return f"{np.median(milliseconds):.0f} ({max(milliseconds):.0f})" if milliseconds else ""


def rows(work: Path) -> Iterator[tuple[object, ...]]:
    frame = draw_slide(np.random.default_rng(0), 60, FRAME)[0]
    with launched() as chromium:
        for name, write in ((f"{FRAMES} frames", write_frames), ("one slide", write_slide)):
            count = write(root := work / name, frame)
            made = ours("report", count)
            page = count / "report" / "review.html"
            cost = f"`report`: {made.seconds:.0f} s, {page.stat().st_size / 1e6:.0f} MB"
            yield name, "on disk", *timings(chromium, page.as_uri()), cost
            with App(root) as app:
                app.do("give-name", by="Ana")
                app.ask("samples")  # which takes the count in
                (sample,) = Laboratory(root).samples.all()
                seen = timings(chromium, f"{app.address}review?sample={sample.id}")
                status = Path(f"/proc/{app.process.pid}/status").read_text()
                peak = int(status.split("VmHWM:")[1].split()[0]) / 1e6
                yield name, "the app", *seen, f"server: {peak:.2f} GB"


if __name__ == "__main__":
    header = (
        "images",
        "where",
        "first view, s",
        "a key, ms: median (most)",
        "new names, ms",
        "cost",
    )
    table(header, rows(work_folder(parser(__doc__).parse_args()).absolute()))
