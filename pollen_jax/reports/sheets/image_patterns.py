"""The images that a cell of the sample sheet names."""

import bisect
import fnmatch
import re
from collections.abc import Mapping

from pollen_jax.data.images.names import ImageIndex, as_path
from pollen_jax.errors import InputError


class ImagePatterns:
    """A file, a folder or a pattern with * and ?; or several, parted by semicolons or commas."""

    def __init__(self, files: Mapping[str, str]) -> None:
        """`files` has the whole path of each image, by its name."""
        self._order, self._index = {name: n for n, name in enumerate(files)}, ImageIndex(files)
        # A pattern is tried on the names, then on their ends, and then with the folders above them.
        # Each list is sorted, so that a pattern's first letters narrow it down.
        self._tiers: tuple[list[tuple[str, str]], ...] = ([], [], [])
        for name, file in files.items():
            own = _folded(name).split("/")
            parts = [*_folded(file).split("/")[: -len(own)], *own]
            for count in range(1, len(parts) + 1):
                tier = 0 if count == len(own) else 1 if count < len(own) else 2
                self._tiers[tier].append(("/".join(parts[-count:]), name))
        for paths in self._tiers:
            paths.sort()

    def named_by(self, cell: str, origin: str) -> list[str]:
        if not cell.strip(" ,;"):
            raise InputError(f"{origin}: the row names no images. Fill them in, or remove the row.")
        if whole := self._matching(cell, origin):
            return whole
        texts = [text.strip() for text in cell.replace(",", ";").split(";") if text.strip()]
        parts = {text: self._matching(text, origin) for text in texts}
        if missing := [text for text, found in parts.items() if not found]:
            raise InputError(
                f"{origin}: '{missing[0]}' matches none of the predicted images, such as "
                f"{next(iter(self._order))}."
            )
        return [image for found in parts.values() for image in found]

    def _matching(self, text: str, origin: str) -> list[str]:
        pattern = _folded(text)
        start = re.split(r"[*?]", pattern)[0]
        forms = (pattern.replace("[", "[[]") + end for end in ("", "/*", "#[0-9]*"))
        matches = re.compile("|".join(map(fnmatch.translate, forms))).match
        for paths in self._tiers:
            first, last = (bisect.bisect(paths, (end,)) for end in (start, start + "\U0010ffff"))
            if found := {name for path, name in paths[first:last] if matches(path)}:
                return sorted(found, key=self._order.__getitem__)
        return [exact] if (exact := self._index.find(text, origin)) else []


def _folded(path: str) -> str:
    return str(as_path(path)).casefold()
