"""What the JSON formats share."""

from pathlib import Path
from typing import Any

from pollen_jax.data.labels.source import Source
from pollen_jax.errors import InputError


def json_files_with(source: Source, *keys: str) -> list[Path]:
    """Found by their text, so that a file cut short is reported rather than passed over."""

    def has_keys(path: Path) -> bool:
        content = source.glance(path)
        return all(f'"{key}"' in content for key in keys)

    return [path for path in source.with_suffix(".json") if has_keys(path)]


def records(parent: Any, key: str, origin: str) -> list[dict[str, Any]]:
    """The list of objects under `key`."""
    items = parent.get(key) if isinstance(parent, dict) else None
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise InputError(f"{origin}: '{key}' must be a list of objects. Export the file again.")
    return items


def text_of(record: dict[str, Any], key: str, origin: str) -> str:
    """An id or a name as text, so that 7 and "7" are the same."""
    value = record.get(key)
    if not isinstance(value, str | int | float):
        raise InputError(f"{origin}: '{key}' is missing. Export the file again.")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
