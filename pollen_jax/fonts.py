"""Fonts for names in any script."""

import functools
import importlib.util
from pathlib import Path

from pollen_jax.console import log


@functools.cache
def usual_font() -> str:
    """Matplotlib's, which has Greek and Cyrillic, found without the time that loading it takes."""
    package = importlib.util.find_spec("matplotlib")
    assert package is not None
    return str(Path(str(package.origin)).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf")


@functools.lru_cache(maxsize=4096)
def legible(text: str) -> tuple[str, str]:
    """The text to draw, and a font file that has all its letters.

    If this machine has none, the letters are given by their numbers, which still tell names apart.
    """
    if text.isascii() or not (lacking := _lacking(text, usual_font())):
        return text, usual_font()
    if font := next((file for file in _installed() if not _lacking(text, file)), None):
        return text, font
    _warn_once()
    return "".join(f"U+{ord(c):04X} " if c in lacking else c for c in text), usual_font()


@functools.cache
def _warn_once() -> None:
    log.warning("No font here has all the names' letters. For the figures, install Noto Sans.")


def _lacking(text: str, file: str) -> set[str]:
    from matplotlib.font_manager import get_font

    try:
        font = get_font(file)
    except (OSError, RuntimeError):  # such as a font of coloured pictures
        return set(text)
    return {
        letter for letter in text if letter.isprintable() and not font.get_char_index(ord(letter))
    }


@functools.cache
def _installed() -> list[str]:
    """Plain ones first, which tend to have the shortest names."""
    from matplotlib.font_manager import findSystemFonts

    files = (file for file in findSystemFonts() if "lastresort" not in file.lower())
    return sorted(files, key=lambda file: ("regular" not in file.lower(), len(file), file))
