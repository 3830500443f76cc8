"""Kernels that were compiled ahead of time, as the container image carries them.

Numba compiles for the exact processor, so its cache is of no use on another. These are compiled for
the standard levels of x86-64 instead, in one folder for each, and a process takes the highest level
that its processor has. Running this module with a folder's path fills that folder.
"""

import os
import platform
import subprocess
import sys
from pathlib import Path

import numba
from llvmlite import binding
from numba.core.caching import UserProvidedCacheLocator

_V3 = ("avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave")
_V4 = (*_V3, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")
# Each with the features that it needs, best first. A name lists what it adds to a standard level.
LEVELS = {"x86-64-v4+avx512vnni": (*_V4, "avx512vnni"), "x86-64-v4": _V4, "x86-64-v3": _V3}


class ReadOnlyLocator(UserProvidedCacheLocator):  # type: ignore[misc]
    """Lets Numba load from a cache folder that it cannot write."""

    def ensure_cache_path(self) -> None:
        """Skips the trial write, whose failure would send Numba to another folder."""


def use_prebuilt(version: str) -> Path | None:
    """Points Numba at the best prebuilt kernels of this version, and returns their folder, if any.

    It must be called before Numba first looks at the processor, as it does to decorate a function.
    """
    root = os.environ.get("NEARKIN_PREBUILT_KERNELS")
    if not root or {"NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES"} & os.environ.keys():
        return None
    features = binding.get_host_cpu_features()
    for level, needed in LEVELS.items():
        folder = Path(root, level, version)
        if folder.is_dir() and all(features.get(name) for name in needed):
            numba.config.CPU_NAME, numba.config.CPU_FEATURES = _target(level)
            numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}.{ReadOnlyLocator.__name__}"
            return folder
    return None


def _target(level: str) -> tuple[str, str]:
    """Splits a level into Numba's name of a processor and its further features."""
    name, plus, feature = level.partition("+")
    return name, plus + feature


def build(root: Path) -> None:
    """Compiles every kernel for each level. It runs none, so any x86-64 machine can build all."""
    root.mkdir(parents=True, exist_ok=True)
    for level in LEVELS if platform.machine() == "x86_64" else ():
        target = dict(zip(("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES"), _target(level), strict=True))
        subprocess.run(
            [sys.executable, "-c", "from nearkin.kernels.warmup import warm_up; warm_up()"],
            env=os.environ | target | {"NEARKIN_KERNEL_CACHE": str(root / level)},
            check=True,
        )


if __name__ == "__main__":
    build(Path(sys.argv[1]))
