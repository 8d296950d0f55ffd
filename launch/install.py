"""Install pollen-jax into the environment of the Python that runs this, with no long path.

Windows refuses a path of 260 characters, unless an administrator lifts that limit. Orbax's wheel
has checkpoints for its own tests whose paths are too long, so it is installed without them.
"""

import csv
import io
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

MOST_PATH = 259  # on Windows
# Within site-packages. Pip adds up to SUFFIX while it writes a file, or its compiled form.
MOST_INNER_PATH, SUFFIX = 130, 40
TEST_DATA = "/testing/"


def without_long_paths(wheel: Path, out: Path) -> None:
    with zipfile.ZipFile(wheel) as whole, zipfile.ZipFile(out, "w") as short:
        long = {name for name in whole.namelist() if len(name) > MOST_INNER_PATH}
        if needed := [name for name in long if TEST_DATA not in name or name.endswith(".py")]:
            sys.exit(f"{wheel.name} has a path that is too long for Windows: {needed[0]}")
        for member in (member for member in whole.infolist() if member.filename not in long):
            content = whole.read(member)
            if member.filename.endswith(".dist-info/RECORD"):
                rows, kept = csv.reader(io.StringIO(content.decode())), io.StringIO()
                csv.writer(kept, lineterminator="\n").writerows(r for r in rows if r[0] not in long)
                content = kept.getvalue().encode()
            short.writestr(member, content)


def has_room(environment: str) -> bool:
    return len(rf"{environment}\Lib\site-packages") + 1 + MOST_INNER_PATH + SUFFIX <= MOST_PATH


def pip(*arguments: str | Path) -> None:
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", *map(str, arguments)]
    if status := subprocess.call(command):
        sys.exit(status)


def main() -> None:
    if sys.version_info < (3, 11) or sys.maxsize < 2**32:
        sys.exit("pollen-jax needs 64-bit Python 3.11 or later, from python.org.")
    if sys.platform == "win32" and not has_room(sys.prefix):
        sys.exit(rf"The path {sys.prefix} is too long. Set POLLEN_HOME to one like C:\pollen.")
    with tempfile.TemporaryDirectory() as folder:
        pip("download", "--no-deps", "--only-binary=:all:", "--dest", folder, "orbax-checkpoint")
        (wheel,) = Path(folder).glob("*.whl")
        (short := wheel.parent / "short").mkdir()
        without_long_paths(wheel, short / wheel.name)
        pip("install", short / wheel.name, "--editable", f"{Path(__file__).parent.parent}[slides]")


if __name__ == "__main__":
    main()
