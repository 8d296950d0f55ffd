"""What a file's name says about whether it is an image."""

from collections.abc import Iterable
from pathlib import Path, PurePath

PICTURES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".jp2")
TIFFS = (".tif", ".tiff", ".btf", ".tf2", ".tf8", ".qptiff", ".ndpi", ".lsm", ".stk")
OPENSLIDE = (".svs", ".mrxs", ".scn", ".vms", ".vmu", ".bif", ".svslide")
MICROSCOPES = (".czi", ".nd2", ".lif")
# Images that no reader here can open. They are taken in, so that they fail by name.
UNREAD = (
    *(".vsi", ".dcm", ".oib", ".oif", ".oir", ".zvi", ".ims", ".isyntax", ".kfb", ".xlef", ".lof"),
    *(".heic", ".heif", ".avif", ".jxl", ".gif", ".pgm", ".ppm", ".psd"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raw"),
)
_READ = frozenset((*PICTURES, *TIFFS, *OPENSLIDE, *MICROSCOPES))
IMAGE_SUFFIXES = _READ.union(UNREAD)
_NO_IMAGES = frozenset(
    (
        *("", ".txt", ".md", ".log", ".ini", ".dat", ".db", ".cache", ".names", ".labels", ".data"),
        *(".csv", ".tsv", ".xlsx", ".xls", ".ods", ".doc", ".docx", ".pdf", ".html", ".py", ".sh"),
        *(".json", ".jsonl", ".geojson", ".xml", ".ndpa", ".yaml", ".yml", ".out", ".err"),
    )
)


def is_image(path: PurePath) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def images_among(files: Iterable[Path]) -> tuple[list[Path], list[Path]]:
    """The images, and the other files that may be images.

    One that cannot be read is among the others if a readable copy lies beside it, as a camera's raw
    file is beside its JPEG.
    """
    files = list(files)
    readable = {file.with_suffix("") for file in files if file.suffix.lower() in _READ}
    images, others = [], []
    for file in files:
        is_copy = file.suffix.lower() in UNREAD and file.with_suffix("") in readable
        if is_image(file) and not is_copy:
            images.append(file)
        elif file.suffix.lower() not in _NO_IMAGES:
            others.append(file)
    return images, others
