"""Unpacking a zip, within limits and within its folder."""

import contextlib
import shutil
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

from pollen_jax.errors import InputError, writing

MAX_UNPACKED_BYTES = 100 << 30
MAX_FILES = 1_000_000
# Images and labels shrink far less than this; small archives of blank images may, and are let be.
MAX_EXPANSION = 200
ALWAYS_ALLOWED_BYTES = 512 << 20
_UTF8_FLAG = 0x800


def unpack(archive: Path, folder: Path, allowance: int = 1) -> None:
    """`allowance` multiplies the limits on bytes and files."""
    try:
        with zipfile.ZipFile(archive) as opened, writing(folder):
            members = [m for m in opened.infolist() if not m.filename.endswith(("/", "\\"))]
            _check_size(archive, members, folder, allowance)
            targets = {folder / _inner_path(archive, member): member for member in members}
            if len(targets) < len(members):
                raise InputError(f"{archive} holds two files of one name. Zip the folder anew.")
            for target, member in targets.items():
                target.parent.mkdir(parents=True, exist_ok=True)
                with opened.open(member) as source, target.open("wb") as copy:
                    shutil.copyfileobj(source, copy)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(
            f"{archive} cannot be unpacked ({error}). Download it again, or unpack it yourself "
            "and name the folder."
        ) from error


def _check_size(
    archive: Path, members: list[zipfile.ZipInfo], folder: Path, allowance: int
) -> None:
    size = sum(member.file_size for member in members)
    plausible = max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * archive.stat().st_size)
    limit, most_files = min(allowance * MAX_UNPACKED_BYTES, plausible), allowance * MAX_FILES
    if size > limit or len(members) > most_files:
        raise InputError(
            f"{archive} would unpack to {size >> 20:,} MiB in {len(members):,} files; the limit "
            f"for it is {limit >> 20:,} MiB and {most_files:,} files. If you trust it, unpack it "
            "yourself and name the folder."
        )
    if size > shutil.disk_usage(folder).free:
        raise InputError(
            f"{archive} would unpack to {size >> 20:,} MiB, and the disk that holds {folder} has "
            "no room for that. Free some of it, or unpack the zip on another and name the folder."
        )


def _inner_path(archive: Path, member: zipfile.ZipInfo) -> Path:
    name = member.filename
    if not member.flag_bits & _UTF8_FLAG:  # macOS writes UTF-8 without saying so.
        with contextlib.suppress(UnicodeError):
            name = name.encode("cp437").decode()
    path = PureWindowsPath(name)  # splits at both kinds of slash
    if path.anchor or ".." in path.parts:
        raise InputError(
            f"{archive} holds '{member.filename}', which points outside the archive. "
            "Zip the folder anew."
        )
    return Path(*path.parts)
