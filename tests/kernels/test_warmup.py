"""The warm-up, on a copy of the package that has only one small kernel."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import nearkin

KERNEL = """
from nearkin.kernels.jit import kernel

@kernel
def double(number: int) -> int:
    return 2 * number
"""
START = """
import logging
from nearkin.kernels import jit, warmup

logging.basicConfig(level="INFO")
warmup.warm_up()
(double,) = jit.KERNELS
assert double(4) == 8 and not double.compile().stats.cache_misses
"""


def small_package(folder):
    package = folder / "nearkin"
    (package / "kernels").mkdir(parents=True)
    kernels = [f"kernels/{name}.py" for name in ("jit", "prebuilt", "warmup")]
    for name in ("__init__.py", "settings.py", *kernels):
        shutil.copy(Path(nearkin.__file__).parent / name, package / name)
    (package / "double.py").write_text(KERNEL)


def test_children_compile_once_and_again_after_damage(tmp_path):
    small_package(tmp_path)
    cache = tmp_path / "cache"
    old, recent, foreign = (cache / name for name in ("0" * 16, "1" * 16, "notes"))
    for folder in (old, recent, foreign):
        folder.mkdir(parents=True)
    for folder in (old, foreign):
        os.utime(folder, (0, 0))

    def start():
        variables = os.environ | {"NEARKIN_KERNEL_CACHE": cache}
        command = [sys.executable, "-c", START]
        run = subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stderr
        return run.stderr

    assert "Compiling" in start()
    assert [folder.exists() for folder in (old, recent, foreign)] == [False, True, True]
    next(cache.rglob("*.nbc")).write_bytes(b"")
    log = start()
    assert log.index("Loading") < log.index("damaged") < log.index("Compiling")
