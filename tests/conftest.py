"""Fixtures that many tests share. A trained run is stored, so that few tests need to train."""

import os
import shutil
import tempfile
import threading
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import pytest

# Before JAX loads, here and in every child process: many tests compile the same few programs.
_cache = tempfile.TemporaryDirectory()
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", _cache.name)
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.2"
os.environ.setdefault("JAX_PLATFORMS", "cpu")  # Set it to cuda,cpu to test on a GPU.
# There, several processes share the device.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
if os.environ["JAX_PLATFORMS"] == "cpu":
    # Compiling is two thirds of a test's time, and this halves it. 0 compiles as for users.
    if os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1") == "1":
        flags = "--xla_cpu_parallel_codegen_split_count=1"  # The other core has its own tests.
        # The older emitters compile in a third of the time. Later releases lack the flag.
        if version("jaxlib").startswith("0.10."):
            flags += " --xla_cpu_use_fusion_emitters=false"
        os.environ.setdefault("XLA_FLAGS", flags)
else:
    # On a GPU, some tests compare runs bit for bit.
    os.environ.setdefault("XLA_FLAGS", "--xla_gpu_deterministic_ops=true")
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")  # `check-gpu` is for several.
os.environ["NUMBA_DISABLE_JIT"] = "1"  # UMAP takes longer to compile than to place a few grains
os.environ["COLUMNS"] = "200"

import jax  # noqa: E402

from pollen_jax import machine  # noqa: E402
from pollen_jax.data.images.drawn import write_slides  # noqa: E402
from pollen_jax.detection import embedding, general_finder  # noqa: E402
from pollen_jax.detection.finder import Finder  # noqa: E402
from pollen_jax.detection.finder_network import FinderNetwork  # noqa: E402
from pollen_jax.errors import InputError  # noqa: E402
from pollen_jax.runs.downloads import DINOV2, IMAGENET, published_file  # noqa: E402
from pollen_jax.training.pseudolabels import proposals  # noqa: E402
from pollen_jax.workflows.demo import NEW_SLIDES, draw_labelled_slides  # noqa: E402
from tests.browser import launched  # noqa: E402
from tests.helpers import SHARED, pollen_jax  # noqa: E402
from tests.stored.comparing import unpacked  # noqa: E402

machine.tune_cpu_compiler()  # as in the commands that some tests start


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip(f"needs the reference files in {SHARED}")
    return SHARED


_one_at_a_time = threading.RLock()


def optimised(jitted):
    """It is compiled as for users, whatever the other programs are."""

    def call(*arguments):
        flag = "jax_disable_most_optimizations"
        with _one_at_a_time:  # The flag is global, and a count has several threads.
            before = jax.config.values[flag]
            jax.config.update(flag, False)
            try:
                return jitted(*arguments)
            finally:
                jax.config.update(flag, before)

    return call


class OptimisedNetwork(FinderNetwork):
    detect, predict = optimised(FinderNetwork.detect), optimised(FinderNetwork.predict)


class OptimisedFinder(Finder):
    @classmethod
    def of(cls, *arguments):
        finder = Finder.of(*arguments)
        return replace(finder, network=OptimisedNetwork(**vars(finder.network)))


@pytest.fixture(scope="session")
def backbones(tmp_path_factory):
    """What the general finder downloads. Its proposals stay out of the user's cache."""
    try:
        published_file(IMAGENET["resnet18"])
        published_file(DINOV2)
    except InputError as error:
        pytest.skip(str(error))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(proposals, "CACHE", tmp_path_factory.mktemp("proposals"))
        patch.setattr(proposals, "SAMPLED_IMAGES", 2)
        # These two are full-size networks, which take longer to run than to compile.
        patch.setattr(general_finder, "Finder", OptimisedFinder)
        patch.setattr(embedding, "_vit", optimised(embedding._vit))
        yield


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """A folder like the demo's: drawn data, a run that really works, and its predictions.

    The run is the one that `pollen-jax demo` trains, with only its best checkpoint.
    """
    folder = unpacked("demo_run.zip", tmp_path_factory.mktemp("demo"))
    draw_labelled_slides(folder / "data")
    draw_labelled_slides(folder / "new_slides", NEW_SLIDES, seed=1)
    images = folder / "new_slides" / "images"
    pollen_jax("predict", folder / "run", images, "--out", folder / "predictions", "--no-pictures")
    return folder


@pytest.fixture
def run(demo, tmp_path):
    return Path(shutil.copytree(demo / "run", tmp_path / "moved run"))


@pytest.fixture(scope="session")
def chromium():
    with launched() as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    """With its own storage. The test fails if a page raises an error, or asks another machine."""
    faults = []
    with chromium.new_context(viewport={"width": 1280, "height": 800}) as context:
        own = ("file:", "data:", "blob:", "http://127.0.0.1:")
        context.on("weberror", lambda error: faults.append(error.error.stack))
        context.on("request", lambda r: r.url.startswith(own) or faults.append(r.url))
        yield context
    assert not faults


@pytest.fixture(scope="session")
def slides(tmp_path_factory):
    """A dozen labelled slides."""
    folder = tmp_path_factory.mktemp("slides") / "set"
    write_slides(folder, 12, seed=5)
    return folder
