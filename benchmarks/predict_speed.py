"""`predict` and `find` beside an earlier commit's, and beside Ultralytics, in one run.

Each command is timed whole, with start-up and pictures, after a first call that compiles.
"""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from common import HERE, cold_cache, ours, parser, peer_python, table, timed, work_folder


def seconds(*command: object, **environment: str) -> float:
    environment |= cold_cache()
    *start, folder = command
    ours(
        *start, min(Path(str(folder)).iterdir()), "--out", tempfile.mkdtemp(dir=work), **environment
    )
    return ours(*command, "--out", tempfile.mkdtemp(dir=work), **environment).seconds


def rows() -> Iterator[tuple[object, ...]]:
    jobs = {
        "predict": ((given.run, given.images), (given.earlier_run, given.images)),
        "find": ((given.fields,), (given.fields,)),
    }
    for verb, (now, before) in jobs.items():
        new = seconds(verb, *now)
        old = seconds(verb, *before, PYTHONPATH=str(earlier), PYTHONSAFEPATH="1")
        yield verb, len(list(now[-1].iterdir())), new, old, old / new


if __name__ == "__main__":
    options = parser(__doc__, "run", "earlier_run", "images", "fields")
    options.add_argument("--commit", default="fbd547d", help="which can open earlier_run")
    options.add_argument("--yolo", action="store_true", help="time YOLO26n on the images too")
    given = options.parse_args()
    work = work_folder(given)
    (earlier := work / "earlier").mkdir(exist_ok=True)
    archive = subprocess.check_output(["git", "archive", given.commit], cwd=HERE.parent)
    subprocess.run(["tar", "x", "-C", earlier], input=archive, check=True)
    table(("command", "images", "seconds", f"seconds of {given.commit}", "ratio"), rows())
    if given.yolo:
        side = (HERE / "peer_yolo.py", "predict", "yolo26n.yaml", given.images, 320)
        finished = timed(peer_python(), *side)
        table(("YOLO26n", "seconds"), [("with start-up, without pictures", finished.seconds)])
