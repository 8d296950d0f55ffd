"""Finding the image that a label means, and the split that a name stands for."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import PurePosixPath

from pollen_jax.data.images.suffixes import is_image
from pollen_jax.errors import InputError, some_of

SPLIT_WORDS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


def split_named_in(*parts: str) -> str | None:
    """The split that the innermost of a path's parts names, as `instances_val2017.json` does."""
    for part in reversed(parts):
        named = {SPLIT_WORDS[w] for w in re.findall(r"[^\W\d_]+", part.lower()) if w in SPLIT_WORDS}
        if len(named) == 1:
            return named.pop()
    return None


def as_path(reference: str) -> PurePosixPath:
    """A path from any system: Windows has backslashes, and macOS stores accents apart."""
    return PurePosixPath(unicodedata.normalize("NFC", reference.strip()).replace("\\", "/"))


class ImageIndex:
    """Looks a reference up among known images only, so that no label can lead outside them."""

    def __init__(self, names: Iterable[str]) -> None:
        # Under each stem, and under it with each run of the folders above it.
        self._by_tail: dict[tuple[str, ...], list[str]] = {}
        for name in names:
            parts = _folded(as_path(name))
            for start in range(len(parts)):
                self._by_tail.setdefault(parts[start:], []).append(name)

    def find(self, reference: str, origin: str, near: str = "") -> str | None:
        """The image that shares most of `reference`; of several, the closest to the file `near`."""
        path = as_path(reference)
        if not path.name:
            return None
        parts, beside = _folded(path), _folded(as_path(near or "_"))[:-1]
        tails = [(*beside, *parts), *(parts[start:] for start in range(len(parts)))]
        for tail in tails if beside else tails[1:]:
            candidates = self._by_tail.get(tail, [])
            if is_image(path):  # a.png is not a.jpg
                candidates = [c for c in candidates if _kind(c) == _kind(path.name)]
            if len(candidates) > 1:
                ranks = [_rank(candidate, path, as_path(near)) for candidate in candidates]
                best = max(ranks)
                candidates = [c for c, rank in zip(candidates, ranks, strict=True) if rank == best]
            if len(candidates) > 1:
                raise InputError(
                    f"{origin}: '{reference}' could be any of {some_of(candidates)}. "
                    "Write its folder too, or remove the copies."
                )
            if candidates:
                return candidates[0]
        return None


def _folded(path: PurePosixPath) -> tuple[str, ...]:
    stem = path.stem if is_image(path) else path.name
    return tuple(part.casefold() for part in (*path.parent.parts, stem))


def _kind(name: str) -> str:
    suffix = PurePosixPath(name).suffix.lower()
    return {".jpeg": ".jpg", ".tiff": ".tif"}.get(suffix, suffix)


def _rank(candidate: str, wanted: PurePosixPath, near: PurePosixPath) -> tuple[int, ...]:
    path = as_path(candidate)
    return (
        path == wanted,
        path.name == wanted.name or path.stem == wanted.name,
        len(set(path.parent.parts) & set(near.parent.parts)),
        split_named_in(*path.parent.parts) == split_named_in(*near.parts),
        bool({"images", "jpegimages"} & {part.lower() for part in path.parent.parts}),
        path.parent == near.parent,
        path == near.parent / "images" / wanted,
    )
