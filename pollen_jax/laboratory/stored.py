"""The working folder's small JSON files, and the digests that tell what has changed."""

import hashlib
import json
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from pollen_jax.errors import InputError
from pollen_jax.files import read_json, require_format, write_json


class Stored(BaseModel):
    format: int = 1  # A subclass's default is the newest that it reads.

    @classmethod
    def read(cls, path: Path) -> Self:
        require_format(content := read_json(path), cls.model_fields["format"].default, path)
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise InputError(f"{path} is damaged. Take it from a backup.") from error

    def write(self, path: Path) -> None:
        write_json(path, self.model_dump(mode="json"))


def digest_of(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
