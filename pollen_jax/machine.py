"""Suiting the machine. What affects the whole process is done only by the command line and jobs."""

import ctypes
import gc
import hashlib
import importlib.util
import os
import platform
import warnings
from pathlib import Path

import jax
import platformdirs

from pollen_jax.errors import InputError

CACHE_BYTES = 1 << 30
NO_GPU = (
    "JAX finds no GPU. Install the extra cuda or cuda13 (for the scripts in launch/, set "
    "POLLEN_EXTRAS to it), or set JAX_PLATFORMS=cpu to do without."
)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


def fastest_precision() -> str:
    has_bfloat16 = jax.default_backend() != "cpu" or {"avx512_bf16", "amx_bf16"} & set(_cpu_flags())
    capability = getattr(jax.local_devices()[0], "compute_capability", "8")  # NVIDIA's, from Ampere
    return "bfloat16" if has_bfloat16 and not capability.startswith(("5", "6", "7")) else "float32"


def require_gpu_if_meant() -> None:
    """A GPU machine must not spend its hours on the CPU because JAX's CUDA build is missing.

    The scripts in launch/ set POLLEN_NEEDS_GPU, and Slurm sets the other in a job with GPUs.
    """
    is_meant = os.environ.get("POLLEN_NEEDS_GPU") or int(os.environ.get("SLURM_GPUS_ON_NODE", 0))
    if is_meant and not _wants_cpu() and jax.default_backend() == "cpu":
        raise InputError(NO_GPU)


def _wants_cpu() -> bool:
    return os.environ.get("JAX_PLATFORMS") == "cpu"


def suit_process() -> None:
    """For a process of our own, before JAX is first used."""
    warnings.filterwarnings("ignore", "Image size .* exceeds limit")  # Pillow's; we have our own
    # By default, importing JAX is interrupted for hundreds of collections.
    gc.set_threshold(50_000)
    reuse_freed_memory()
    tune_cpu_compiler()
    keep_compiled_programs()


def tune_cpu_compiler() -> None:
    """Call before JAX is first used. A flag in the user's own XLA_FLAGS stays as it is."""
    flags = {
        # The default runs all that it can side by side, and holds the results of all of it.
        "--xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
        "--xla_cpu_prefer_vector_width": "512",
    }
    given = os.environ.get("XLA_FLAGS", "")
    added = (f"{name}={value}" for name, value in flags.items() if name not in given)
    os.environ["XLA_FLAGS"] = " ".join([*added, given]).strip()


def keep_compiled_programs() -> None:
    """Unless JAX_COMPILATION_CACHE_DIR names a place, or JAX_ENABLE_COMPILATION_CACHE is false."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        # A cluster shares one home among processors that cannot run each other's programs.
        processor = hashlib.sha256(" ".join(_cpu_flags()).encode()).hexdigest()[:8]
        folder = platformdirs.user_cache_path("pollen-jax") / f"compiled-{processor}"
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def reuse_freed_memory() -> None:
    """glibc hands large blocks back to the system, so every step would fault its buffers in anew.

    Blocks over 2 GiB still go back, since the heap may come to hold two of a size.
    This must run before other threads start, as each would take a heap of its own. A GPU
    keeps its buffers itself, and there one heap would only make the threads wait for each other.
    """
    has_gpu_build = importlib.util.find_spec("jax_plugins") and not _wants_cpu()
    if platform.libc_ver()[0] == "glibc" and not has_gpu_build:
        mallopt = ctypes.CDLL(None).mallopt
        for setting in ((_M_MMAP_THRESHOLD, 2**31 - 1), (_M_TRIM_THRESHOLD, -1), (_M_ARENA_MAX, 1)):
            mallopt(*setting)


def _cpu_flags() -> list[str]:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.split() for line in lines if line.startswith(("flags", "Features"))), [])
