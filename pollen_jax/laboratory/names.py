"""The names that people give to samples, taxa and themselves."""

import functools
import re
import unicodedata

from pollen_jax.errors import InputError
from pollen_jax.structures import MAX_NAME


def folded(name: str) -> str:
    """Two names with the same result are one to a person, and to Windows and macOS."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


@functools.lru_cache(100_000)
def natural(name: str) -> tuple[list[int | str], str]:
    """A key that sorts H-2 before H-10."""
    parts = re.split(r"(\d+)", folded(name))
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name


def typed_name(text: str, of: str) -> str:
    """`of` is what it names, such as "the taxon"."""
    if not (name := " ".join(unicodedata.normalize("NFC", text).split())):
        raise InputError(f"Type the name of {of}.")
    if len(name) > MAX_NAME:
        raise InputError(f"The name of {of} may have {MAX_NAME} letters at most.")
    return name
