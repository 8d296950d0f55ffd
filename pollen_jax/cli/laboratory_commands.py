"""Commands that use a trained run."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from pollen_jax.cli.shared import print_scores, say
from pollen_jax.errors import InputError, some_of
from pollen_jax.inference.options import PredictOptions

_AS_TRAINED = PredictOptions()


def demo(*, out: Path = Path("demo")) -> None:
    """Draw slides, train a small model on them, score it and count. Needs no download.

    Parameters
    ----------
    out
        The folder for everything that it makes.
    """
    from pollen_jax.demo.running import run_demo

    print_scores(run_demo(out).summary, as_json=False)
    say(f"\nPictures with boxes and counts: {out / 'predictions' / 'pictures'}")


def predict(
    run: Path,
    /,
    *paths: Path,
    out: Path,
    views: int | None = None,
    options: Annotated[PredictOptions, Parameter(name="*")] = _AS_TRAINED,
) -> None:
    """Find and count grains. The same command again resumes. Exits 2 if an image is unreadable.

    Parameters
    ----------
    run
        A run folder.
    paths
        Images, folders or whole slides.
    out
        The folder for the results.
    views
        Average over 1, 2, 4 or 8 flips and turns, in place of the run's detect.views.
    """
    from pollen_jax.inference import predicting
    from pollen_jax.inference.detector import Detector

    if not paths:
        raise InputError("Name the images or folders to count in, after the run folder.")
    images = predicting.predict(
        Detector.from_run(run, views=views), run, paths, out, options
    ).images
    failed = [image.name for image in images if image.problem]
    say(
        f"Counted {sum(i.grains for i in images)} grains in {len(images) - len(failed)} images: see {out}."
    )
    if failed:
        raise InputError(
            f"{len(failed)} of {len(images)} images are not counted: {some_of(failed)}. "
            f"{out / 'images.csv'} gives each cause."
        )


COMMANDS = (demo, predict)
