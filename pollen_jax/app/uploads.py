"""Files that the browser sends."""

import shutil
from collections.abc import AsyncIterator
from pathlib import Path

from starlette.concurrency import run_in_threadpool

from pollen_jax.errors import InputError
from pollen_jax.files import digest, replacing

SPARE_BYTES = 200 << 20  # of the disk, so that decisions can still be saved


async def receive(root: Path, path: Path, size: int, chunks: AsyncIterator[bytes]) -> None:
    """A file appears only once it is whole, and never in place of another."""
    if (lacking := size + SPARE_BYTES - shutil.disk_usage(root).free) > 0:
        raise InputError(
            f"The disk has no room for {path.name}. Free at least {(lacking >> 20) + 1:,} MiB of "
            "it, or start the app in a folder on another disk."
        )
    with replacing(path) as draft:
        with draft.open("wb") as file:
            async for chunk in chunks:
                await run_in_threadpool(file.write, chunk)
        if path.exists() and not await run_in_threadpool(lambda: digest(path) == digest(draft)):
            raise InputError(f"{path.name} exists already, with other content. Rename one of them.")
        if path.exists():
            shutil.copystat(path, draft)  # It is the same file, so no count is out of date.
